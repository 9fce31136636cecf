#include "proxy/session.h"

#include <limits.h>

#include "io/socket.h"
#include "limit/client_key.h"
#include "observe/end_reason.h"

static void release_client_slot(const struct session *session)
{
    if (session->has_client_slot)
        client_counts_release(&session->listener->client_counts,
                              client_key_of(&session->peers.client), CLIENT_SLOT_HELD);
}

void session_count_for_client(struct session *session)
{
    enum client_slot slot = CLIENT_SLOT_NONE;
    if (session->listener->max_per_client != 0 && !session->has_client_slot &&
        ip_is_known(&session->peers.client))
        session->has_client_slot =
            client_counts_acquire(&session->listener->client_counts,
                                  client_key_of(&session->peers.client), UINT_MAX, &slot);
}

void session_note_failure(const struct session *session, struct route_state *route,
                          struct failure failure)
{
    if (failure.status == 0) {
        session_count(session, LISTENER_UNANSWERED, 1);
        session_count_for_route(session, route, LISTENER_UNANSWERED);
    }
    failure.route_id = route->id;
    failure_logs_add(&route->listener->failures, session->worker->index, &failure,
                     worker_now(session->worker));
}

/* `route` is NULL for an HTTP connection that has simply closed, since only its requests have
 * routes. */
static void count_and_release(const struct session *session, struct route_state *route,
                              struct failure failure)
{
    counters_add(&session->listener->counters, session->worker->index, failure.reason, 1);
    if (route)
        session_count_for_route(session, route, failure.reason);
    if (route && end_reason_is_failure(failure.reason))
        session_note_failure(session, route, failure);
    release_client_slot(session);
    atomic_fetch_sub_explicit(&session->worker->active, 1, memory_order_relaxed);
    conn_cap_release(&session->listener->conn_cap);
    conn_cap_release(session->worker->upstream.descriptors);
}

static struct session session_for(struct worker_context *worker,
                                  const struct accepted_conn *accepted)
{
    return (struct session){.worker = worker,
                            .listener = accepted->bind->frontend->listener,
                            .peers = accepted->peers,
                            .opened_at = worker_now(worker) / SECOND,
                            .has_spare_descriptor = true,
                            .has_client_slot = accepted->has_client_slot};
}

void accepted_conn_refuse(struct worker_context *worker, const struct accepted_conn *accepted,
                          enum end_reason why)
{
    accepted_conn_refuse_on_route(worker, accepted, &accepted->bind->frontend->default_route, why);
}

void accepted_conn_refuse_on_route(struct worker_context *worker,
                                   const struct accepted_conn *accepted, const struct route *route,
                                   enum end_reason why)
{
    struct session session = session_for(worker, accepted);
    bool is_logged =
        route_is_logged(route->frontend->config, route->config) && worker_logs_next(worker);
    if (is_logged || worker_has_tails(worker)) {
        struct log_entry entry = session_entry(&session, worker_now(worker), why);
        if (route->config->section.name)
            entry.route = slice_of(route->config->section.name);
        struct log_sources sources = {
            .tls = accepted->tls,
            .server_name = slice_of(accepted->server_name ? accepted->server_name : "")};
        entry.sources = &sources;
        worker_record(worker, &entry, is_logged);
    }
    bool is_tcp = route->frontend->config->mode == MODE_TCP;
    if (is_tcp)
        session_count_for_route(&session, route->state, LISTENER_ACCEPTED);
    count_and_release(&session, is_tcp || end_reason_is_failure(why) ? route->state : NULL,
                      (struct failure){.reason = why});
    tls_free(accepted->tls);
    if (accepted->fd >= 0)
        socket_reset(accepted->fd);
}

bool accepted_conn_open(const struct accepted_conn *accepted, struct worker_context *worker,
                        struct conn *conn, void (*on_ready)(struct conn *conn))
{
    if (!conn_open(conn, &worker->conns, accepted->fd, on_ready)) {
        tls_free(accepted->tls);
        return false;
    }
    tls_attach(conn, accepted->tls);
    return true;
}

void session_begin(struct session *session, const struct session_kind *kind,
                   struct worker_context *worker, const struct accepted_conn *accepted)
{
    *session = session_for(worker, accepted);
    session->kind = kind;
    record_hold(&session->listener->record);
    list_append(&worker->sessions, &session->link);
}

void session_detach(struct session *session)
{
    session_set_waiting(session, false);
    list_remove(&session->link);
    record_release(&session->listener->record);
}

void session_end(struct session *session, enum end_reason why)
{
    session_end_on_route(session, end_reason_is_failure(why) ? session->listener->no_route : NULL,
                         (struct failure){.reason = why});
}

void session_end_on_route(struct session *session, struct route_state *route,
                          struct failure failure)
{
    count_and_release(session, route, failure);
    session_detach(session);
}

void session_move(struct session *session, struct listener *listener)
{
    if (listener == session->listener)
        return;
    record_hold(&listener->record);
    release_client_slot(session);
    session->has_client_slot = false;
    listener->conn_cap.active++;
    conn_cap_release(&session->listener->conn_cap);
    record_release(&session->listener->record);
    session->listener = listener;
}

const struct peers *session_peers(struct session *session)
{
    struct address own = {0};
    socklen_t length = sizeof own.local;
    const struct conn *conn = session->kind->info(session).conn;
    if (session->peers.local_port == 0 && !ip_is_known(&session->peers.local) && conn &&
        getsockname(conn->fd, &own.any, &length) == 0) {
        session->peers.local = ip_of(&own);
        session->peers.local_port = address_port(&own);
    }
    return &session->peers;
}

static const struct peers *get_peers(void *session)
{
    return session_peers(session);
}

static bool take_spare(void *session)
{
    return session_take_spare(session);
}

static void return_spare(void *session)
{
    session_return_spare(session);
}

static void count_retry(void *session)
{
    session_count(session, LISTENER_RETRIES, 1);
}

struct upstream_client session_as_client(struct session *session)
{
    static const struct upstream_client_kind kind = {get_peers, take_spare, return_spare,
                                                     count_retry};
    return (struct upstream_client){&kind, session};
}

struct log_entry session_entry(const struct session *session, nanos started_at, enum end_reason why)
{
    return (struct log_entry){
        .numbers = {.client = session->peers.client,
                    .client_port = session->peers.client_port,
                    .started_at = started_at,
                    .until_connected = NOT_REACHED,
                    .until_response = NOT_REACHED,
                    .until_end = worker_now(session->worker) - started_at},
        .listener = slice_of(session->listener->record.name),
        .ended_by = slice_of(party_names[end_reasons[why].by]),
        .reason = slice_of(end_reason_name(why)),
    };
}
