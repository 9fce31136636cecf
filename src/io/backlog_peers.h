/* Asks the kernel whose TCP connections are waiting to be accepted, as ss(8) would. A call walks
 * the kernel's table of connections, which takes about a millisecond and waits for nothing. Any
 * thread may call this. */
#pragma once

#include "base/address.h"

/* Whether every connection that waits on these local ports comes from `client`, or from its /64 if
 * it is an IPv6 address. Returns false if that cannot be found out. */
bool backlog_has_only(const struct ip *client, uint16_t first_port, uint16_t last_port);
