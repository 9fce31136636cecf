/* Reads HTTP/1 heads (RFC 9112). A request is refused wherever two readers could disagree about it.
 * A response is accepted if it has one reading, or if the RFC says how a proxy repairs it. The
 * parser keeps no state: call again with more bytes after HTTP_INCOMPLETE. */
#pragma once

#include "http/head.h"

#define HTTP_MAX_HEAD 65536
#define HTTP_MAX_TARGET 16384

enum http_parse_status {
    HTTP_COMPLETE,
    HTTP_INCOMPLETE,
    HTTP_MALFORMED,
    HTTP_TARGET_TOO_LONG,
    HTTP_HEAD_TOO_LARGE,
};

#define HTTP_MAX_FIELDS 256

/* Where a head is parsed to. It has room for one field more. */
struct http_parsed {
    struct http_head head;
    struct http_field fields[HTTP_MAX_FIELDS + 1];
};

/* On HTTP_COMPLETE, `input` has moved past the head. On a refusal, the head's `fault` says why. */
enum http_parse_status http_parse_request(struct slice *input, struct http_parsed *parsed);
enum http_parse_status http_parse_trailers(struct slice *input, struct http_parsed *parsed);

/* These two repair values where they lie, so the bytes must be writable. */
enum http_parse_status http_parse_response(struct slice *input, struct http_parsed *parsed);
enum http_parse_status http_parse_response_trailers(struct slice *input,
                                                    struct http_parsed *parsed);
