/* Turns a host into an address. It blocks, so it is for loading a file, and never for a worker
 * or the control thread. */
#pragma once

#include "base/address.h"

/* For a literal IPv4 or IPv6 address. Asks nobody. */
bool resolve_literal(const char *host, unsigned port, struct address *address);

/* Of several answers takes the lowest, IPv4 first, so that a reordered answer changes nothing.
 * Returns NULL, or why it failed. */
const char *resolve_name(const char *host, unsigned port, struct address *address);
