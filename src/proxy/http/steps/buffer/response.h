/* `buffer.response: all`. The part of a response that a slow client has not taken yet waits in a
 * spool, so that the backend is free as soon as it has sent everything. Nothing waits for the rest
 * of the response. For the client's worker. */
#pragma once

#include "proxy/http/stage.h"

struct response_buffer;

/* Returns NULL unless a response has begun that is to be buffered. */
struct response_buffer *response_buffer_of(struct exchange *exchange);

/* Delivers what the client will take, and reads what the backend has sent. At the end of the
 * response it finishes the upstream request, whose owner may still finish it again. */
void response_buffer_relay(struct response_buffer *buffer, struct upstream_request *upstream);

/* Whether no piece waits for the client. */
bool response_buffer_is_empty(const struct response_buffer *buffer);

/* Whether the backend must wait, for the client or for the disk. */
bool response_buffer_is_full(const struct response_buffer *buffer);
