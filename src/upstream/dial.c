#include "upstream/dial.h"

#include <errno.h>

#include "base/log.h"
#include "io/connect.h"
#include "io/socket.h"
#include "upstream/h1_upstream.h"
#include "upstream/orphan.h"

static void set_failed(struct dial *dial, enum end_reason reason)
{
    timer_stop(&dial->timer);
    dial->step = DIAL_FAILED;
    dial->failure = reason;
}

static bool take_spare(const struct dial *dial)
{
    return dial->client.kind->take_spare(dial->client.self);
}

static void return_spare(const struct dial *dial)
{
    dial->client.kind->return_spare(dial->client.self);
}

/* Each client is accepted with one spare descriptor for a backend. Its further streams, and
 * requests with no client, must reserve theirs from the daemon's cap. A request that will share an
 * HTTP/2 connection with other clients needs none of its own. */
static bool reserve_descriptor(struct dial *dial)
{
    if (dial->reservation != RESERVATION_NONE ||
        (dial_pool(dial)->config->protocol == PROTOCOL_HTTP2 &&
         dial->selection.grant.proxy_version == PROXY_OFF))
        return true;
    if (take_spare(dial))
        dial->reservation = RESERVATION_SESSION;
    else if (conn_cap_reserve_fd(dial->context->descriptors))
        dial->reservation = RESERVATION_GLOBAL;
    return dial->reservation != RESERVATION_NONE;
}

bool dial_reserve_for_h2(struct dial *dial, bool is_open)
{
    struct conn_cap *cap = dial->context->descriptors;
    if (is_open ? conn_cap_reserve_fd_even_if_full(cap) : conn_cap_reserve_fd(cap))
        return true;
    if (!take_spare(dial))
        return false;
    dial->h2_uses_spare_descriptor = true;
    conn_cap_force_reserve_fd(cap);
    return true;
}

void dial_end_h2_reservation(struct dial *dial, bool is_released)
{
    if (dial->h2_uses_spare_descriptor && is_released)
        return_spare(dial);
    dial->h2_uses_spare_descriptor = false;
}

static void release_descriptor(struct dial *dial)
{
    if (dial->reservation == RESERVATION_SESSION)
        return_spare(dial);
    else if (dial->reservation == RESERVATION_GLOBAL)
        conn_cap_release_fd(dial->context->descriptors);
    dial->reservation = RESERVATION_NONE;
}

bool dial_set_client(struct dial *dial, struct upstream_client client)
{
    bool had_spare = dial->reservation == RESERVATION_SESSION;
    if (had_spare) {
        conn_cap_force_reserve_fd(dial->context->descriptors);
        dial->reservation = RESERVATION_GLOBAL;
    }
    dial_end_h2_reservation(dial, false);
    dial->client = client;
    dial->is_abandoned = false;
    return had_spare;
}

static void accept_lease(struct dial *dial)
{
    if (reserve_descriptor(dial)) {
        dial->step = DIAL_GRANTED;
    } else {
        dial->try.failure = REJECTED_RESOURCES;
        dial_end_try(dial, dial->selection.lease.endpoint);
        lease_release(&dial->selection.lease, dial_now(dial));
        set_failed(dial, REJECTED_RESOURCES);
    }
}

static void accept_grant(struct dial *dial)
{
    accept_lease(dial);
    if (dial->step != DIAL_GRANTED)
        return;
    timer_stop(&dial->timer);
    dial->try = (struct try_record){.started_at = dial_now(dial)};
    dial_count(dial, BACKEND_PICKS);
    if (dial->tries++ > 0)
        dial->client.kind->count_retry(dial->client.self);
}

static void follow_selection(struct dial *dial, enum selection_result result)
{
    switch (result) {
    case SELECTION_GRANTED:
        accept_grant(dial);
        break;
    case SELECTION_WAITS_FOR_CAPACITY:
    case SELECTION_WAITS_FOR_LIMIT:
    case SELECTION_WAITS_FOR_CHECK:
        dial->step = DIAL_WAITING;
        timer_start(&dial->timer, queue_poll_delay(&dial->selection, dial_now(dial)));
        break;
    case SELECTION_UNDECIDED:
    case SELECTION_NO_BACKEND:
        set_failed(dial, dial->failure);
        break;
    case SELECTION_QUEUE_FULL:
        set_failed(dial, REJECTED_QUEUE_FULL);
        break;
    case SELECTION_QUEUE_TIMEOUT:
        set_failed(dial, REJECTED_QUEUE_TIMEOUT);
        break;
    case SELECTION_SHED:
        set_failed(dial, REJECTED_OVERLOAD);
        break;
    case SELECTION_OUT_OF_RANGE:
        set_failed(dial, REJECTED_OUT_OF_RANGE);
        break;
    }
}

static void find_backend(struct dial *dial)
{
    follow_selection(dial, selection_submit(&dial->selection, dial->pool, dial_now(dial)));
}

void dial_find(struct dial *dial, const struct pool *pool)
{
    dial->pool = pool;
    dial->selection.tries = 0;
    dial->selection.priority = dial->selection.request->priority;
    find_backend(dial);
}

static void release_last_endpoint(struct dial *dial)
{
    if (dial->last_endpoint)
        record_release(&dial->last_endpoint->record);
    dial->last_endpoint = NULL;
}

static void remember_endpoint(struct dial *dial)
{
    if (!dial->selection.lease.endpoint)
        return;
    dial_end_try(dial, dial->selection.lease.endpoint);
    release_last_endpoint(dial);
    dial->last_endpoint = dial->selection.lease.endpoint;
    record_hold(&dial->last_endpoint->record);
}

void dial_pin(struct dial *dial, const struct pool *pool, const struct backend *backend)
{
    dial->pool = pool;
    selection_pin(&dial->selection, pool, backend);
    dial->selection.lease.sent_at = dial_now(dial);
    accept_grant(dial);
}

bool dial_find_other(struct dial *dial, const struct dial *other)
{
    dial->pool = other->pool;
    dial->selection.priority = other->selection.priority;
    if (selection_submit_beside(&dial->selection, &other->selection, dial_pool(other),
                                dial_now(dial)))
        accept_grant(dial);
    return dial->step == DIAL_GRANTED;
}

void dial_take_over(struct dial *dial, struct dial *other)
{
    dial_finish(dial);
    dial_end_h2_reservation(dial, true);
    dial->step = other->step;
    dial->conn = other->conn;
    timer_start(&dial->timer, timer_remaining(&other->timer));
    dial->tries += other->tries;
    dial->try = other->try;
    dial->reservation = other->reservation;
    dial->h2_uses_spare_descriptor = other->h2_uses_spare_descriptor;
    dial->selection.grant = other->selection.grant;
    dial->selection.lease = dial_take_lease(other);
    other->reservation = RESERVATION_NONE;
    other->h2_uses_spare_descriptor = false;

    struct selection *selection = &dial->selection;
    if (selection->tries <= MAX_RETRIES)
        selection_record_try(selection, selection->lease.endpoint->backend);
}

void dial_reconnect(struct dial *dial)
{
    struct selection *selection = &dial->selection;
    const struct pool *pool = dial_pool(dial);
    if (pool_find_backend(pool, selection->lease.endpoint)) {
        selection->grant.proxy_version = pool->config->send_proxy_protocol;
        accept_lease(dial);
        return;
    }
    remember_endpoint(dial);
    lease_release(&selection->lease, dial_now(dial));
    selection->tries--;
    find_backend(dial);
}

bool dial_has_retries(const struct dial *dial)
{
    const struct pool *pool = dial->pool;
    if (dial->selection.tries > pool->config->retries)
        return false;
    ARRAY_EACH (backend, pool->backends) {
        if (!selection_has_tried(&dial->selection, backend))
            return true;
    }
    return pool->fallback != NULL;
}

void dial_retry(struct dial *dial, enum end_reason reason)
{
    dial->try.failure = reason;
    remember_endpoint(dial);
    lease_release(&dial->selection.lease, dial_now(dial));
    set_failed(dial, reason);
    if (dial->selection.tries <= dial->pool->config->retries)
        find_backend(dial);
}

bool dial_switch(struct dial *dial)
{
    struct selection *selection = &dial->selection;
    struct lease old = selection->lease;
    struct grant old_grant = selection->grant;
    selection->lease = (struct lease){0};
    enum selection_result result = selection_submit(selection, dial->pool, dial_now(dial));
    if (result == SELECTION_GRANTED) {
        dial_end_try(dial, old.endpoint);
        lease_release(&old, dial_now(dial));
        accept_grant(dial);
        return true;
    }
    if (selection_must_wait(result))
        selection_cancel(selection, dial_now(dial));
    /* Another thread may have granted a backend before the wait was cancelled. */
    selection->lease = old;
    selection->grant = old_grant;
    return false;
}

static void handle_shortage(const struct dial *dial, int error)
{
    const struct backend_state *state = dial->selection.lease.endpoint->backend;
    if (is_descriptor_or_memory_shortage(error))
        wakeup_group_send(dial->context->on_shortage);
    else
        log_error("backend %s/%s: no local port is free; widen net.ipv4.ip_local_port_range, or "
                  "give the backend more addresses",
                  state->pool->record.name, state->record.name);
}

void dial_fail(struct dial *dial, int error, const char *tls_failure)
{
    if (is_local_shortage(error)) {
        handle_shortage(dial, error);
        dial_note_error(dial, socket_error_text(error));
        dial_retry(dial, REJECTED_RESOURCES);
        return;
    }
    if (tls_failure)
        dial_report_tls_failure(dial, tls_failure);
    else
        dial_report_connect_error(dial, error);
    dial_retry(dial, error == ETIMEDOUT ? REJECTED_CONNECT_TIMEOUT : REJECTED_CONNECT_FAILED);
}

static void fail_to_connect(struct dial *dial, int error)
{
    const char *failure = tls_failure(dial->conn->tls);
    conn_close(dial->conn);
    dial_fail(dial, error, failure);
}

struct reuse_key dial_reuse_key(const struct dial *dial)
{
    const struct tls_client *tls = dial_pool(dial)->config->tls.client;
    const struct selection *selection = &dial->selection;
    return (struct reuse_key){selection->lease.endpoint, tls ? tls->id : 0,
                              selection->grant.proxy_version, selection->lease.revocations};
}

static bool add_tls(const struct dial *dial, struct conn *conn, bool wants_http2)
{
    const struct pool *pool = dial_pool(dial);
    struct endpoint *endpoint = dial->selection.lease.endpoint;
    struct tls_target target = {.client = pool->config->tls.client,
                                .wants_http2 = wants_http2,
                                .session_cache =
                                    &endpoint->idle_pools[dial->context->worker].tls_sessions};
    if (!target.client)
        return true;
    const struct backend *backend =
        target.client->server_name ? NULL : pool_find_backend(pool, endpoint);
    tls_attach(conn, backend_tls_connect(backend ? backend->config : NULL, endpoint, target));
    return conn->tls != NULL;
}

int dial_open(struct dial *dial, struct conn *conn, void (*on_ready)(struct conn *),
              bool wants_http2)
{
    struct upstream_context *context = dial->context;
    const struct address *address = &dial->selection.lease.endpoint->address;
    enum connect_options options =
        CONNECT_DELAY_ACK | (dial->defers_keepalive ? 0 : CONNECT_KEEP_ALIVE);
    int fd = socket_connect(address, options);
    if (fd < 0 && is_descriptor_or_memory_shortage(errno)) {
        h1_upstreams_close_idle(context);
        orphans_free_descriptors(context);
        fd = socket_connect(address, options);
    }
    upstream_note_descriptor(context, fd);
    if (fd < 0 || !conn_open(conn, context->conns, fd, on_ready))
        return errno;
    return add_tls(dial, conn, wants_http2) ? 0 : ENOMEM;
}

void dial_connect(struct dial *dial, struct conn *conn, void (*on_ready)(struct conn *))
{
    dial->conn = conn;
    int error = dial_open(dial, conn, on_ready, false);
    if (error != 0) {
        fail_to_connect(dial, error);
        return;
    }
    dial->step = DIAL_CONNECTING;
    timer_start(&dial->timer, dial->selection.grant.connect_timeout);
}

void dial_advance(struct dial *dial)
{
    if (dial->step != DIAL_CONNECTING)
        return;
    enum proxy_version version = dial->selection.grant.proxy_version;
    int error =
        connect_advance(dial->conn, version,
                        version == PROXY_OFF ? NULL : dial->client.kind->peers(dial->client.self));
    if (error == 0) {
        timer_stop(&dial->timer);
        dial->step = DIAL_CONNECTED;
        dial_count(dial, BACKEND_CONNECTIONS);
    } else if (error != EINPROGRESS) {
        fail_to_connect(dial, error);
    }
}

static void on_wake(struct loop_message *message)
{
    struct dial *dial = CONTAINER_OF(message, struct dial, selection.wake);
    follow_selection(dial, selection_resume(&dial->selection, dial->pool, dial_now(dial)));
    dial->on_change(dial);
}

static void on_timer(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, timer);
    if (dial->step == DIAL_WAITING) {
        queue_poll(&dial->selection, dial_now(dial));
        timer_start(timer, queue_poll_delay(&dial->selection, dial_now(dial)));
    } else {
        fail_to_connect(dial, ETIMEDOUT);
        dial->on_change(dial);
    }
}

void dial_init(struct dial *dial, struct upstream_context *context, struct request *request,
               void (*on_change)(struct dial *dial))
{
    memset(dial, 0, offsetof(struct dial, timer));
    dial->failure = REJECTED_NO_BACKEND;
    dial->context = context;
    dial->on_change = on_change;
    timer_init(&dial->timer, context->loop, on_timer);
    selection_init(&dial->selection, context->loop, on_wake, random_next(context->random));
    dial->selection.request = request;
}

struct dial_names dial_names(const struct dial *dial)
{
    const struct endpoint *leased = dial_endpoint(dial);
    const struct endpoint *endpoint = leased ? leased : dial->last_endpoint;
    if (endpoint)
        return (struct dial_names){slice_of(endpoint->backend->pool->record.name),
                                   slice_of(endpoint->backend->record.name)};
    return (struct dial_names){slice_of(dial->pool ? dial->pool->config->section.name : ""),
                               SLICE("")};
}

void dial_finish(struct dial *dial)
{
    if (dial->step == DIAL_WAITING)
        selection_cancel(&dial->selection, dial_now(dial));
    timer_stop(&dial->timer);
    release_last_endpoint(dial);
    lease_release(&dial->selection.lease, dial_now(dial));
    release_descriptor(dial);
}
