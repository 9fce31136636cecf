/* Signing in with a name and a password from an htpasswd file (RFC 7617). A password that has been
 * verified before passes at once, and any other waits for a thread of hash_pool.h. */
#include <stdlib.h>

#include "auth/basic/hash_pool.h"
#include "auth/basic/watch.h"
#include "auth/kind.h"
#include "io/timer.h"

#define MAX_WAIT (30 * SECOND)

struct pending {
    struct auth_check *check;
    struct hash_waiter waiter;
    struct timer timer;
    struct slice name; /* in the request's arena */
};

/* An authenticator's `built` is the watch of its file. A reload that names another file makes a new
 * watch, so a request that began before the reload never meets the new file's users. */
struct basic_state {
    unsigned workers;
    struct users_watch *active; /* or NULL */
};

static void *create_state(unsigned workers)
{
    struct basic_state *state = calloc(1, sizeof *state);
    if (state)
        state->workers = workers;
    return state;
}

static void release_watch(void *watch)
{
    users_watch_release(watch);
}

static bool build(struct authenticator *authenticator, const struct auth_builder *builder)
{
    const struct basic_state *state = authenticator->state;
    bool is_same_file =
        state->active &&
        users_watch_follows(state->active, authenticator->config->basic.htpasswd.path);
    authenticator->built = arena_adopt(builder->arena,
                                       is_same_file ? users_watch_retain(state->active)
                                                    : users_watch_create(state->workers),
                                       release_watch);
    return authenticator->built != NULL;
}

static void deactivate(void *self)
{
    struct basic_state *state = self;
    if (!state->active)
        return;
    users_watch_stop(state->active);
    users_watch_release(state->active);
    state->active = NULL;
}

static void activate(const struct authenticator *authenticator, struct loop *control,
                     struct upstream_context *worker UNUSED)
{
    struct basic_state *state = authenticator->state;
    if (state->active != authenticator->built) {
        deactivate(state);
        state->active = users_watch_retain(authenticator->built);
    }
    users_watch_start(state->active, authenticator->config, control);
}

static struct slice find_token(const struct request *request)
{
    const struct http_field *field = http_head_find_kind(request->head, FIELD_AUTHORIZATION);
    return field ? credentials_token(field->value) : (struct slice){0};
}

static bool has_credentials(const struct auth_config *config UNUSED, const struct request *request)
{
    return find_token(request).data != NULL;
}

static void ask_for_password(struct auth_check *check, enum end_reason refusal, const char *detail)
{
    check->challenge = check->authenticator->config->basic.challenge;
    auth_check_refuse(check, refusal, detail);
}

static void pass(struct auth_check *check, struct slice name)
{
    auth_check_pass(check, &(struct identity){.user = name, .cache_key = name});
}

static void finish(struct auth_check *check)
{
    struct pending *pending = check->pending;
    hash_pool_leave(&pending->waiter);
    timer_stop(&pending->timer);
    free(pending);
    check->pending = NULL;
}

static void decide(struct pending *pending, enum password_result result, const char *if_unchecked)
{
    struct auth_check *check = pending->check;
    if (result == PASSWORD_RIGHT)
        pass(check, pending->name);
    else if (result == PASSWORD_WRONG)
        ask_for_password(check, REJECTED_BAD_CREDENTIALS, NULL);
    else
        auth_check_refuse(check, REJECTED_AUTH_UNAVAILABLE, if_unchecked);
    finish(check);
    check->on_done(check->owner);
}

static void on_hashed(struct wakeup *done)
{
    struct pending *pending = CONTAINER_OF(done, struct pending, waiter.done);
    decide(pending, pending->waiter.result,
           "too many passwords wait to be hashed, or the hashing failed");
}

static void on_timeout(struct timer *timer)
{
    decide(CONTAINER_OF(timer, struct pending, timer), PASSWORD_UNCHECKED,
           "the password waited too long to be hashed");
}

static void wait_for_hash(struct auth_check *check, struct users *users,
                          const struct credentials *credentials)
{
    struct request *request = &check->message->request;
    struct slice name = ARENA_JOIN(request->arena, credentials_name(credentials));
    struct pending *pending = request->arena->failed ? NULL : malloc(sizeof *pending);
    if (!pending) {
        auth_check_refuse(check, REJECTED_RESOURCES, NULL);
        return;
    }
    *pending = (struct pending){.check = check, .name = name};
    check->pending = pending;
    timer_init(&pending->timer, check->worker->loop, on_timeout);
    timer_start(&pending->timer, MAX_WAIT);
    wakeup_init(&pending->waiter.done, check->worker->loop, on_hashed);
    const struct basic_state *state = check->authenticator->state;
    hash_pool_submit(&pending->waiter, users, credentials, &request->client, state->workers);
}

static void check_credentials(struct auth_check *check, const struct credentials *credentials)
{
    struct users *users = users_watch_current(check->authenticator->built, check->worker->worker);
    if (!users) {
        auth_check_refuse(check, REJECTED_AUTH_UNAVAILABLE, "the htpasswd file cannot be read");
        return;
    }
    const struct user *user = users_find(users, credentials_name(credentials));
    if (user && user_is_verified(user, &credentials->digest))
        pass(check, user->name);
    else
        wait_for_hash(check, users, credentials);
}

static void start(struct auth_check *check)
{
    struct slice token = find_token(&check->message->request);
    if (!token.data) {
        ask_for_password(check, REJECTED_NO_CREDENTIALS, NULL);
        return;
    }
    struct credentials credentials;
    if (credentials_decode(token, &credentials))
        check_credentials(check, &credentials);
    else
        ask_for_password(check, REJECTED_BAD_CREDENTIALS,
                         "the Authorization header is malformed or too long");
    credentials_erase(&credentials);
}

const struct auth_kind basic_auth = {
    .create_state = create_state,
    .free_state = free,
    .build = build,
    .activate = activate,
    .deactivate = deactivate,
    .has_credentials = has_credentials,
    .start = start,
    .finish = finish,
};
