/* The lines of the state that say what is known of a DNS name. For the control thread. */
#pragma once

#include "base/words.h"
#include "upstream/discovery/discovery.h"

void state_write_name(const struct dns_name *name, struct text *out);

/* Each of these reads the arguments of one kind of line into a `struct runtime`. */
void state_restore_source(const struct words *words, void *runtime);
void state_restore_lone_address(const struct words *words, void *runtime);
void state_restore_missing(const struct words *words, void *runtime);
void state_forget_name(const struct words *words, void *runtime);
