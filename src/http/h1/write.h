/* Writes heads as HTTP/1.1. Framing and hop-by-hop fields are generated, never copied from the
 * head's fields, so the output is unambiguous whatever was received. Any thread may call these. */
#pragma once

#include "base/text.h"
#include "http/head.h"

/* `connection` is "close", "keep-alive" or NULL. */
void http_write_head(const struct http_head *head, enum http_framing framing,
                     const char *connection, struct text *out);

/* `trailers` may be NULL. */
void http_write_last_chunk(const struct http_head *trailers, struct text *out);
