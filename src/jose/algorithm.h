/* The signature algorithms of JWS (RFC 7518, section 3, and RFC 8037), and the keys that they
 * verify with. Any thread may call these. */
#pragma once

#include <openssl/evp.h>

#include "base/slice.h"

enum jws_family {
    JWS_HMAC,
    JWS_RSA,
    JWS_RSA_PSS,
    JWS_ECDSA,
    JWS_EDDSA,
};

struct jws_algorithm {
    const char *name; /* as in `alg` */
    enum jws_family family;
    const char *key_type; /* OpenSSL's name for it, or "oct" for a secret */
    const char *curve;    /* as in `crv`, or NULL */
    const char *digest;   /* NULL for EdDSA */
    size_t size;          /* in bytes: of a coordinate on the curve, or of the shortest secret */
};

/* A key verifies with one algorithm only, so a token cannot choose another. */
struct jws_key {
    const struct jws_algorithm *algorithm;
    const char *id;       /* NULL if it has none */
    EVP_PKEY *public_key; /* NULL for a secret */
    struct slice secret;
};

/* The algorithm for a key of that type and curve. Without a `name` it is the usual one, such as
 * RS256 for RSA. Returns NULL if there is none. `curve` and `name` may be NULL. */
const struct jws_algorithm *jws_algorithm_find(const char *key_type, const char *curve,
                                               const char *name);

bool jws_algorithm_exists(const char *name);
bool jws_algorithm_is_named(const struct jws_algorithm *algorithm, const char *name);

/* Returns NULL if the key is safe to verify with, or else why it is not. */
const char *jws_key_weakness(const struct jws_key *key);

bool jws_key_verifies(const struct jws_key *key, struct slice message, struct slice signature);
