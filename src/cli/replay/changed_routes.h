/* Finds the routes that the change touches. Only the main thread may call this. */
#pragma once

#include "cli/replay/pairs.h"

/* Sets `is_unchanged` of each listener pair whose change lies in some of its routes alone, or in
 * their pools and limits. Needs `counts_alike`. */
void find_changed_routes(struct pairs *pairs);

/* Whether the two entries let the same clients in, as far as their settings show. */
bool auth_entries_are_alike(const struct auth_config *old, const struct auth_config *new);
