/* Finds the TCP listeners that pass TLS on, by its server name, to an HTTPS listener of the same
 * file. That is how two names on one port get different rules for client certificates. For the
 * control thread. */
#pragma once

#include "daemon/runtime/runtime.h"

/* Fills in each frontend's `passthroughs`. Returns false when memory runs out. */
bool passthroughs_find(struct generation *generation);
