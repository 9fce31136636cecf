/* A line has the name of an entry under `auth`, its URL, and the JWKS in base64url. */
#include "daemon/runtime/state_jwks.h"

#include "auth/jwt/jwt.h"
#include "base/base64.h"
#include "daemon/runtime/state.h"

/* NULL for an entry that has no JWKS. */
static const char *url_of(const struct authenticator *authenticator)
{
    return authenticator->config->type == AUTH_JWT ? authenticator->config->jwt.jwks.text : NULL;
}

void state_write_jwks(const struct runtime *runtime, struct text *out)
{
    ARRAY_EACH (each, runtime->current->authenticators) {
        struct key_set *keys = url_of(each) ? keyring_keys(jwt_keyring(each)) : NULL;
        if (!keys)
            continue;
        text_add_string(out, "jwks");
        words_add(out, each->config->section.name);
        words_add(out, url_of(each));
        text_add_string(out, " ");
        base64url_encode(keys->jwks, out);
        text_add_string(out, "\n");
        key_set_release(keys);
    }
}

static void restore(const struct words *words, void *context)
{
    const struct runtime *runtime = context;
    ARRAY_EACH (each, runtime->current->authenticators) {
        const char *url = url_of(each);
        if (!url || strcmp(each->config->section.name, words->items[0]) != 0 ||
            strcmp(url, words->items[1]) != 0)
            continue;
        struct text jwks = {0};
        if (base64url_decode(slice_of(words->items[2]), &jwks))
            keyring_inherit(jwt_keyring(each), text_slice(&jwks));
        text_free(&jwks);
    }
}

void state_restore_jwks(struct runtime *runtime, struct slice state)
{
    state_each(state, "jwks NAME URL BODY", restore, runtime);
}
