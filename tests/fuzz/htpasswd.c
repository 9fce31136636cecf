/* Fuzzes the reader of htpasswd files, and with the same input that of the Authorization header. */
#include "auth/basic/credentials.h"
#include "support/fuzz.h"

static void check_file(struct slice input)
{
    struct text text = {0};
    text_add(&text, input);
    struct users *users = users_parse(&text);
    ARRAY_EACH (user, *users) {
        HOLDS(user->name.length > 0 && !has_byte(user->name, '\n') && !has_byte(user->name, ':'));
        HOLDS(users_find(users, user->name) == (user->hash.format ? user : NULL));
        HOLDS(lies_within(user->hash.text, text_slice(&users->text)));
    }
    /* Only the quick hashes are tried. */
    ARRAY_EACH (hash, users->costs) {
        if (password_hash_weakness(hash) || slice_starts_with(hash->text, "$apr1$"))
            HOLDS(password_hash_verify(hash, hash->text) == PASSWORD_WRONG);
    }
    users_release(users);
}

void fuzz(struct slice input, struct arena *arena UNUSED)
{
    check_file(input);
    struct slice token = credentials_token(input);
    struct credentials credentials;
    if (token.data && credentials_decode(token, &credentials)) {
        struct slice password = credentials_password(&credentials);
        HOLDS(password.length <= MAX_PASSWORD_LENGTH && !has_byte(password, '\0'));
        HOLDS(!has_byte(credentials_name(&credentials), ':'));
    }
}
