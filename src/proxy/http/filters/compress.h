/* The parts of the compression filter, for the cache, which keeps compressed copies and so chooses
 * a response's content coding itself. For the client's worker. */
#pragma once

#include "proxy/http/stage.h"

/* Whether the response should go to this client compressed. Adds to Vary if that depends on the
 * client. */
bool compress_negotiate(struct exchange *exchange, struct http_head *head);

/* Changes the head to describe a compressed body. */
void compress_label(struct exchange *exchange, struct http_head *head);

/* Labels the head, and compresses the body as it is delivered. Returns false if no body will be
 * compressed: because the request is a HEAD, or because the worker is compressing too many. */
bool compress_begin(struct exchange *exchange, struct http_head *head);

/* Gives a 304 its entity tag in the form that the client holds, which may be the compressed one. */
void compress_match_etag(struct exchange *exchange, struct http_head *head);
