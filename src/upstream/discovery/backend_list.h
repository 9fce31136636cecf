/* Builds a pool's current list of backends: the configured ones, with each name turned into its
 * addresses, and with the operator's overrides. Only the thread that owns the discovery may call
 * these. */
#pragma once

#include "upstream/discovery/discovery.h"
#include "upstream/discovery/overrides.h"

/* Returns a copy of the pool in the arena, or NULL. With `assumes_names_resolve`, a name that has
 * no answer is treated as one working backend. */
const struct pool_config *backend_list_build(const struct pool_config *declared,
                                             const struct discovery *discovery,
                                             bool assumes_names_resolve,
                                             const struct overrides *overrides,
                                             struct arena *arena);

/* A backend is called NAME while its host has one address, and NAME@ADDRESS while the host has
 * several. Returns whether `name` is either form for the backend now called `current`. */
bool backend_name_matches(const char *name, const char *current, const struct address *address);

/* Whether DNS could ever give the configured entry a backend of that name: any name for an SRV
 * entry, and NAME or NAME@ADDRESS for an entry with a host name. */
bool backend_name_is_possible(const struct backend_config *entry, const char *name);

#define OVERRIDES_PER_BACKEND 3

/* Finds the overrides that apply to a backend, the widest first: those of its configured entry, of
 * its NAME, and of its NAME@ADDRESS. None is NULL. */
void backend_find_overrides(const struct overrides *overrides, const char *pool,
                            const struct backend_config *backend,
                            const struct override *found[OVERRIDES_PER_BACKEND]);
