/* An HTTP/1 client's connection from accept to close: one exchange after another. */
#pragma once

#include "proxy/session.h"

void http1_client_start(struct proxy *proxy, const struct arrival *arrival);
