/* Writes heads as HTTP/1.1. Framing and hop-by-hop fields come from the arguments, never from the
 * fields, so whatever was read, what is written means one thing. */
#pragma once

#include "base/text.h"
#include "http/head.h"

/* `connection` is "close", "keep-alive" or NULL. */
void http_write_head(const struct http_head *head, enum http_framing framing,
                     const char *connection, struct text *out);

/* `trailers` may be NULL. */
void http_write_last_chunk(const struct http_head *trailers, struct text *out);
