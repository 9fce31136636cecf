/* A TCP connection from accept to close: admitted, given a backend, and relayed unchanged. */
#pragma once

#include "proxy/session.h"

void relay_start(struct proxy *proxy, const struct arrival *arrival);
