/* Builds a generation's authenticators, and keeps their states by name. For tasks, and for the
 * control thread. */
#pragma once

#include "auth/kind.h"

/* In the order of the entries under `auth`. */
typedef ARRAY_OF(struct authenticator) authenticator_list;

const struct auth_kind *auth_kind_of(const struct auth_config *config);

void auth_states_init(struct registry *states);

/* The states are held until the builder's arena is freed. Returns false when memory runs out. */
bool authenticators_build(authenticator_list *list, const struct config *config,
                          const struct auth_builder *builder, struct record *generation,
                          struct registry *states, unsigned workers);

/* Makes these authenticators the current ones, and deactivates every other state. The generation
 * that was current must still be in memory. */
void authenticators_activate(const authenticator_list *list, struct registry *states,
                             struct loop *control, struct upstream_context *worker);
