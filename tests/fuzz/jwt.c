/* Fuzzes a token, and also takes the input for the claims of a token whose signature is valid. */
#include "auth/jwt/claims.h"
#include "base/base64.h"
#include "jose/jws.h"
#include "jose/key_file.h"
#include "support/fuzz.h"

static void judge(json_t *claims, struct arena *arena)
{
    const char *values[] = {"a"};
    struct claim_requirement requirements[] = {{"scope", {values, 1}}, {"a.b.c", {values, 1}}};
    struct jwt_config config = {.issuer = {values, 1},
                                .audience = {values, 1},
                                .require = {requirements, 2},
                                .user_claim = "sub"};
    struct token_lifetime lifetime;
    HOLDS(claims_check(claims, &config, &lifetime) || json_object_get(claims, "exp"));
    HOLDS(!claims_meet(claims, &config.require) || json_object_get(claims, "scope"));

    struct text *text = new_text(arena);
    claims_write(claims, text);
    size_t separators = 0;
    for (size_t i = 0; i < text->length; i++)
        separators += text->data[i] == '\0';
    HOLDS(separators % 2 == 0);
}

void fuzz(struct slice input, struct arena *arena)
{
    static struct key_set *keys;
    if (!keys)
        keys = key_file_read(slice_of("a secret that no seed is signed with"), new_text(arena));
    json_t *claims = NULL;
    HOLDS(keys && jws_verify(input, keys, &claims) != JWS_VALID && !claims);

    struct text *decoded = new_text(arena);
    struct text *encoded = new_text(arena);
    if (base64url_decode(input, decoded)) {
        base64url_encode(text_slice(decoded), encoded);
        HOLDS(slice_equal(text_slice(encoded), input));
    }

    claims = json_loadb(input.data, input.length, JSON_REJECT_DUPLICATES, NULL);
    if (json_is_object(claims))
        judge(claims, arena);
    json_decref(claims);
}
