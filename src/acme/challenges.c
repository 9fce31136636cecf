#include "acme/challenges.h"

#include <pthread.h>
#include <stdlib.h>

#include "acme/keys.h"
#include "base/list.h"
#include "io/tls/acme_challenges.h"

struct answer {
    struct list link;
    struct acme_challenge challenge;
    char id[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list answers = {&answers, &answers};

/* Returns the site's former answer, which is no longer listed, or NULL. */
static struct answer *replace(const char *id, struct answer *added)
{
    struct answer *former = NULL;
    pthread_mutex_lock(&lock);
    LIST_EACH (node, &answers) {
        struct answer *answer = CONTAINER_OF(node, struct answer, link);
        if (strcmp(answer->id, id) == 0) {
            former = answer;
            list_remove(node);
        }
    }
    if (added)
        list_append(&answers, &added->link);
    pthread_mutex_unlock(&lock);
    return former;
}

static bool add_to_handshakes(const struct acme_challenge *challenge)
{
    struct credential credential = {0};
    bool ok =
        acme_credential_for_challenge(&credential, challenge->name, challenge->key_authorization) &&
        tls_challenge_add(challenge->name, &credential);
    credential_finish(&credential);
    return ok;
}

bool acme_challenge_answer(const char *id, const struct acme_challenge *challenge)
{
    enum acme_challenge_type type = challenge ? challenge->type : ACME_NO_CHALLENGE;
    struct answer *added = NULL;
    if (type != ACME_NO_CHALLENGE) {
        size_t id_size = strlen(id) + 1;
        added = malloc(sizeof *added + id_size);
        if (!added || (type == ACME_TLS_ALPN_01 && !add_to_handshakes(challenge))) {
            free(added);
            return false;
        }
        added->challenge = *challenge;
        memcpy(added->id, id, id_size);
    }
    struct answer *former = replace(id, added);
    if (former && former->challenge.type == ACME_TLS_ALPN_01 &&
        (type != ACME_TLS_ALPN_01 || strcmp(former->challenge.name, challenge->name) != 0))
        tls_challenge_remove(former->challenge.name);
    free(former);
    return true;
}

struct slice acme_challenge_body(struct slice token, struct arena *arena)
{
    struct slice body = SLICE("");
    pthread_mutex_lock(&lock);
    LIST_EACH (node, &answers) {
        const struct acme_challenge *challenge =
            &CONTAINER_OF(node, struct answer, link)->challenge;
        struct slice rest = slice_of(challenge->key_authorization);
        if (challenge->type == ACME_HTTP_01 && slice_equal(slice_split(&rest, '.'), token))
            body = ARENA_JOIN(arena, slice_of(challenge->key_authorization));
    }
    pthread_mutex_unlock(&lock);
    return body;
}
