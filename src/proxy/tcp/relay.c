#include "proxy/tcp/relay.h"

#include <stdlib.h>

#include "base/hash.h"
#include "io/pump.h"
#include "io/socket.h"
#include "io/tls/client_hello.h"
#include "observe/end_reason.h"
#include "proxy/tcp/refusal.h"
#include "route/value.h"
#include "upstream/dial.h"
#include "upstream/orphan.h"
#include "upstream/pool/stall.h"

/* After one peer has gone, how long the other may go without reading the bytes left for it. */
#define LINGER_TIMEOUT (30 * SECOND)
#define LINGER_POLL_INTERVAL (20 * MILLISECOND)
#define KEEPALIVE_DELAY SECOND

/* A client may connect again before its last connection has been seen to close. So even a pool that
 * allows no waiting gives a client this long to get a slot. */
#define SLOT_GRACE_PERIOD (200 * MILLISECOND)

#define KEY_ARENA_BLOCK_SIZE 512
#define TRIES_ARENA_SIZE 512

/* What a relay needs only until its backend is connected. */
struct relay_setup {
    struct dial dial;
    struct request request;
    struct arena arena; /* for keys that are templates */
    struct server_name server_name;
    struct generation_ref *generation;
    const struct pool *pool;
    struct admission admission;
};

/* The tries that failed before a backend was connected. */
struct failed_tries {
    try_list tries;
    struct arena arena;
};

/* A connected relay keeps a lease and its idle timeout, but no generation, because a connection may
 * last for weeks. */
struct relay {
    struct session session;
    struct conn client;
    struct conn backend;
    struct pump to_backend;
    struct pump to_client;
    enum party first_to_end : 8; /* BY_PROXY until either peer has ended */
    uint8_t tries;
    bool has_client_ended : 1; /* only followed until the backend has answered */
    bool owes_outcome : 1;     /* the lease is waiting for that answer */
    bool is_logged : 1;
    struct relay_setup *setup;
    struct lease lease;
    struct permit *permit;
    struct route_state *route;
    char *route_name;            /* only for its record; NULL if there is none */
    char *server_name;           /* only if the access log's template names it */
    struct failed_tries *failed; /* NULL if there were none */
    nanos idle_timeout;
    nanos started_at;
    nanos picked_at; /* when the backend was picked */
    nanos connect_time;
    nanos lingering_since; /* 0 until a peer closes uncleanly */
    uint64_t bytes_in;
    uint64_t bytes_out;
    struct timer timer;
};

static void describe_setup(const struct relay_setup *setup, struct log_entry *entry,
                           struct arena *arena)
{
    struct dial_names names = dial_names(&setup->dial);
    entry->numbers.tries = setup->dial.tries;
    entry->pool = names.pool;
    entry->backend = names.backend;
    dial_copy_tries(&setup->dial, &entry->tries, arena);
    if (names.pool.length > 0)
        log_entry_set_priority(entry, setup->request.priority);
    if (setup->admission.refused_by)
        entry->limit = slice_of(setup->admission.refused_by->config->section.name);
}

static void describe_backend(const struct relay *relay, struct log_entry *entry,
                             struct arena *arena)
{
    const struct backend_state *backend = relay->lease.endpoint->backend;
    entry->pool = slice_of(backend->pool->record.name);
    entry->backend = slice_of(backend->record.name);
    log_entry_set_priority(entry, relay->lease.priority);

    if (relay->failed)
        try_list_add_all(&entry->tries, relay->failed->tries, arena);
    nanos connected_at = relay->started_at + relay->connect_time;
    struct try_record last = {entry->pool,
                              entry->backend,
                              .progress = TRY_CONNECTED,
                              .started_at = relay->picked_at,
                              .connected_at = connected_at,
                              .ended_at = connected_at};
    last.address = endpoint_address_text(relay->lease.endpoint);
    try_list_add(&entry->tries, &last, arena);
}

static void record_relay(struct relay *relay, enum end_reason why)
{
    struct worker_context *worker = relay->session.worker;
    bool is_logged = relay->is_logged && worker_logs_next(worker);
    if (!is_logged && !worker_has_tails(worker))
        return;
    struct log_entry entry = session_entry(&relay->session, relay->started_at, why);
    if (relay->route_name)
        entry.route = slice_of(relay->route_name);
    struct log_sources sources = {.tls = relay->client.tls,
                                  .server_name =
                                      slice_of(relay->server_name ? relay->server_name : "")};
    entry.sources = &sources;
    entry.numbers.tries = relay->tries;
    entry.numbers.until_connected = relay->connect_time;
    entry.numbers.bytes_in = relay->bytes_in;
    entry.numbers.bytes_out = entry.numbers.body_bytes_out = relay->bytes_out;
    if (why == CLOSED_FINISHED)
        entry.ended_by = slice_of(party_names[relay->first_to_end]);

    alignas(max_align_t) char storage[TRIES_ARENA_SIZE];
    struct arena arena = arena_over(storage, sizeof storage);
    if (relay->setup)
        describe_setup(relay->setup, &entry, &arena);
    else if (relay->lease.endpoint)
        describe_backend(relay, &entry, &arena);
    worker_record(worker, &entry, is_logged);
    arena_free(&arena);
}

/* Without memory, the record goes without them. */
static void keep_failed_tries(struct relay *relay, try_list tries)
{
    relay->failed = calloc(1, sizeof *relay->failed);
    if (!relay->failed)
        return;
    relay->failed->arena.block_size = TRIES_ARENA_SIZE;
    try_list_add_all(&relay->failed->tries, tries, &relay->failed->arena);
}

static void free_setup(struct relay *relay)
{
    admission_cancel(&relay->setup->admission);
    relay->permit = relay->setup->admission.permit;
    dial_finish(&relay->setup->dial);
    refcount_release(&relay->setup->generation->refs);
    arena_free(&relay->setup->arena);
    free(relay->setup);
    relay->setup = NULL;
}

/* In some protocols the backend never sends anything. */
static bool has_answers(const struct pool_state *pool)
{
    return LOAD_RELAXED(pool->answers) > 0;
}

/* A relay cannot tell requests apart, so all from one address count as the same request. A client
 * that keeps giving up on something slow then cannot get a backend ejected by itself. */
static struct request_signature signature_of(const struct relay *relay)
{
    struct request request = {.client = relay->session.peers.client};
    uint64_t hash =
        hash_seeded(request_client_text(&request), (uintptr_t)relay->lease.endpoint->backend->pool);
    return (struct request_signature){.url = hash | 1, .pattern = ~hash | 1};
}

/* Overload control takes what a client sends first for a request, and the backend's first bytes for
 * the answer. A client that has sent something, and leaves before that answer, has given up. */
static void record_abandonment(struct relay *relay)
{
    struct lease *lease = &relay->lease;
    nanos now = worker_now(relay->session.worker);
    if (relay->bytes_in == 0 || lease->is_answered || now - lease->sent_at < MIN_PATIENCE ||
        !has_answers(lease->endpoint->backend->pool))
        return;
    lease_count(lease, relay->session.worker->index, BACKEND_ABANDONED, 1);
    if (!lease_abandon(lease, now))
        return;
    struct request_signature signature = signature_of(relay);
    lease_report_request(lease, &signature, OUTCOME_TIMED_OUT, now - lease->sent_at,
                         ABANDONED_REASON, now);
}

/* A client's half-close is relayed, and the lease lasts until the backend closes. A reset leaves
 * nothing to watch, although most servers still finish the request. */
static void keep_abandoned_lease(struct relay *relay)
{
    struct lease *lease = &relay->lease;
    if (lease->is_followed && lease->is_abandoned && !lease->is_answered)
        orphan_adopt_lease(&relay->session.worker->upstream, lease);
}

static void await_answer(struct relay *relay, size_t sent, size_t received)
{
    struct lease *lease = &relay->lease;
    nanos now = worker_now(relay->session.worker);
    if (received > 0) {
        lease_record_answer(lease, now);
        if (relay->owes_outcome)
            lease_report(lease, OUTCOME_SERVED, relay->connect_time, NULL, now);
        return;
    }
    if (relay->backend.peer_ended || relay->backend.broken)
        lease_record_failure(lease);
    else if (sent > 0)
        lease->sent_at = now;
    if (!relay->has_client_ended && (relay->client.peer_ended || relay->client.broken)) {
        relay->has_client_ended = true;
        record_abandonment(relay);
    }
}

/* The names are copied, since they may go with the generation that the setup holds. */
static struct failure describe_end(const struct relay *relay, enum end_reason why,
                                   struct arena *arena)
{
    struct failure failure = {.reason = why};
    if (!relay->setup || !end_reason_is_failure(why))
        return failure;
    struct dial_names names = dial_names(&relay->setup->dial);
    failure.pool = ARENA_JOIN(arena, names.pool);
    failure.backend = ARENA_JOIN(arena, names.backend);
    const struct limit *limit = relay->setup->admission.refused_by;
    if (limit)
        failure.limit = ARENA_JOIN(arena, slice_of(limit->config->section.name));
    return failure;
}

/* Frees the relay. Any end but an orderly one resets both sides, so that an interrupted transfer
 * never looks complete. */
static void finish(struct relay *relay, enum end_reason why)
{
    struct worker_context *worker = relay->session.worker;
    void (*close_conn)(struct conn *) = why == CLOSED_FINISHED ? conn_close : conn_reset;
    timer_stop(&relay->timer);
    if (relay->lease.endpoint && tls_failure(relay->backend.tls))
        log_backend_tls_failure(&relay->lease, worker->index, tls_failure(relay->backend.tls));
    close_conn(&relay->backend);
    record_relay(relay, why);
    struct arena arena = {.block_size = KEY_ARENA_BLOCK_SIZE};
    struct failure end = describe_end(relay, why, &arena);
    if (relay->setup)
        free_setup(relay);
    if (why == CLOSED_CLIENT_RESET)
        keep_abandoned_lease(relay);
    lease_release(&relay->lease, worker_now(worker));
    permit_release(&relay->permit);
    session_end_on_route(&relay->session, relay->route, end);
    route_state_release(relay->route);
    arena_free(&arena);
    close_conn(&relay->client);
    free(relay->route_name);
    free(relay->server_name);
    if (relay->failed)
        arena_free(&relay->failed->arena);
    free(relay->failed);
    free(relay);
}

static void count_bytes(struct relay *relay, size_t sent, size_t received)
{
    unsigned worker = relay->session.worker->index;
    relay->bytes_in += sent;
    relay->bytes_out += received;
    session_count(&relay->session, LISTENER_BYTES_IN, sent);
    session_count(&relay->session, LISTENER_BYTES_OUT, received);
    lease_count(&relay->lease, worker, BACKEND_BYTES_OUT, sent);
    lease_count(&relay->lease, worker, BACKEND_BYTES_IN, received);
}

static bool has_closed_uncleanly(const struct conn *conn)
{
    return conn->has_lost_bytes || conn->is_truncated;
}

/* Returns whether anything went to the backend. */
static bool move_bytes(struct relay *relay)
{
    struct conn *client = &relay->client;
    struct conn *backend = &relay->backend;
    size_t sent =
        pump_run(&relay->to_backend, client, backend,
                 pump_is_done(&relay->to_client, client) && !has_closed_uncleanly(client));
    size_t received =
        pump_run(&relay->to_client, backend, client,
                 pump_is_done(&relay->to_backend, backend) && !has_closed_uncleanly(backend));
    /* A write may have just found that the client is gone. The bytes that the client sent before
     * leaving must still reach the backend. */
    if (client->write_failed)
        sent += pump_run(&relay->to_backend, client, backend, false);
    count_bytes(relay, sent, received);
    if (!relay->lease.is_answered)
        await_answer(relay, sent, received);
    if (relay->first_to_end == BY_PROXY)
        relay->first_to_end = relay->to_backend.source_ended  ? BY_CLIENT
                              : relay->to_client.source_ended ? BY_BACKEND
                                                              : BY_PROXY;
    return sent > 0;
}

/* Runs after one peer has closed without reading everything, or without a TLS close_notify. The
 * other peer must be told by a reset, but only after it has received everything that was sent to
 * it. */
static void check_linger(struct timer *timer)
{
    struct relay *relay = CONTAINER_OF(timer, struct relay, timer);
    bool is_client_gone = has_closed_uncleanly(&relay->client);
    struct conn *survivor = is_client_gone ? &relay->backend : &relay->client;
    struct pump *pump = is_client_gone ? &relay->to_backend : &relay->to_client;
    bool is_overdue = worker_now(relay->session.worker) - relay->lingering_since > LINGER_TIMEOUT &&
                      conn_time_stalled(survivor) > LINGER_TIMEOUT;
    if (survivor->write_failed || is_overdue || (pump->source_ended && conn_is_delivered(survivor)))
        finish(relay, is_client_gone ? CLOSED_CLIENT_RESET : CLOSED_BACKEND_RESET);
    else
        timer_start(timer, LINGER_POLL_INTERVAL);
}

static bool is_over(const struct pump *pump, const struct conn *to)
{
    return pump_is_done(pump, to) || to->write_failed;
}

static void finish_if_over(struct relay *relay)
{
    if (relay->client.broken) {
        finish(relay, CLOSED_CLIENT_RESET);
    } else if (relay->backend.broken) {
        finish(relay, CLOSED_BACKEND_RESET);
    } else if (relay->lingering_since != 0) {
        return;
    } else if (has_closed_uncleanly(&relay->client) || has_closed_uncleanly(&relay->backend)) {
        relay->lingering_since = worker_now(relay->session.worker);
        relay->timer.on_expiry = check_linger;
        check_linger(&relay->timer);
    } else if (is_over(&relay->to_backend, &relay->backend) &&
               is_over(&relay->to_client, &relay->client)) {
        finish(relay, CLOSED_FINISHED);
    } else if (relay->idle_timeout != FOREVER) {
        timer_start(&relay->timer, relay->idle_timeout);
    }
}

/* Turns on TCP keepalive for the backend, KEEPALIVE_DELAY after connecting. Many connections end
 * sooner, and skipping the call saves 3% of their cost. The error from a Unix socket is ignored. */
static void start_keepalive(struct timer *timer)
{
    (void)socket_keep_alive(CONTAINER_OF(timer, struct relay, timer)->backend.fd);
}

static void begin_relaying(struct relay *relay)
{
    struct dial *dial = &relay->setup->dial;
    /* The kernel accepts connections for a frozen server, so that does not show it to be back. */
    relay->owes_outcome = endpoint_is_stalled(dial->selection.lease.endpoint);
    if (!relay->owes_outcome)
        dial_report_response(dial, OUTCOME_SERVED);
    relay->connect_time = worker_now(relay->session.worker) - relay->started_at;
    session_note_latency(&relay->session, relay->route, relay->connect_time);
    relay->tries = dial->tries;
    relay->picked_at = dial->try.started_at;
    if (dial->ended_tries.count > 0)
        keep_failed_tries(relay, dial->ended_tries);
    relay->lease = dial_take_lease(dial);
    if (dial->defers_keepalive) {
        relay->timer.on_expiry = start_keepalive;
        timer_start(&relay->timer, KEEPALIVE_DELAY);
    }
    free_setup(relay);
    if (lease_is_revoked(&relay->lease)) {
        finish(relay, CLOSED_BACKEND_DOWN);
        return;
    }
    if (!move_bytes(relay))
        socket_send_ack(relay->backend.fd);
    finish_if_over(relay);
}

/* A client has left if its connection broke, or if it closed without sending anything while it was
 * queued. One that has sent something may still want it delivered. */
static bool has_left(struct relay *relay)
{
    bool is_queued =
        relay->setup->admission.state == ADMISSION_QUEUED || dial_has_queued(&relay->setup->dial);
    char byte;
    return relay->client.broken || (is_queued && relay->client.peer_ended &&
                                    conn_peek(&relay->client, &byte, 1) == CONN_EOF);
}

static void on_backend_ready(struct conn *conn);

static void follow_dial(struct dial *dial)
{
    struct relay *relay = dial->client.self;
    dial_advance(dial);
    while (dial->step == DIAL_GRANTED)
        dial_connect(dial, &relay->backend, on_backend_ready);
    if (dial->step == DIAL_WAITING && (relay->client.peer_ended || relay->client.broken) &&
        has_answers(dial->pool->state))
        dial_report_abandonment(dial);

    if (dial->step == DIAL_CONNECTED)
        begin_relaying(relay);
    else if (dial->step == DIAL_FAILED)
        finish(relay, dial->failure);
    else if (has_left(relay))
        finish(relay, CLOSED_CLIENT_RESET);
}

static void follow_admission(struct admission *admission)
{
    struct relay_setup *setup = CONTAINER_OF(admission, struct relay_setup, admission);
    struct relay *relay = setup->dial.client.self;
    if (admission->state == ADMISSION_REFUSED) {
        finish(relay, REJECTED_LIMIT);
    } else if (admission->state == ADMISSION_ALLOWED) {
        dial_find(&setup->dial, setup->pool);
        follow_dial(&setup->dial);
    } else if (has_left(relay)) {
        finish(relay, CLOSED_CLIENT_RESET);
    }
}

static void advance(struct relay *relay)
{
    if (relay->setup && relay->setup->dial.step == DIAL_UNUSED) {
        follow_admission(&relay->setup->admission);
        return;
    }
    if (relay->setup) {
        follow_dial(&relay->setup->dial);
        return;
    }
    move_bytes(relay);
    finish_if_over(relay);
}

static void on_client_ready(struct conn *conn)
{
    advance(CONTAINER_OF(conn, struct relay, client));
}

static void on_backend_ready(struct conn *conn)
{
    advance(CONTAINER_OF(conn, struct relay, backend));
}

/* A peer that reads slowly may raise no event for a long time without being idle, so this checks
 * when each socket last made progress. */
static void on_idle(struct timer *timer)
{
    struct relay *relay = CONTAINER_OF(timer, struct relay, timer);
    nanos silence = MIN(conn_time_stalled(&relay->client), conn_time_stalled(&relay->backend));
    if (silence < relay->idle_timeout)
        timer_start(timer, relay->idle_timeout - silence);
    else
        finish(relay, CLOSED_IDLE);
}

static void review(struct session *session)
{
    struct relay *relay = (struct relay *)session;
    session_count_for_client(session);
    if (lease_is_revoked(&relay->lease))
        finish(relay, CLOSED_BACKEND_DOWN);
}

static void abort_session(struct session *session)
{
    finish((struct relay *)session, CLOSED_SHUTDOWN);
}

static struct session_info get_info(const struct session *session)
{
    const struct relay *relay = (const struct relay *)session;
    return (struct session_info){
        &relay->client, relay->lease.endpoint, {relay->bytes_in, relay->bytes_out}};
}

static const struct session_kind relay_kind = {
    .review = review, .abort = abort_session, .info = get_info};

static struct request request_for(const struct accepted_conn *accepted, const char *server_name)
{
    struct slice name = slice_of(server_name ? server_name : "");
    return (struct request){
        .client = accepted->peers.client, .server_name = name, .host = name, .path = SLICE("")};
}

static void begin_setup(struct relay *relay, const struct accepted_conn *accepted,
                        const struct route *route)
{
    struct relay_setup *setup = relay->setup;
    char *name = setup->server_name.string;
    memccpy(name, accepted->server_name ? accepted->server_name : "", '\0',
            sizeof setup->server_name);
    setup->arena = (struct arena){.block_size = KEY_ARENA_BLOCK_SIZE};
    setup->request = request_for(accepted, name);
    setup->request.client_port = accepted->peers.client_port;
    setup->request.arena = &setup->arena;
    setup->request.priority = route_priority(accepted->bind->frontend->config, route->config);
    setup->pool = route->pool;
    setup->generation = accepted->generation;
    refcount_retain(&setup->generation->refs);
    dial_init(&setup->dial, &relay->session.worker->upstream, &setup->request, follow_dial);
    dial_set_client(&setup->dial, session_as_client(&relay->session));
    setup->dial.selection.grace_period = SLOT_GRACE_PERIOD;
    /* Deferring keepalive needs the timer, which is free only if there is no idle timeout. */
    setup->dial.defers_keepalive = relay->idle_timeout == FOREVER;
    admission_init(&setup->admission, &relay->session.worker->admission, &setup->request,
                   follow_admission);
    admission_add(&setup->admission, &route->limits);
    admission_begin(&setup->admission);
}

void relay_start(struct worker_context *worker, const struct accepted_conn *accepted)
{
    const struct listener_config *config = accepted->bind->frontend->config;
    struct request request = request_for(accepted, accepted->server_name);
    const struct route *route = frontend_route(accepted->bind->frontend, &request);
    enum end_reason refusal = relay_refusal(route, &request.client);
    if (refusal != NOT_ENDED) {
        accepted_conn_refuse_on_route(worker, accepted, route, refusal);
        return;
    }
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay || !(relay->setup = malloc(sizeof *relay->setup))) {
        free(relay);
        accepted_conn_refuse_on_route(worker, accepted, route, REJECTED_RESOURCES);
        return;
    }
    session_begin(&relay->session, &relay_kind, worker, accepted);
    relay->route = route_state_hold(route->state);
    session_count_for_route(&relay->session, relay->route, LISTENER_ACCEPTED);
    relay->is_logged = route_is_logged(config, route->config);
    if (route->config->section.name)
        relay->route_name = strdup(route->config->section.name);
    if (accepted->server_name && (worker->logged_values & VALUE_SET(VALUE_SNI)))
        relay->server_name = strdup(accepted->server_name);
    relay->idle_timeout = config->timeouts.idle;
    relay->started_at = worker_now(worker);
    relay->connect_time = NOT_REACHED;
    timer_init(&relay->timer, worker_loop(worker), on_idle);
    begin_setup(relay, accepted, route);
    if (relay->setup->admission.state == ADMISSION_REFUSED) {
        finish(relay, REJECTED_LIMIT);
        tls_free(accepted->tls);
        socket_reset(accepted->fd);
    } else if (accepted_conn_open(accepted, worker, &relay->client, on_client_ready)) {
        follow_admission(&relay->setup->admission);
    } else {
        finish(relay, REJECTED_RESOURCES);
    }
}
