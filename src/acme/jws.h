/* Signs the requests of ACME with ES256 (RFC 8555, 6.2). The key must be a P-256 key. Any thread
 * may call these. They return false when memory runs out. */
#pragma once

#include <openssl/evp.h>

#include "base/text.h"

struct jws_header {
    const char *url;
    const char *nonce;
    const char *account_url; /* NULL to send the public key in its place */
};

/* Appends the JWS as flattened JSON. An empty payload makes a POST-as-GET request. */
bool jws_sign(EVP_PKEY *key, const struct jws_header *header, struct slice payload,
              struct text *out);

/* Appends the key's thumbprint (RFC 7638), in base64url. */
bool jws_add_thumbprint(EVP_PKEY *key, struct text *out);
