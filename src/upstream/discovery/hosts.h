/* Searches the hosts file as the system's resolver does. c-ares cannot be used for this: 1.18 stops
 * at a name's first line, and later versions add the addresses of other names on its lines. Any
 * thread may call this. */
#pragma once

#include "upstream/discovery/records.h"

/* Adds the address of every line that lists `name`. False without memory. */
bool hosts_find(struct slice hosts, struct slice name, record_list *found);
