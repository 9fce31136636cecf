/* One lookup of one name, by c-ares. Only discovery.c calls it, on the discovery's thread. */
#pragma once

#include "upstream/discovery/discovery.h"

/* The outcome is left in `name`, now or when the servers answer. */
void lookup_begin(struct dns_name *name);
