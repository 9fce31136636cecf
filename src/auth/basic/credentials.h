/* Reads the name and the password in an Authorization header (RFC 7617). Any thread may call
 * these. */
#pragma once

#include "auth/basic/htpasswd/users.h"

#define MAX_CREDENTIALS_LENGTH (MAX_USER_NAME_LENGTH + 1 + MAX_PASSWORD_LENGTH)

struct credentials {
    /* The key lies just before the text, so that one call makes the digest of both. */
    char key[16];
    char text[MAX_CREDENTIALS_LENGTH + 2]; /* NAME:PASSWORD, with room for base64's padding */
    size_t length;
    size_t name_length;
    struct digest digest; /* of the text, under a key that never leaves this process */
};

/* Returns what follows the scheme in a header's value. Its data is NULL unless that is Basic. */
struct slice credentials_token(struct slice value);

/* Returns false if the token is malformed, or holds what no file can have. */
bool credentials_decode(struct slice token, struct credentials *credentials);

/* Overwrites the password. */
static inline void credentials_erase(struct credentials *credentials)
{
    explicit_bzero(credentials->text, credentials->length);
}

static inline struct slice credentials_name(const struct credentials *credentials)
{
    return (struct slice){credentials->text, credentials->name_length};
}

static inline struct slice credentials_password(const struct credentials *credentials)
{
    return slice_from((struct slice){credentials->text, credentials->length},
                      credentials->name_length + 1);
}
