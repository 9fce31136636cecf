#include "acme/client.h"

#include <errno.h>
#include <stdlib.h>

#include "acme/attempt.h"
#include "acme/challenges.h"
#include "acme/folder.h"
#include "acme/site_state.h"
#include "base/events.h"
#include "base/random.h"
#include "base/units.h"
#include "io/timer.h"
#include "io/tls/acme_certificates.h"
#include "io/wakeup.h"

#define REQUEST_TIMEOUT (30 * SECOND)
#define LOCK_POLL_INTERVAL (250 * MILLISECOND)
#define LOCK_WAIT_TO_REPORT (10 * MINUTE)
#define LOCK_ERROR \
    "another process has held the lock in acme.dir for a long time; check that it is not stopped"

/* The longest sleep. The wall clock may be set meanwhile, or another process may renew. */
#define CHECK_INTERVAL MINUTE

struct acme_client {
    struct loop loop;
    struct upstream_context *worker;

    /* Shared with the control thread. */
    struct wakeup on_change;
    _Atomic(struct acme_sites *) next_sites; /* NULL if they have not changed */
    atomic_bool is_paused;
    atomic_bool is_busy;

    struct acme_sites *sites;
    struct list states;   /* the one that tried longest ago is first */
    struct timer timer;   /* for the next check, or the next request of a try */
    nanos locked_out_at;  /* on the boot clock; 0 unless a site waits for the lock */
    bool has_waited_long; /* for the lock */

    /* The try that is under way. */
    struct site_state *current; /* NULL if there is none */
    int lock_fd;                /* -1 without the lock */
    struct acme_attempt attempt;
    struct fetch *fetch;
};

static struct acme_sites no_sites;

static void free_sites(struct acme_sites *sites)
{
    if (sites != &no_sites)
        acme_sites_free(sites);
}

/* The end of a try. */

static void end_try(struct acme_client *client)
{
    struct site_state *state = client->current;
    fetch_release(client->fetch);
    acme_attempt_finish(&client->attempt);
    if (client->lock_fd >= 0)
        acme_folder_unlock(client->lock_fd);
    client->fetch = NULL;
    client->current = NULL;
    client->lock_fd = -1;
    client->is_busy = false;
    list_remove(&state->link);
    list_append(&client->states, &state->link);
    timer_start(&client->timer, 0);
}

/* If the progress cannot be stored, this process still keeps to it. */
static void save_if_possible(struct acme_client *client)
{
    struct text ignored = {0};
    client->current->is_unsaved = true;
    if (client->lock_fd >= 0 && !client->current->is_unreadable)
        site_state_save(client->current, &ignored);
    text_free(&ignored);
}

/* The progress must hold the error. */
static void fail_try(struct acme_client *client, enum acme_failure failure, nanos retry_after)
{
    struct site_state *state = client->current;
    acme_note_failure(&state->progress, state->site, &state->lifetime, failure, retry_after,
                      clock_wall(), random_seed());
    save_if_possible(client);
    site_state_report(state);
    struct site_label label = site_label_of(state->site);
    log_event(LOG_WARNING, ABOUT(EVENT_CERTIFICATE, label.string),
              "acme: cannot %s the certificate for %s: %s; trying again in %s",
              state->lifetime.until ? "renew" : "get", label.string, state->progress.error,
              duration_format(whole_seconds(site_state_due_in(state)) * SECOND).string);
    end_try(client);
}

/* For a fault of this machine. Frees the error. */
static void fail_locally(struct acme_client *client, struct text *error)
{
    struct site_state *state = client->current;
    acme_progress_set_error(&state->progress,
                            error->length > 0 ? text_slice(error) : slice_of("out of memory"));
    text_free(error);
    state->progress.settings = state->site->settings;
    fail_try(client, ACME_OUTAGE, client->attempt.retry_after);
}

static void set_try_aside(struct acme_client *client)
{
    struct acme_progress *progress = &client->current->progress;
    nanos now = clock_wall();
    progress->wait = 0;
    acme_note_advance(progress, acme_backoff_left(progress, client->current->site, now), now);
    save_if_possible(client);
    end_try(client);
}

static void take_certificate(struct acme_client *client)
{
    struct site_state *state = client->current;
    struct text error = {0};
    bool is_renewal = state->lifetime.until != 0;
    if (!site_state_take(state, &client->attempt.issued, &error)) {
        fail_locally(client, &error);
        return;
    }
    site_state_report(state);
    struct site_label label = site_label_of(state->site);
    log_event(LOG_INFO, ABOUT(EVENT_CERTIFICATE, label.string),
              "acme: %s the certificate for %s, valid until %s", is_renewal ? "renewed" : "got",
              label.string, timestamp_of(state->lifetime.until).string);
    end_try(client);
}

/* The requests of a try. */

static void continue_try(struct acme_client *client)
{
    const struct acme_attempt *attempt = &client->attempt;
    struct site_state *state = client->current;
    struct text error = {0};
    nanos retry_after = attempt->delay > 0 ? attempt->retry_after : 0;
    if (attempt->has_advanced || retry_after > 0) {
        acme_note_advance(&state->progress, retry_after, clock_wall());
        if (!site_state_save(state, &error)) {
            fail_locally(client, &error);
            return;
        }
    }
    loop_refresh_time(&client->loop);
    timer_start(&client->timer, client->is_paused ? 0 : attempt->delay);
}

static void on_response(void *owner, const struct fetch_response *response)
{
    struct acme_client *client = owner;
    if (response->error && client->is_paused) { /* the daemon's own drain may be the cause */
        set_try_aside(client);
        return;
    }
    enum acme_verdict verdict = acme_attempt_judge(&client->attempt, response, clock_wall());
    fetch_release(client->fetch);
    client->fetch = NULL;
    if (verdict == ACME_CONTINUE)
        continue_try(client);
    else if (verdict == ACME_ISSUED)
        take_certificate(client);
    else
        fail_try(client, client->attempt.failure, client->attempt.retry_after);
}

static void send_request(struct acme_client *client)
{
    static const struct http_field content_type = {.name = SLICE("Content-Type"),
                                                   .value = SLICE("application/jose+json")};
    struct acme_request request;
    if (acme_attempt_request(&client->attempt, &request)) {
        struct fetch_request fetch = {
            .pool = client->current->site->pool,
            .url = request.url,
            .method = request.method,
            .fields = &content_type,
            .field_count = request.body.length > 0,
            .body = text_slice(&request.body),
            .max_body = ACME_MAX_RESPONSE_SIZE,
            .timeout = REQUEST_TIMEOUT,
        };
        client->fetch = fetch_start(client->worker, &fetch, &client->loop, on_response, client);
    }
    text_free(&request.body);
    if (!client->fetch)
        fail_locally(client, &(struct text){0});
}

/* The start of a try. */

static bool prepare_attempt(struct acme_client *client, struct text *error)
{
    struct site_state *state = client->current;
    const struct acme_site *site = state->site;
    client->attempt = (struct acme_attempt){
        .site = site,
        .progress = &state->progress,
        .account_key = acme_folder_account_key(site, error),
        .challenge_type = acme_choose_challenge(&state->progress, site, state->last_success),
    };
    state->tried_settings = site->settings;
    acme_note_start(&state->progress, site, clock_wall());
    return client->attempt.account_key && site_state_save(state, error);
}

static void wait_for_lock(struct acme_client *client, const struct acme_site *site)
{
    if (client->locked_out_at == 0) {
        client->locked_out_at = clock_boot();
        log_info("acme: waiting for another process, which is ordering in %s", site->dir);
    }
    if (!client->has_waited_long && clock_boot() - client->locked_out_at > LOCK_WAIT_TO_REPORT) {
        client->has_waited_long = true;
        struct site_label label = site_label_of(site);
        log_event(LOG_WARNING, ABOUT(EVENT_CERTIFICATE, label.string),
                  "acme: cannot order a certificate for %s: " LOCK_ERROR, label.string);
    }
    client->is_busy = false;
    timer_start(&client->timer, LOCK_POLL_INTERVAL);
}

static void end_wait_for_lock(struct acme_client *client)
{
    client->locked_out_at = 0;
    client->has_waited_long = false;
}

static void begin_try(struct acme_client *client, struct site_state *state)
{
    struct text error = {0};
    enum acme_lock_result lock = acme_folder_lock(state->site->dir, &client->lock_fd, &error);
    if (lock == ACME_LOCK_BUSY) {
        wait_for_lock(client, state->site);
        return;
    }
    end_wait_for_lock(client);
    client->current = state;
    /* The last holder of the lock may have done the work. */
    bool is_loaded = lock == ACME_LOCKED && site_state_load(state, &error);
    if (is_loaded && site_state_due_in(state) > 0) {
        end_try(client);
        return;
    }
    if (!is_loaded || !prepare_attempt(client, &error)) {
        fail_locally(client, &error);
        return;
    }
    struct site_label label = site_label_of(state->site);
    if (state->damage)
        log_warning("acme: the stored certificate for %s %s, and will be replaced", label.string,
                    state->damage);
    log_info("acme: %s a certificate for %s from %s",
             state->progress.order.url[0] ? "going on with the order of" : "ordering", label.string,
             state->site->directory);
    send_request(client);
}

static void check_sites(struct acme_client *client)
{
    struct site_state *due = NULL;
    struct text ignored = {0}; /* a site that cannot be read is due, and its try says why */
    nanos sleep = list_is_empty(&client->states) ? FOREVER : CHECK_INTERVAL;
    LIST_EACH (node, &client->states) {
        struct site_state *state = CONTAINER_OF(node, struct site_state, link);
        site_state_load(state, &ignored);
        nanos due_in = site_state_due_in(state);
        if (due_in == 0 && client->has_waited_long)
            acme_certificate_report(state->site->id, LOCK_ERROR, clock_wall() / SECOND);
        else
            site_state_report(state);
        due = !due && due_in == 0 ? state : due;
        sleep = MIN(sleep, due_in);
    }
    text_free(&ignored);
    if (!due)
        end_wait_for_lock(client);
    /* In this order, whoever pauses the client either sees it busy or keeps it from starting. */
    client->is_busy = due != NULL;
    if (client->is_paused) {
        client->is_busy = false;
    } else if (due) {
        begin_try(client, due);
    } else {
        loop_refresh_time(&client->loop);
        timer_start(&client->timer, sleep);
    }
}

static void on_timer(struct timer *timer)
{
    struct acme_client *client = CONTAINER_OF(timer, struct acme_client, timer);
    if (!client->current)
        check_sites(client);
    else if (client->is_paused)
        set_try_aside(client);
    else
        send_request(client);
}

/* Changes from the control thread. */

/* Points each state at its site among `next`, and frees the states that have none. */
static void carry_states_over(struct acme_client *client, const struct acme_sites *next)
{
    struct site_state *current = client->current;
    const struct acme_site *own = current ? acme_sites_find(next, current->site->id) : NULL;
    if (current && !acme_sites_share_files(current->site, own))
        set_try_aside(client);
    else if (current)
        client->attempt.site = own;
    LIST_EACH (node, &client->states) {
        struct site_state *state = CONTAINER_OF(node, struct site_state, link);
        const struct acme_site *site = acme_sites_find(next, state->site->id);
        if (acme_sites_share_files(state->site, site)) {
            state->site = site;
            site_state_forget_fault(state);
            continue;
        }
        acme_challenge_answer(state->site->id, NULL);
        list_remove(node);
        free(state);
    }
}

static bool has_state(const struct acme_client *client, const struct acme_site *site)
{
    LIST_EACH (node, &client->states) {
        if (CONTAINER_OF(node, struct site_state, link)->site == site)
            return true;
    }
    return false;
}

static void switch_sites(struct acme_client *client, struct acme_sites *next)
{
    carry_states_over(client, next);
    free_sites(client->sites);
    client->sites = next;
    ARRAY_EACH (site, *next) {
        if (has_state(client, site))
            continue;
        struct site_state *state = calloc(1, sizeof *state);
        if (!state) {
            acme_certificate_report(site->id, "out of memory; reload to try again", 0);
            continue;
        }
        state->site = site;
        list_append(&client->states, &state->link);
    }
}

static void on_change(struct wakeup *wakeup)
{
    struct acme_client *client = CONTAINER_OF(wakeup, struct acme_client, on_change);
    struct acme_sites *next = atomic_exchange(&client->next_sites, NULL);
    if (next)
        switch_sites(client, next);
    if (!client->current)
        timer_start(&client->timer, 0);
    else if (client->is_paused && !(client->fetch && acme_attempt_is_ordering(&client->attempt)))
        set_try_aside(client);
}

struct acme_client *acme_client_start(struct upstream_context *worker)
{
    struct acme_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    client->worker = worker;
    client->is_paused = true;
    client->lock_fd = -1;
    list_init(&client->states);
    wakeup_init(&client->on_change, &client->loop, on_change);
    timer_init(&client->timer, &client->loop, on_timer);
    if (loop_init(&client->loop) && loop_start_thread(&client->loop, "acme"))
        return client;
    int error = errno;
    loop_finish(&client->loop);
    free(client);
    errno = error;
    return NULL;
}

void acme_client_set_sites(struct acme_client *client, struct acme_sites *sites)
{
    free_sites(atomic_exchange(&client->next_sites, sites ? sites : &no_sites));
    wakeup_send(&client->on_change);
}

void acme_client_set_paused(struct acme_client *client, bool is_paused)
{
    client->is_paused = is_paused;
    wakeup_send(&client->on_change);
}

bool acme_client_is_idle(const struct acme_client *client)
{
    return !client->is_busy;
}

static void drop_sites(void *argument)
{
    struct acme_client *client = argument;
    wakeup_cancel(&client->on_change);
    free_sites(atomic_exchange(&client->next_sites, NULL));
    switch_sites(client, &no_sites);
    timer_stop(&client->timer);
}

void acme_client_stop(struct acme_client *client)
{
    if (!client)
        return;
    client->is_paused = true;
    loop_call(&client->loop, drop_sites, client);
    loop_stop_thread(&client->loop);
    loop_finish(&client->loop);
    free(client);
}
