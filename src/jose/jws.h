/* Verifies a JSON Web Signature in its compact form (RFC 7515). Any thread may call these. */
#pragma once

#include <jansson.h>

#include "jose/key_set.h"

enum jws_result {
    JWS_VALID,
    JWS_MALFORMED,
    JWS_HAS_EXTENSION, /* its header has `crit`, and no extension is understood */
    JWS_WRONG_ALGORITHM,
    JWS_WRONG_SIGNATURE,
    JWS_UNKNOWN_KEY, /* no key has its id, and no other verifies it; a newer set might */
    JWS_NO_MEMORY,
};

/* If the token is valid, sets `payload` to a JSON object, which the caller must release. `keys` may
 * be NULL. Keys that a token brings or points to (jwk, jku, x5c, x5u) are ignored. */
enum jws_result jws_verify(struct slice token, const struct key_set *keys, json_t **payload);
