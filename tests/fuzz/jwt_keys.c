/* Fuzzes a key file and a provider's JWKS. */
#include "jose/jwk.h"
#include "jose/key_file.h"
#include "support/fuzz.h"

static void check(struct key_set *set, const struct text *fault, struct slice signature)
{
    HOLDS(set ? set->keys.count > 0 && fault->length == 0 : fault->length > 0);
    for (size_t i = 0; set && i < set->keys.count; i++) {
        const struct jws_key *key = &set->keys.items[i];
        HOLDS(!jws_key_weakness(key));
        HOLDS((key->algorithm->family == JWS_HMAC) == !key->public_key);
        signature.length = MIN(signature.length, 2 * key->algorithm->size);
        jws_key_verifies(key, slice_of("message"), signature);
    }
    key_set_release(set);
}

void fuzz(struct slice input, struct arena *arena)
{
    struct text *fault = new_text(arena);
    struct key_set *set = key_file_read(input, fault);
    HOLDS(!set || !key_set_has_secret(set) || !memmem(input.data, input.length, "-----BEGIN", 10) ||
          has_byte(input, '{') || input.data[0] & 0x80);
    check(set, fault, input);

    text_clear(fault);
    set = jwks_read_published(input, fault);
    HOLDS(!set || !key_set_has_secret(set));
    check(set, fault, input);
}
