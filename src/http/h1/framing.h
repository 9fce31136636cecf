/* How an HTTP/1 head says where its body ends (RFC 9112, 6). Any thread may call these. */
#pragma once

#include "http/head.h"

/* Each sets the head's framing and length, or its fault. A request must say it in one plain way. A
 * response may say it in any way that has one reading. */
bool http_read_request_framing(struct http_head *request);
bool http_read_response_framing(struct http_head *response);

#define FRAMING_KINDS (KIND(FIELD_CONTENT_LENGTH) | KIND(FIELD_TRANSFER_ENCODING))
