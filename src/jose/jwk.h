/* Reads JSON Web Keys (RFC 7517). Any thread may call these. */
#pragma once

#include "base/text.h"
#include "jose/key_set.h"

/* Reads a JWKS that a provider publishes. Keys that are secret, weak, of an unknown kind or not for
 * signatures are left out. If none is left, returns NULL and adds to `fault` a sentence that calls
 * the JWKS "it". */
struct key_set *jwks_read_published(struct slice json, struct text *fault);

/* Adds the keys of a JWKS, or of one JWK, to an empty set. These may be secret. Returns false after
 * adding such a sentence to `fault`. */
bool jwks_read_private(struct key_set *set, struct slice json, struct text *fault);
