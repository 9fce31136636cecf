/* The backends that a pool has now: those of the file, with each name turned into its addresses,
 * and with the operator's overrides. */
#pragma once

#include "upstream/discovery/discovery.h"
#include "upstream/discovery/overrides.h"

/* A copy of the pool in the arena, or NULL. With `assumes_names_resolve`, a name that has no answer
 * is taken for one sound backend. */
const struct pool_config *backend_list_build(const struct pool_config *declared,
                                             const struct discovery *discovery,
                                             bool assumes_names_resolve,
                                             const struct overrides *overrides,
                                             struct arena *arena);

/* A backend is called STEM while its name has one address, and STEM@ADDRESS while it has several.
 * Whether `name` is either form for the one now called `current`. */
bool backend_name_matches(const char *name, const char *current, const struct address *address);

/* Whether DNS could ever give an entry of the file a backend of that name: any name for an SRV
 * entry, and either form for one with a host name. */
bool backend_name_is_possible(const struct backend_config *entry, const char *name);

#define OVERRIDES_PER_BACKEND 3

/* Those that bear on a backend, the widest first: for its entry in the file, its stem, and its
 * address. None is NULL. */
void backend_find_overrides(const struct overrides *overrides, const char *pool,
                            const struct backend_config *backend,
                            const struct override *found[OVERRIDES_PER_BACKEND]);
