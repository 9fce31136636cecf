#include "io/tls/acme_challenges.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/table.h"

struct challenge {
    struct credential credential;
    char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table by_name;
static atomic_bool are_pending;

static void free_challenge(struct challenge *challenge)
{
    if (challenge)
        credential_finish(&challenge->credential);
    free(challenge);
}

/* `next` may be NULL. Returns false if memory ran out. */
static bool replace(const char *name, struct challenge *next)
{
    pthread_mutex_lock(&lock);
    struct challenge *old = table_get(&by_name, slice_of(name));
    if (old)
        table_remove(&by_name, slice_of(name));
    bool ok = !next || table_put(&by_name, slice_of(next->name), next);
    are_pending = by_name.count > 0;
    if (by_name.count == 0)
        table_free(&by_name);
    pthread_mutex_unlock(&lock);
    free_challenge(old);
    return ok;
}

bool tls_challenge_add(const char *name, const struct credential *credential)
{
    size_t size = strlen(name) + 1;
    struct challenge *challenge = calloc(1, sizeof *challenge + size);
    if (!challenge)
        return false;
    memcpy(challenge->name, name, size);
    if (credential_copy(&challenge->credential, credential) && replace(name, challenge))
        return true;
    free_challenge(challenge);
    return false;
}

void tls_challenge_remove(const char *name)
{
    replace(name, NULL);
}

bool tls_challenges_are_pending(void)
{
    return are_pending;
}

bool tls_challenge_find(struct slice name, struct credential *copy)
{
    pthread_mutex_lock(&lock);
    const struct challenge *challenge = table_get(&by_name, name);
    bool is_found = challenge && credential_copy(copy, &challenge->credential);
    pthread_mutex_unlock(&lock);
    return is_found;
}
