/* The users of an htpasswd file, as it was at one moment. It does no I/O. Any thread that holds a
 * reference may call these; only each user's `verified` ever changes. */
#pragma once

#include <stdatomic.h>

#include "auth/basic/htpasswd/password_hash.h"
#include "base/digest.h"
#include "base/table.h"
#include "base/text.h"

#define MAX_USER_NAME_LENGTH 255
#define MAX_USER_FAULTS 10 /* this many errors are kept, and as many warnings */

struct user {
    struct slice name;
    struct password_hash hash; /* with no format if the user cannot sign in */
    /* Half of the keyed digest of the password that was last verified, or zeros. A reader that
     * races with a writer sees parts of two digests, which match nothing. */
    _Atomic uint64_t verified[2];
};

struct user_faults {
    struct user_fault {
        unsigned line;       /* 0 if the whole file is at fault */
        const char *message; /* quotes nothing from the file */
    } items[MAX_USER_FAULTS];
    size_t count;
};

struct users {
    atomic_uint references;
    struct text text;
    struct user *items; /* in the order of the file */
    size_t count;
    struct table by_name;
    ARRAY_OF(struct password_hash) costs; /* one hash for each algorithm and cost in the file */
    struct user_faults errors;            /* these lines let nobody in */
    struct user_faults warnings;
    bool is_cut_short; /* the last line has an error and no end */
};

/* Takes the text, and leaves it empty. Returns NULL when memory runs out. */
struct users *users_parse(struct text *text);

/* Both accept NULL. */
struct users *users_retain(struct users *users);
void users_release(struct users *users);

/* Returns NULL unless a user of that name can sign in. */
struct user *users_find(const struct users *users, struct slice name);

/* Slow. A refusal takes the same work whatever the name, and whether or not the file has it. */
enum password_result users_verify(const struct users *users, struct slice name,
                                  struct slice password);

void user_set_verified(struct user *user, const struct digest *digest);
bool user_is_verified(const struct user *user, const struct digest *digest);

/* Copies `verified` for each user whose hash is unchanged. */
void users_inherit(struct users *users, const struct users *earlier);
