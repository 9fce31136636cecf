/* The interface that each type of `auth` implements, in a folder of its own.
 *
 * An authenticator is one entry under `auth` in one generation, and is immutable. What it learns,
 * such as keys and verified passwords, is in a state that is kept by name and so survives a reload.
 * A check asks an authenticator about one request, on one worker. */
#pragma once

#include "base/registry.h"
#include "config/config.h"
#include "observe/end_reason.h"
#include "route/identity.h"
#include "upstream/client.h"
#include "upstream/context.h"
#include "upstream/message.h"
#include "upstream/pool/pool.h"

/* The most that one request may have to satisfy: its route's, and those of its path's readings. */
#define MAX_AUTHENTICATORS 4

struct authenticator {
    const struct auth_kind *kind;
    const struct auth_config *config;
    struct record *generation; /* hold this to keep the authenticator and its state */
    void *state;               /* the kind's, shared with other generations */
    void *built;               /* the kind's, for this generation alone */
};

/* What an authenticator is built from. */
struct auth_builder {
    uint64_t generation;
    const struct pool *pools; /* the generation's */
    struct arena *arena;      /* the generation's */
};

struct auth_check {
    /* The owner sets these, and keeps them valid until the check is finished. */
    const struct authenticator *authenticator;
    struct request_message *message; /* the outcome's text goes in its arena */
    struct upstream_context *worker;
    struct generation_ref *generation; /* in which to look pools up; valid only during the start */
    struct upstream_client client;
    struct slice path; /* in normal form, if it is not the request's own that is guarded */
    void (*on_done)(void *owner); /* called from the loop, if the start left the check undecided */
    void *owner;

    /* The outcome. */
    bool is_done;
    enum end_reason refusal;  /* NOT_ENDED if the request may pass */
    const char *detail;       /* why not, or NULL; the client sees it unless it gets a 503 */
    struct slice challenge;   /* for WWW-Authenticate; may be empty */
    struct identity identity; /* if it may pass */

    /* Only type forward fills these. */
    header_list for_backend;
    struct http_head for_client; /* with a status, the refusal; otherwise fields to add */
    struct slice body;           /* of that refusal */

    void *pending; /* the kind's */
};

struct auth_kind {
    /* These five are called by a task or the control thread, while the control loop stands still.
     * Each may be NULL. */

    /* Returns NULL when memory runs out. */
    void *(*create_state)(unsigned workers);
    /* No check uses the state any more, and it has been deactivated if it was ever active. */
    void (*free_state)(void *state);
    /* Sets `built`. The generation may yet be abandoned, or serve an offline command, so this must
     * not change the state. Returns false when memory runs out. */
    bool (*build)(struct authenticator *authenticator, const struct auth_builder *builder);
    /* The authenticator is now the current one for its state, and stays in memory until the next
     * call of this function or of `deactivate`. Work in the background starts here. From the
     * control loop's next turn, it may run fetches on `worker`. */
    void (*activate)(const struct authenticator *authenticator, struct loop *control,
                     struct upstream_context *worker);
    /* The file no longer has the entry, or the daemon is stopping. Checks may still be running. */
    void (*deactivate)(void *state);

    /* The rest is called by workers. */

    /* Whether the request has what this kind checks. If not, `start` must refuse it at once and
     * without the state, since offline commands rely on that. NULL if only a check can tell. */
    bool (*has_credentials)(const struct auth_config *config, const struct request *request);
    /* Decides the check now with auth_check_pass or auth_check_refuse, or else later, and then
     * calls `on_done` as the last thing it does. Every wait must have a time limit. */
    void (*start)(struct auth_check *check);
    /* Cancels any wait, and frees `pending`. It is called only if that is set. */
    void (*finish)(struct auth_check *check);
};

extern const struct auth_kind basic_auth, forward_auth, jwt_auth;

/* For a kind. Copies the identity's text to the request's arena. */
void auth_check_pass(struct auth_check *check, const struct identity *identity);

/* For a kind. `refusal` is REJECTED_NO_CREDENTIALS, REJECTED_BAD_CREDENTIALS,
 * REJECTED_NOT_PERMITTED or REJECTED_AUTH_UNAVAILABLE. */
static inline void auth_check_refuse(struct auth_check *check, enum end_reason refusal,
                                     const char *detail)
{
    check->is_done = true;
    check->refusal = refusal;
    check->detail = detail;
}

/* For the owner, who must then finish the check, whether or not it is done. */
static inline void auth_check_start(struct auth_check *check)
{
    check->authenticator->kind->start(check);
}

/* The outcome stays valid, but for `challenge`, which may point into the authenticator. */
static inline void auth_check_finish(struct auth_check *check)
{
    if (check->pending)
        check->authenticator->kind->finish(check);
    check->pending = NULL;
}
