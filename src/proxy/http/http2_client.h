/* An HTTP/2 client's connection from its preface to its close: an exchange on each lane. */
#pragma once

#include "proxy/session.h"

#define HTTP2_PREFACE_START "PRI * HTTP/2"

/* `early` is what has already been read from the connection. */
void http2_client_start(struct proxy *proxy, const struct arrival *arrival, struct slice early);
