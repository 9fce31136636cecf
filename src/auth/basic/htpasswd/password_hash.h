/* Recognises the hashes of an htpasswd file, and checks a password against one. Any thread may call
 * these, but a worker must never verify a password, which is slow by design. */
#pragma once

#include "base/slice.h"

#define MAX_PASSWORD_LENGTH 511 /* libcrypt's limit */

struct password_hash {
    const struct hash_format *format;
    struct slice text;
    size_t settings_length; /* of the start of `text` that names the algorithm and its cost */
};

enum password_result {
    PASSWORD_WRONG,
    PASSWORD_RIGHT,
    PASSWORD_UNCHECKED, /* the check could not be made */
};

/* Returns NULL, or what is wrong with the text, in words that quote none of it. */
const char *password_hash_parse(struct slice text, struct password_hash *hash);

/* Returns NULL, or why the hash should be replaced. */
const char *password_hash_weakness(const struct password_hash *hash);

/* Whether any password takes as long to verify against one hash as against the other. */
bool password_hash_costs_same(const struct password_hash *a, const struct password_hash *b);

/* The password has no NUL, and at most MAX_PASSWORD_LENGTH bytes. */
enum password_result password_hash_verify(const struct password_hash *hash, struct slice password);
