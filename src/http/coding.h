/* Decides which responses may be compressed, and for which clients (RFC 9110, 8.4 and 12.5.3). Any
 * thread may call these. */
#pragma once

#include "http/head.h"

bool http_accepts_gzip(const struct http_head *request);

/* Whether the body is text that is not tiny, already encoded, an event stream or marked
 * no-transform. */
bool http_is_worth_compressing(const struct http_head *response);

bool http_varies_by_coding(const struct http_head *response);
