/* Finds where the body of an HTTP/1 message ends (RFC 9112, 6). Any thread may call these. */
#pragma once

#include "http/head.h"

/* Each function sets the head's framing and length, or its fault. A request must state its framing
 * in one plain way. A response may use any form that is unambiguous. */
bool http_read_request_framing(struct http_head *request);
bool http_read_response_framing(struct http_head *response);

#define FRAMING_KINDS (KIND(FIELD_CONTENT_LENGTH) | KIND(FIELD_TRANSFER_ENCODING))
