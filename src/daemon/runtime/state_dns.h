/* The lines of the state that say what is known of a name besides its records. */
#pragma once

#include "upstream/discovery/discovery.h"

/* Both come after the records. */
void state_write_name(const struct dns_name *name, struct text *out);
void state_restore_names(struct discovery *discovery, struct slice state);
