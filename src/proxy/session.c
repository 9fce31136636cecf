#include "proxy/session.h"

#include "io/socket.h"
#include "proxy/ending.h"

static void count_out(const struct session *session, enum listener_counter why)
{
    session_count(session, why, 1);
    atomic_fetch_sub_explicit(&session->proxy->active, 1, memory_order_relaxed);
    gate_leave(&session->listener->gate);
    gate_leave(session->proxy->descriptors);
}

static struct session session_for(struct proxy *proxy, const struct arrival *arrival)
{
    return (struct session){.proxy = proxy,
                            .listener = arrival->door->frontend->listener,
                            .peers = arrival->peers,
                            .opened_at = proxy_now(proxy) / SECOND,
                            .has_spare = true};
}

void proxy_turn_away(struct proxy *proxy, const struct arrival *arrival, enum listener_counter why)
{
    struct session session = session_for(proxy, arrival);
    if (proxy_logs_next(proxy)) {
        struct entry entry = session_entry(&session, proxy_now(proxy), why);
        access_log_write(proxy->access_log, proxy->index, &entry);
    }
    count_out(&session, why);
    tls_free(arrival->tls);
    if (arrival->fd >= 0)
        socket_reset(arrival->fd);
}

bool arrival_open(const struct arrival *arrival, struct proxy *proxy, struct conn *conn,
                  void (*on_ready)(struct conn *conn))
{
    if (!conn_open(conn, &proxy->conns, arrival->fd, on_ready)) {
        tls_free(arrival->tls);
        return false;
    }
    tls_attach(conn, arrival->tls);
    return true;
}

void session_begin(struct session *session, const struct session_kind *kind, struct proxy *proxy,
                   const struct arrival *arrival)
{
    *session = session_for(proxy, arrival);
    session->kind = kind;
    record_hold(&session->listener->record);
    list_append(&proxy->sessions, &session->link);
}

void session_dissolve(struct session *session)
{
    list_remove(&session->link);
    record_release(&session->listener->record);
}

void session_end(struct session *session, enum listener_counter why)
{
    count_out(session, why);
    session_dissolve(session);
}

void session_move(struct session *session, struct listener *listener)
{
    if (listener == session->listener)
        return;
    record_hold(&listener->record);
    listener->gate.inside++;
    gate_leave(&session->listener->gate);
    record_release(&session->listener->record);
    session->listener = listener;
}

void session_go_backstage(struct session *session)
{
    record_release(&session->listener->record);
    session->listener = &session->proxy->backstage;
    session->has_spare = false;
    record_hold(&session->listener->record);
}

const struct peers *session_peers(struct session *session)
{
    struct address own = {0};
    socklen_t length = sizeof own.local;
    const struct conn *conn = session->kind->facts(session).conn;
    if (session->peers.server_port == 0 && !ip_is_known(&session->peers.server) && conn &&
        getsockname(conn->fd, &own.any, &length) == 0) {
        session->peers.server = ip_of(&own);
        session->peers.server_port = address_port(&own);
    }
    return &session->peers;
}

struct entry session_entry(const struct session *session, nanos started_at,
                           enum listener_counter why)
{
    return (struct entry){
        .numbers = {.client = session->peers.client,
                    .client_port = session->peers.client_port,
                    .started_at = started_at,
                    .until_connected = NOT_REACHED,
                    .until_response = NOT_REACHED,
                    .until_end = proxy_now(session->proxy) - started_at},
        .listener = slice_of(session->listener->record.name),
        .ended_by = slice_of(party_names[endings[why].by]),
        .reason = slice_of(listener_counters.items[why].cause),
    };
}
