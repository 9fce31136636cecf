#include "proxy/dial.h"

#include <errno.h>

#include "io/connect.h"
#include "io/socket.h"
#include "proxy/h1_upstream.h"

static void set_failed(struct dial *dial, enum end_reason reason)
{
    timer_stop(&dial->timer);
    dial->step = DIAL_FAILED;
    dial->failure = reason;
}

/* A client is let in with one descriptor for a backend. Its further streams, and the proxy's own
 * requests, must borrow theirs, unless they will share a trunk with everyone. */
static bool reserve_descriptor(struct dial *dial)
{
    struct session *session = dial->session;
    if (dial->reservation != RESERVATION_NONE ||
        (dial_pool(dial)->config->protocol == PROTOCOL_HTTP2 &&
         dial->selection.proxy_version == PROXY_OFF))
        return true;
    if (session->has_spare_descriptor) {
        session->has_spare_descriptor = false;
        dial->reservation = RESERVATION_SESSION;
    } else if (conn_cap_reserve_fd(session->worker->descriptors)) {
        dial->reservation = RESERVATION_GLOBAL;
    }
    return dial->reservation != RESERVATION_NONE;
}

bool dial_reserve_for_h2(struct dial *dial, bool is_open)
{
    struct session *session = dial->session;
    struct conn_cap *conn_cap = session->worker->descriptors;
    if (is_open ? conn_cap_reserve_fd_even_if_full(conn_cap) : conn_cap_reserve_fd(conn_cap))
        return true;
    if (!session->has_spare_descriptor)
        return false;
    session->has_spare_descriptor = false;
    dial->h2_uses_spare_descriptor = true;
    conn_cap_force_reserve_fd(conn_cap);
    return true;
}

void dial_end_h2_reservation(struct dial *dial, bool is_released)
{
    dial->session->has_spare_descriptor |= dial->h2_uses_spare_descriptor && is_released;
    dial->h2_uses_spare_descriptor = false;
}

static void release_descriptor(struct dial *dial)
{
    if (dial->reservation == RESERVATION_SESSION)
        dial->session->has_spare_descriptor = true;
    else if (dial->reservation == RESERVATION_GLOBAL)
        conn_cap_release_fd(dial->session->worker->descriptors);
    dial->reservation = RESERVATION_NONE;
}

static void accept_grant(struct dial *dial)
{
    if (!reserve_descriptor(dial)) {
        lease_release(&dial->selection.lease, dial_now(dial));
        set_failed(dial, REJECTED_RESOURCES);
        return;
    }
    timer_stop(&dial->timer);
    dial->step = DIAL_GRANTED;
    dial->granted_at = dial_now(dial);
    dial_count(dial, BACKEND_PICKS);
    if (dial->tries++ > 0)
        session_count(dial->session, LISTENER_RETRIES, 1);
}

/* Other threads move the deadline when the reason to wait changes, so look again every second. */
static void keep_waiting(struct dial *dial)
{
    dial->step = DIAL_WAITING;
    timer_start(&dial->timer, MIN(dial->selection.deadline - dial_now(dial), SECOND));
}

static void find_backend(struct dial *dial)
{
    switch (selection_submit(&dial->selection, dial->pool, dial_now(dial))) {
    case SELECTION_GRANTED:
        accept_grant(dial);
        break;
    case SELECTION_WAITS_FOR_CAPACITY:
    case SELECTION_WAITS_FOR_CHECK:
        keep_waiting(dial);
        break;
    case SELECTION_NO_BACKEND:
        set_failed(dial, dial->failure);
        break;
    case SELECTION_QUEUE_FULL:
        set_failed(dial, REJECTED_QUEUE_FULL);
        break;
    case SELECTION_OUT_OF_RANGE:
        set_failed(dial, REJECTED_OUT_OF_RANGE);
        break;
    }
}

void dial_find(struct dial *dial, const struct pool *pool)
{
    dial->pool = pool;
    dial->selection.tries = 0;
    find_backend(dial);
}

static void release_last_endpoint(struct dial *dial)
{
    if (dial->last_endpoint)
        record_release(&dial->last_endpoint->record);
    dial->last_endpoint = NULL;
}

/* For the access log. */
static void remember_endpoint(struct dial *dial)
{
    if (!dial->selection.lease.endpoint)
        return;
    release_last_endpoint(dial);
    dial->last_endpoint = dial->selection.lease.endpoint;
    record_hold(&dial->last_endpoint->record);
}

void dial_pin(struct dial *dial, const struct pool *pool, const struct backend *backend)
{
    dial->pool = pool;
    selection_pin(&dial->selection, pool, backend);
    accept_grant(dial);
}

void dial_retry(struct dial *dial, enum end_reason reason)
{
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
    selection->lease = (struct lease){0};
    enum selection_result result = selection_submit(selection, dial->pool, dial_now(dial));
    if (result == SELECTION_GRANTED) {
        lease_release(&old, dial_now(dial));
        accept_grant(dial);
        return true;
    }
    if (selection_must_wait(result))
        selection_cancel(selection, dial_now(dial));
    selection->lease = old;
    return false;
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
                              selection->proxy_version, selection->lease.revocations};
}

static bool add_tls(const struct dial *dial, struct conn *conn, bool wants_http2)
{
    const struct pool *pool = dial_pool(dial);
    struct endpoint *endpoint = dial->selection.lease.endpoint;
    struct tls_target target = {.client = pool->config->tls.client,
                                .wants_http2 = wants_http2,
                                .session_cache =
                                    &endpoint->idle_pools[dial->session->worker->index].tls_memory};
    if (!target.client)
        return true;
    const struct backend_config *backend = NULL;
    for (size_t i = 0; i < pool->backends.count && !backend && !target.client->server_name; i++)
        backend =
            pool->backends.items[i].endpoint == endpoint ? pool->backends.items[i].config : NULL;
    tls_attach(conn, backend_tls_connect(backend, endpoint, target));
    return conn->tls != NULL;
}

int dial_open(struct dial *dial, struct conn *conn, void (*on_ready)(struct conn *),
              bool wants_http2)
{
    struct worker_context *worker = dial->session->worker;
    const struct address *address = &dial->selection.lease.endpoint->address;
    enum connect_options options =
        CONNECT_DELAY_ACK | (dial->defers_keepalive ? 0 : CONNECT_KEEP_ALIVE);
    int fd = socket_connect(address, options);
    if (fd < 0 && is_descriptor_or_memory_shortage(errno)) {
        h1_upstreams_close_idle(worker);
        fd = socket_connect(address, options);
    }
    worker_note_descriptor(worker, fd);
    if (fd < 0 || !conn_open(conn, &worker->conns, fd, on_ready))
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
    timer_start(&dial->timer, dial->selection.connect_timeout);
}

void dial_advance(struct dial *dial)
{
    if (dial->step != DIAL_CONNECTING)
        return;
    enum proxy_version version = dial->selection.proxy_version;
    int error = connect_advance(dial->conn, version,
                                version == PROXY_OFF ? NULL : session_peers(dial->session));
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
    if (dial->selection.lease.endpoint)
        accept_grant(dial);
    else
        find_backend(dial);
    dial->on_change(dial);
}

/* A backend whose first check hangs must not keep clients from those that stand in for it. */
static void end_wait(struct dial *dial)
{
    if (dial->selection.waits_for == SELECTION_WAITS_FOR_CAPACITY) {
        set_failed(dial, REJECTED_QUEUE_TIMEOUT);
    } else {
        dial->selection.skips_check_wait = true;
        find_backend(dial);
    }
}

static void on_timer(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, timer);
    if (dial->step == DIAL_CONNECTING) {
        fail_to_connect(dial, ETIMEDOUT);
    } else if (dial_now(dial) < dial->selection.deadline) {
        selection_recheck(&dial->selection, dial_now(dial));
        keep_waiting(dial);
    } else if (selection_leave_queue(&dial->selection)) {
        end_wait(dial);
    }
    dial->on_change(dial);
}

void dial_init(struct dial *dial, struct session *session, struct request *request,
               void (*on_change)(struct dial *dial))
{
    struct worker_context *worker = session->worker;
    memset(dial, 0, offsetof(struct dial, timer));
    dial->failure = REJECTED_NO_BACKEND;
    dial->session = session;
    dial->on_change = on_change;
    timer_init(&dial->timer, worker_loop(worker), on_timer);
    selection_init(&dial->selection, worker_loop(worker), on_wake, random_next(&worker->random));
    dial->selection.request = request;
}

static void stop(struct dial *dial)
{
    if (dial->step == DIAL_WAITING)
        selection_cancel(&dial->selection, dial_now(dial));
    set_failed(dial, dial->failure);
}

void dial_stop_and_describe(struct dial *dial, struct log_entry *entry)
{
    bool was_unused = dial->step == DIAL_UNUSED; /* its pool may then be gone */
    stop(dial);
    const struct endpoint *endpoint =
        dial->selection.lease.endpoint ? dial->selection.lease.endpoint : dial->last_endpoint;
    entry->numbers.tries = dial->tries;
    if (endpoint) {
        entry->pool = slice_of(endpoint->backend->pool->record.name);
        entry->backend = slice_of(endpoint->backend->record.name);
    } else if (dial->pool && !was_unused) {
        entry->pool = slice_of(dial->pool->config->section.name);
    }
}

void dial_release(struct dial *dial)
{
    stop(dial);
    remember_endpoint(dial);
    lease_release(&dial->selection.lease, dial_now(dial));
    release_descriptor(dial);
    dial->step = DIAL_UNUSED;
}

void dial_take_over(struct dial *dial, struct dial *other)
{
    remember_endpoint(other);
    selection_take_over(&dial->selection, &other->selection);
    if (other->reservation != RESERVATION_NONE) {
        conn_cap_force_reserve_fd(dial->session->worker->descriptors);
        dial->reservation = RESERVATION_GLOBAL;
    }
    if (other->reservation ==
        RESERVATION_GLOBAL) /* a spare stays taken, or one client could repeat this */
        release_descriptor(other);
    dial->pool = other->pool;
    dial->granted_at = other->granted_at;
    dial->step = DIAL_CONNECTED;
    other->step = DIAL_UNUSED;
    dial_end_h2_reservation(other, false);
}

void dial_finish(struct dial *dial)
{
    stop(dial);
    release_last_endpoint(dial);
    lease_release(&dial->selection.lease, dial_now(dial));
    release_descriptor(dial);
}
