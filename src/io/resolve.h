/* Resolves a host to an address. resolve_name blocks, so it is for loading the configuration, and
 * never for a worker or the control thread. */
#pragma once

#include "base/address.h"

/* Parses a literal IPv4 or IPv6 address, without any lookup. */
bool resolve_literal(const char *host, unsigned port, struct address *address);

/* Picks the lowest address, IPv4 first, so that the order of the answers does not matter. Returns
 * NULL, or why the lookup failed. */
const char *resolve_name(const char *host, unsigned port, struct address *address);
