/* The parts of the compression filter, for the cache, which keeps compressed copies and so chooses
 * a response's content coding itself. For the client's worker. */
#pragma once

#include "http/coding.h"
#include "proxy/http/stage.h"

/* Chooses the coding in which the response should go to this client. Adds to Vary if that depends
 * on the client. */
enum coding compress_negotiate(struct exchange *exchange, struct http_head *head,
                               const struct codings *offered);

/* Takes a coding that cannot be used off the offer, and returns the client's next choice. */
enum coding compress_fall_back(struct exchange *exchange, struct codings *offered,
                               enum coding failed);

/* Changes the head to describe a compressed body. */
void compress_label(struct exchange *exchange, struct http_head *head, enum coding coding);

/* Labels the head, and compresses any body as it is delivered. Returns false, and leaves the head
 * as it is, if the worker has no encoder to spare for this coding. */
bool compress_begin(struct exchange *exchange, struct http_head *head, enum coding coding);

/* Gives a 304 its entity tag in the form that the client holds, which may be the compressed one. */
void compress_match_etag(struct exchange *exchange, struct http_head *head);
