/* Hands each last good JWKS over in an upgrade, so that the new process does not need the provider
 * to be up. For tasks, and for the control thread. */
#pragma once

#include "daemon/runtime/runtime.h"

void state_write_jwks(const struct runtime *runtime, struct text *out);

/* Call it once the authenticators are active, but before they have traffic. */
void state_restore_jwks(struct runtime *runtime, struct slice state);
