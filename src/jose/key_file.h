/* Reads a file of keys: PEM public keys or certificates, a JWK or a JWKS, or else one secret for
 * HS256. Any thread may call this. */
#pragma once

#include "base/text.h"
#include "jose/key_set.h"

/* On failure returns NULL, and adds to `fault` a sentence that calls the file "it" and quotes none
 * of it. */
struct key_set *key_file_read(struct slice content, struct text *fault);
