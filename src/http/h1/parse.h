/* Parses HTTP/1 heads (RFC 9112). A request is refused wherever two parsers could disagree about
 * it. A response is accepted if it is unambiguous, or if the RFC says how a proxy repairs it. The
 * parser keeps no state: call again with more bytes after HTTP_INCOMPLETE. Any thread may call
 * these. */
#pragma once

#include "http/parsed.h"

/* On HTTP_COMPLETE, `input` has moved past the head. On a refusal, the head's `fault` says why. */
enum http_parse_status http_parse_request(struct slice *input, struct http_parsed *parsed);
enum http_parse_status http_parse_trailers(struct slice *input, struct http_parsed *parsed);

/* These two repair values in place, so the bytes must be writable. */
enum http_parse_status http_parse_response(struct slice *input, struct http_parsed *parsed);
enum http_parse_status http_parse_response_trailers(struct slice *input,
                                                    struct http_parsed *parsed);
