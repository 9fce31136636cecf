/* Signs a request in by its JSON Web Token. */
#include "auth/jwt/jwt.h"

#include <stdalign.h>
#include <stdlib.h>

#include "auth/jwt/bearer.h"
#include "auth/jwt/token_cache.h"
#include "io/timer.h"
#include "jose/jws.h"

#define MAX_WAIT_FOR_KEYS (5 * SECOND)

/* What an entry is in one generation. */
struct verifier {
    struct keyring *keyring;
    uint64_t rules; /* the number of the first generation that had this configuration */
};

/* A worker's verified tokens, all of which were checked by the same keys and rules. */
struct worker_cache {
    alignas(CACHE_LINE) struct token_cache tokens;
    uint64_t serial;
    uint64_t rules;
};

struct jwt_state {
    const struct authenticator *current; /* NULL unless it is active */
    ARRAY_OF(struct worker_cache) caches;
};

/* A check that waits for a fetch of the JWKS. */
struct key_wait {
    struct auth_check *check;
    struct keyring_waiter waiter;
    struct timer timer;
};

static void *create_state(unsigned workers)
{
    struct jwt_state *state = calloc(1, sizeof *state);
    struct worker_cache *caches = aligned_alloc(CACHE_LINE, workers * sizeof *caches);
    if (!state || !caches) {
        free(state);
        free(caches);
        return NULL;
    }
    state->caches.items = caches;
    state->caches.count = workers;
    ARRAY_EACH (cache, state->caches) {
        *cache = (struct worker_cache){0};
        token_cache_init(&cache->tokens, random_seed());
    }
    return state;
}

static void free_state(void *self)
{
    struct jwt_state *state = self;
    ARRAY_EACH (cache, state->caches)
        token_cache_clear(&cache->tokens);
    free(state->caches.items);
    free(state);
}

struct keyring *jwt_keyring(const struct authenticator *authenticator)
{
    return ((const struct verifier *)authenticator->built)->keyring;
}

static void release_keyring(void *keyring)
{
    keyring_release(keyring);
}

static bool have_same_jwks(const struct jwt_config *a, const struct jwt_config *b)
{
    return a->jwks.text && b->jwks.text && strcmp(a->jwks.text, b->jwks.text) == 0;
}

/* A reload reads a key file anew, but keeps the keys that came from the same URL. */
static bool build(struct authenticator *authenticator, const struct auth_builder *builder)
{
    const struct authenticator *current = ((struct jwt_state *)authenticator->state)->current;
    const struct jwt_config *config = &authenticator->config->jwt;
    struct verifier *verifier = arena_take(builder->arena, sizeof *verifier);
    if (!verifier)
        return false;
    bool is_same_file = current && current->config == authenticator->config;
    bool keeps_keys = is_same_file || (current && have_same_jwks(&current->config->jwt, config));
    *verifier = (struct verifier){
        arena_adopt(builder->arena,
                    keeps_keys ? keyring_retain(jwt_keyring(current)) : keyring_create(config),
                    release_keyring),
        is_same_file ? ((const struct verifier *)current->built)->rules : builder->generation};
    authenticator->built = verifier;
    return verifier->keyring != NULL;
}

static void deactivate(void *self)
{
    struct jwt_state *state = self;
    keyring_stop(jwt_keyring(state->current));
    state->current = NULL;
}

static void activate(const struct authenticator *authenticator, struct loop *control,
                     struct upstream_context *worker)
{
    struct jwt_state *state = authenticator->state;
    if (state->current && jwt_keyring(state->current) != jwt_keyring(authenticator))
        deactivate(state);
    state->current = authenticator;
    keyring_run(jwt_keyring(authenticator), authenticator->config, control, worker);
}

static void refuse(struct auth_check *check, enum end_reason refusal, const char *detail)
{
    auth_check_refuse(check, refusal, detail);
    check->challenge = bearer_challenge(check->authenticator->config->section.name, refusal, detail,
                                        check->message->request.arena);
}

static void decide(struct auth_check *check, const struct verified_token *verified)
{
    const char *fault = token_lifetime_check(verified->lifetime, clock_wall());
    if (fault)
        refuse(check, REJECTED_BAD_CREDENTIALS, fault);
    else if (!verified->is_permitted)
        refuse(check, REJECTED_NOT_PERMITTED, "The token lacks a claim that is required here.");
    else
        auth_check_pass(check, &verified->identity);
}

/* The worker's cache, emptied if other keys or rules filled it. */
static struct token_cache *cache_for(const struct auth_check *check, uint64_t serial)
{
    const struct verifier *verifier = check->authenticator->built;
    struct jwt_state *state = check->authenticator->state;
    struct worker_cache *cache = &state->caches.items[check->worker->worker];
    if (cache->serial != serial || cache->rules != verifier->rules) {
        token_cache_clear(&cache->tokens);
        cache->serial = serial;
        cache->rules = verifier->rules;
    }
    return &cache->tokens;
}

static void judge_claims(struct auth_check *check, struct slice token, json_t *claims,
                         uint64_t serial)
{
    const struct jwt_config *config = &check->authenticator->config->jwt;
    struct verified_token verified = {token, .is_permitted = claims_meet(claims, &config->require)};
    struct text text = {0};
    const char *fault = claims_check(claims, config, &verified.lifetime);
    if (!fault && !claims_write(claims, &text))
        fault = "The token has too many claims.";

    if (fault) {
        refuse(check, REJECTED_BAD_CREDENTIALS, fault);
    } else if (text.failed) {
        auth_check_refuse(check, REJECTED_RESOURCES, NULL);
    } else {
        struct digest digest = digest_of(token);
        verified.identity.claims = text_slice(&text);
        verified.identity.user = identity_claim(&verified.identity, slice_of(config->user_claim));
        verified.identity.cache_key = digest_slice(&digest);
        token_cache_add(cache_for(check, serial), &verified);
        decide(check, &verified);
    }
    text_free(&text);
}

static void refuse_signature(struct auth_check *check, enum jws_result result)
{
    static const char *const details[] = {
        [JWS_MALFORMED] = "The token is not a well-formed JWT.",
        [JWS_HAS_EXTENSION] = "The token needs an extension that is not supported.",
        [JWS_WRONG_ALGORITHM] = "The token is not signed with the algorithm of its key.",
        [JWS_WRONG_SIGNATURE] = "The signature of the token is wrong.",
        [JWS_UNKNOWN_KEY] = "The token is not signed with a known key.",
    };
    if (result == JWS_NO_MEMORY)
        auth_check_refuse(check, REJECTED_RESOURCES, NULL);
    else
        refuse(check, REJECTED_BAD_CREDENTIALS, details[result]);
}

static void verify(struct auth_check *check);

static void on_keys(struct wakeup *wakeup)
{
    struct key_wait *wait = CONTAINER_OF(wakeup, struct key_wait, waiter.wakeup);
    struct auth_check *check = wait->check;
    verify(check);
    if (check->is_done) {
        timer_stop(&wait->timer);
        check->on_done(check->owner);
    }
}

static void on_wait_over(struct timer *timer)
{
    struct key_wait *wait = CONTAINER_OF(timer, struct key_wait, timer);
    struct auth_check *check = wait->check;
    keyring_cancel_wait(jwt_keyring(check->authenticator), &wait->waiter);
    auth_check_refuse(check, REJECTED_AUTH_UNAVAILABLE, "the JWKS did not arrive in time");
    check->on_done(check->owner);
}

static struct key_wait *create_wait(struct auth_check *check)
{
    struct key_wait *wait = malloc(sizeof *wait);
    if (!wait)
        return NULL;
    wait->check = check;
    list_init(&wait->waiter.link);
    wakeup_init(&wait->waiter.wakeup, check->worker->loop, on_keys);
    timer_init(&wait->timer, check->worker->loop, on_wait_over);
    return wait;
}

static void search_for_key(struct auth_check *check, uint64_t serial)
{
    bool has_waited = check->pending != NULL;
    struct key_wait *wait = check->pending = has_waited ? check->pending : create_wait(check);
    if (!wait) {
        auth_check_refuse(check, REJECTED_RESOURCES, NULL);
        return;
    }
    enum key_search result = keyring_search(jwt_keyring(check->authenticator), serial,
                                            &wait->waiter, loop_now(check->worker->loop));
    if (result == KEYS_ARE_CURRENT)
        refuse_signature(check, JWS_UNKNOWN_KEY);
    else if (result == KEYS_ARE_UNAVAILABLE)
        auth_check_refuse(check, REJECTED_AUTH_UNAVAILABLE, "the JWKS cannot be fetched");
    else if (!has_waited)
        timer_start(&wait->timer, MAX_WAIT_FOR_KEYS);
}

static void verify(struct auth_check *check)
{
    struct slice token =
        bearer_find(&check->message->request, check->authenticator->config->jwt.cookie);
    struct key_set *keys = keyring_keys(jwt_keyring(check->authenticator));
    uint64_t serial = keys ? keys->serial : 0;
    json_t *claims = NULL;
    enum jws_result result = jws_verify(token, keys, &claims);
    key_set_release(keys);

    if (result == JWS_VALID)
        judge_claims(check, token, claims, serial);
    else if (result == JWS_UNKNOWN_KEY)
        search_for_key(check, serial);
    else
        refuse_signature(check, result);
    json_decref(claims);
}

static bool has_credentials(const struct auth_config *config, const struct request *request)
{
    return bearer_find(request, config->jwt.cookie).length > 0;
}

static void start(struct auth_check *check)
{
    const struct request *request = &check->message->request;
    struct slice token = bearer_find(request, check->authenticator->config->jwt.cookie);
    if (token.length == 0) {
        refuse(check, REJECTED_NO_CREDENTIALS, "Send a bearer token.");
        return;
    }
    uint64_t serial = keyring_serial(jwt_keyring(check->authenticator));
    const struct verified_token *verified = token_cache_find(cache_for(check, serial), token);
    if (verified)
        decide(check, verified);
    else
        verify(check);
}

static void finish(struct auth_check *check)
{
    struct key_wait *wait = check->pending;
    keyring_cancel_wait(jwt_keyring(check->authenticator), &wait->waiter);
    timer_stop(&wait->timer);
    free(wait);
}

const struct auth_kind jwt_auth = {
    .create_state = create_state,
    .free_state = free_state,
    .build = build,
    .activate = activate,
    .deactivate = deactivate,
    .has_credentials = has_credentials,
    .start = start,
    .finish = finish,
};
