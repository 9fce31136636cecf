#include "auth/jwt/keyring.h"

#include <stdlib.h>

#include "base/events.h"
#include "http/retry_after.h"
#include "io/file_watch.h"
#include "io/timer.h"
#include "jose/jwk.h"
#include "jose/key_file.h"
#include "upstream/fetch.h"

#define FETCH_TIMEOUT (10 * SECOND)
#define SEARCH_INTERVAL (5 * SECOND) /* between fetches that unknown keys cause */
#define FIRST_RETRY_DELAY SECOND
#define MAX_RETRY_DELAY (30 * SECOND)
#define MAX_RETRY_AFTER (5 * MINUTE)

struct keyring {
    _Atomic uint64_t serial;

    pthread_mutex_t lock; /* for this group, which only the control thread may read without it */
    struct key_set *keys;
    bool takes_searches; /* it is running, for a JWKS */
    bool has_failed;     /* the last fetch did */
    struct wakeup search;

    /* Workers write these three, so every thread needs the lock. */
    bool is_fetching; /* or about to */
    nanos next_search_at;
    struct list waiters;

    /* The rest belongs to the control thread. */
    unsigned refs;
    const struct auth_config *auth; /* NULL unless it is running */
    struct upstream_context *worker;
    struct timer timer;
    struct fetch *fetch;
    nanos retry_delay;
    struct file_watch *watch;
    struct text fault; /* the last that was logged; empty while all is well */
};

struct keyring *keyring_create(const struct jwt_config *config)
{
    struct keyring *keyring = calloc(1, sizeof *keyring);
    if (!keyring)
        return NULL;
    keyring->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    keyring->keys = key_set_retain(config->key.keys);
    keyring->serial = keyring->keys ? keyring->keys->serial : 0;
    keyring->refs = 1;
    list_init(&keyring->waiters);
    return keyring;
}

struct keyring *keyring_retain(struct keyring *keyring)
{
    keyring->refs++;
    return keyring;
}

void keyring_release(struct keyring *keyring)
{
    if (--keyring->refs > 0)
        return;
    key_set_release(keyring->keys);
    text_free(&keyring->fault);
    pthread_mutex_destroy(&keyring->lock);
    free(keyring);
}

static const char *source_name(const struct keyring *keyring)
{
    return keyring->auth->jwt.jwks.text ? "JWKS" : "key file";
}

static void report_fault(struct keyring *keyring, const struct text *fault)
{
    const char *name = keyring->auth->section.name;
    if (slice_equal(text_slice(fault), text_slice(&keyring->fault)))
        return;
    text_clear(&keyring->fault);
    text_add(&keyring->fault, text_slice(fault));
    log_event(keyring->keys ? LOG_WARNING : LOG_ERROR, ABOUT(EVENT_AUTH, name),
              "auth %s: cannot use the %s: %s; %s", name, source_name(keyring), text_string(fault),
              keyring->keys ? "keeping the last good keys" : "tokens get 503 until there are keys");
}

/* Takes the reference. */
static void set_keys(struct keyring *keyring, struct key_set *keys, const char *source)
{
    struct key_set *old = keyring->keys;
    pthread_mutex_lock(&keyring->lock);
    keyring->keys = keys;
    keyring->serial = keys->serial;
    pthread_mutex_unlock(&keyring->lock);

    const char *name = keyring->auth->section.name;
    if (keys != old || keyring->fault.length > 0)
        log_event(LOG_INFO, ABOUT(EVENT_AUTH, name), "auth %s: read %zu key%s from the %s", name,
                  keys->keys.count, keys->keys.count == 1 ? "" : "s", source);
    text_clear(&keyring->fault);
    key_set_release(old);
}

/* A script that renews public keys may save an error message instead, which must not become a
 * secret. */
static void on_file_change(void *owner, struct slice content, int error)
{
    struct keyring *keyring = owner;
    struct text fault = {0};
    struct key_set *keys = error == 0 ? key_file_read(content, &fault) : NULL;
    if (error != 0)
        text_add_string(&fault, strerror(error));
    if (keys && key_set_has_secret(keys) && !key_set_has_secret(keyring->keys)) {
        text_add_string(&fault,
                        "it had public keys, and now reads as a secret, which takes a reload");
        key_set_release(keys);
        keys = NULL;
    }
    if (keys)
        set_keys(keyring, keys, source_name(keyring));
    else
        report_fault(keyring, &fault);
    text_free(&fault);
}

/* Call this with the lock held. */
static void wake_waiters(struct keyring *keyring)
{
    keyring->is_fetching = false;
    LIST_EACH (node, &keyring->waiters) {
        list_remove(node);
        wakeup_send(&CONTAINER_OF(node, struct keyring_waiter, link)->wakeup);
    }
}

/* An unchanged JWKS gives the same set, so that the workers keep their verified tokens. */
static struct key_set *read_response(struct keyring *keyring, const struct fetch_response *response,
                                     struct text *fault)
{
    unsigned status = response->head.status;
    if (response->error) {
        text_add_string(fault, response->error);
        return NULL;
    }
    if (status != 200) {
        text_printf(fault, "the server answered %u%s", status,
                    status / 100 == 3 ? ", and a redirect is not followed" : "");
        return NULL;
    }
    struct digest digest = digest_of(response->body);
    if (keyring->keys && memcmp(&digest, &keyring->keys->source, sizeof digest) == 0)
        return key_set_retain(keyring->keys);
    return jwks_read_published(response->body, fault);
}

static void on_fetched(void *owner, const struct fetch_response *response)
{
    struct keyring *keyring = owner;
    struct text fault = {0};
    struct key_set *keys = read_response(keyring, response, &fault);
    nanos delay = keyring->auth->jwt.refresh;
    nanos pause = 0;
    if (keys) {
        set_keys(keyring, keys, source_name(keyring));
        keyring->retry_delay = FIRST_RETRY_DELAY;
    } else {
        if (!response->is_draining)
            report_fault(keyring, &fault);
        pause = http_retry_after(&response->head, time(NULL), MAX_RETRY_AFTER);
        delay = MAX(pause, MIN(delay, keyring->retry_delay));
        keyring->retry_delay = MIN(2 * keyring->retry_delay, MAX_RETRY_DELAY);
    }
    text_free(&fault);
    fetch_release(keyring->fetch);
    keyring->fetch = NULL;
    timer_start(&keyring->timer, delay);

    pthread_mutex_lock(&keyring->lock);
    keyring->has_failed = !keys;
    if (pause > 0)
        keyring->next_search_at = MAX(keyring->next_search_at, clock_now() + pause);
    wake_waiters(keyring);
    pthread_mutex_unlock(&keyring->lock);
}

static void set_fetching(struct keyring *keyring)
{
    pthread_mutex_lock(&keyring->lock);
    keyring->is_fetching = keyring->takes_searches = true;
    pthread_mutex_unlock(&keyring->lock);
}

static void start_fetch(struct keyring *keyring)
{
    static const struct http_field accept = {
        SLICE("Accept"), SLICE("application/jwk-set+json, application/json"), .kind = FIELD_OTHER};
    if (keyring->fetch)
        return;
    const struct url_config *url = &keyring->auth->jwt.jwks;
    struct fetch_request request = {url->pool,
                                    url->text,
                                    .fields = &accept,
                                    .field_count = 1,
                                    .max_body = MAX_KEY_SET_SIZE,
                                    .timeout = FETCH_TIMEOUT};
    timer_stop(&keyring->timer);
    set_fetching(keyring);
    keyring->fetch =
        fetch_start(keyring->worker, &request, keyring->timer.loop, on_fetched, keyring);
    if (!keyring->fetch)
        on_fetched(keyring, &(struct fetch_response){.error = "out of memory"});
}

static void on_timer(struct timer *timer)
{
    start_fetch(CONTAINER_OF(timer, struct keyring, timer));
}

static void on_search(struct wakeup *wakeup)
{
    start_fetch(CONTAINER_OF(wakeup, struct keyring, search));
}

static void watch_file(struct keyring *keyring, struct loop *control)
{
    const struct auth_config *auth = keyring->auth;
    keyring->watch = file_watch_start(control, auth->jwt.key.path, MAX_KEY_SET_SIZE,
                                      keyring->keys->source, on_file_change, keyring);
    if (!keyring->watch)
        log_error("auth %s: out of memory; a changed key file will take a reload",
                  auth->section.name);
}

void keyring_run(struct keyring *keyring, const struct auth_config *auth, struct loop *control,
                 struct upstream_context *worker)
{
    if (auth == keyring->auth)
        return;
    if (!keyring->auth) {
        timer_init(&keyring->timer, control, on_timer);
        wakeup_init(&keyring->search, control, on_search);
    }
    keyring->auth = auth;
    keyring->worker = worker;
    keyring->retry_delay = FIRST_RETRY_DELAY;
    if (auth->jwt.jwks.text) {
        /* A fetch that is under way may have the former `ca`. Its waiters wait for the new one. */
        fetch_release(keyring->fetch);
        keyring->fetch = NULL;
        set_fetching(keyring);
        timer_start(&keyring->timer, 0);
    } else if (!keyring->watch) {
        watch_file(keyring, control);
    }
}

void keyring_stop(struct keyring *keyring)
{
    pthread_mutex_lock(&keyring->lock);
    keyring->takes_searches = false;
    wake_waiters(keyring);
    pthread_mutex_unlock(&keyring->lock);
    wakeup_cancel(&keyring->search);
    timer_stop(&keyring->timer);
    fetch_release(keyring->fetch);
    file_watch_stop(keyring->watch);
    keyring->fetch = NULL;
    keyring->watch = NULL;
    keyring->auth = NULL;
}

void keyring_inherit(struct keyring *keyring, struct slice jwks)
{
    struct text fault = {0};
    struct key_set *keys = jwks_read_published(jwks, &fault);
    if (keys)
        set_keys(keyring, keys, "old process");
    text_free(&fault);
}

uint64_t keyring_serial(const struct keyring *keyring)
{
    return atomic_load_explicit(&keyring->serial, memory_order_relaxed);
}

struct key_set *keyring_keys(struct keyring *keyring)
{
    pthread_mutex_lock(&keyring->lock);
    struct key_set *keys = key_set_retain(keyring->keys);
    pthread_mutex_unlock(&keyring->lock);
    return keys;
}

enum key_search keyring_search(struct keyring *keyring, uint64_t serial,
                               struct keyring_waiter *waiter, nanos now)
{
    enum key_search result = KEYS_ARE_COMING;
    pthread_mutex_lock(&keyring->lock);
    if (serial != keyring->serial) {
        wakeup_send(&waiter->wakeup);
    } else if (keyring->is_fetching) {
        list_append(&keyring->waiters, &waiter->link);
    } else if (keyring->takes_searches && now >= keyring->next_search_at) {
        keyring->is_fetching = true;
        keyring->next_search_at = now + SEARCH_INTERVAL;
        list_append(&keyring->waiters, &waiter->link);
        wakeup_send(&keyring->search);
    } else {
        result = keyring->has_failed || !keyring->keys ? KEYS_ARE_UNAVAILABLE : KEYS_ARE_CURRENT;
    }
    pthread_mutex_unlock(&keyring->lock);
    return result;
}

void keyring_cancel_wait(struct keyring *keyring, struct keyring_waiter *waiter)
{
    pthread_mutex_lock(&keyring->lock);
    list_remove(&waiter->link);
    pthread_mutex_unlock(&keyring->lock);
    wakeup_cancel(&waiter->wakeup);
}
