/* A session is one client connection on a worker. This module keeps the worker's list of sessions,
 * and releases a connection's place under the connection caps when it ends. Only that worker's
 * thread may call these functions. */
#pragma once

#include "limit/eviction.h"
#include "observe/end_reason.h"
#include "proxy/worker_context.h"
#include "upstream/client.h"

/* A connection that has just been accepted. It already counts against the listener's connection
 * cap, the process's descriptor cap and the worker's `active`. */
struct accepted_conn {
    int fd;
    struct peers peers;
    const struct bind *bind;
    /* Retain this to use `bind` after the call returns. */
    struct generation_ref *generation;
    /* NULL without TLS. The handshake is done, and the owner of `fd` must free this too. */
    struct tls *tls;
    const char *server_name; /* NULL unless a ClientHello was read */
    nanos waited;            /* how long the client has already had to send its first request */
    bool has_client_slot;    /* it counts against max_connections_per_client */
};

/* The first member of every kind of client connection. */
struct session {
    const struct session_kind *kind;
    struct list link;
    struct worker_context *worker;
    struct listener *listener;
    struct peers peers;
    uint32_t opened_at : 29; /* in whole seconds */
    /* Accepting a client reserves a descriptor for its backend. True while that one is unused. */
    bool has_spare_descriptor : 1;
    bool has_client_slot : 1;
    bool is_waiting : 1; /* it has no request, tunnel or relay, so it may be up for eviction */
};

struct session_wait {
    enum waiting_for waiting_for;
    nanos waited;
};

struct session_info {
    const struct conn *conn;         /* NULL if the session has no client */
    const struct endpoint *endpoint; /* the endpoint in use now, or NULL */
    struct traffic traffic;          /* zero unless the session counts its own bytes */
};

/* `review`, `abort` and `evict` may end their own session, but must not end any other. */
struct session_kind {
    void (*review)(struct session *session); /* after a reload, a drain or a revoked lease */
    void (*abort)(struct session *session);  /* at exit, or on `connections close` */
    struct session_info (*info)(const struct session *session);

    /* These serve eviction, and are NULL for a kind that never sets `is_waiting`. `evict` ends the
     * session, unless it finds that the session is in use after all, and returns whether it did. */
    struct session_wait (*waiting)(const struct session *session);
    bool (*evict)(struct session *session);
    void (*close_after_response)(struct session *session); /* NULL if it has no requests */
};

/* Resets a connection that will not be served. */
void accepted_conn_refuse(struct worker_context *worker, const struct accepted_conn *accepted,
                          enum end_reason why);

/* The same, once a route has been found for the connection. */
void accepted_conn_refuse_on_route(struct worker_context *worker,
                                   const struct accepted_conn *accepted, const struct route *route,
                                   enum end_reason why);

/* Moves the accepted socket and its TLS state into `conn`. Closes both on failure. */
bool accepted_conn_open(const struct accepted_conn *accepted, struct worker_context *worker,
                        struct conn *conn, void (*on_ready)(struct conn *conn));

void session_begin(struct session *session, const struct session_kind *kind,
                   struct worker_context *worker, const struct accepted_conn *accepted);
void session_end(struct session *session, enum end_reason why);

/* The same, for a connection that has a route of its own. Of `failure`, only the reason is needed
 * unless the connection was rejected. */
void session_end_on_route(struct session *session, struct route_state *route,
                          struct failure failure);

/* Notes a request or a connection that has failed. This sets the failure's route. */
void session_note_failure(const struct session *session, struct route_state *route,
                          struct failure failure);

/* Removes the session from its worker but leaves the connection counted, so that a session of
 * another kind can take it over. */
void session_detach(struct session *session);

/* Moves the session to another listener, after a reload has given that listener its address. */
void session_move(struct session *session, struct listener *listener);

/* Counts the session against max_connections_per_client, if a reload has just set that limit. */
void session_count_for_client(struct session *session);

/* Returns the session as the client of a dial or an upstream request. */
struct upstream_client session_as_client(struct session *session);

/* Returns the addresses of both ends. The local address is looked up on first use. */
const struct peers *session_peers(struct session *session);

/* Returns an access log entry with the fields that the session knows. The caller fills in the
 * rest. */
struct log_entry session_entry(const struct session *session, nanos started_at,
                               enum end_reason why);

/* Only the session's worker writes the count, so this needs no locked instruction. */
static inline void session_set_waiting(struct session *session, bool is_waiting)
{
    atomic_uint *count = &session->worker->waiting;
    unsigned others = atomic_load_explicit(count, memory_order_relaxed) - session->is_waiting;
    atomic_store_explicit(count, others + is_waiting, memory_order_relaxed);
    session->is_waiting = is_waiting;
}

static inline nanos session_age(const struct session *session)
{
    return (worker_now(session->worker) / SECOND - session->opened_at) * SECOND;
}

static inline void session_count(const struct session *session, enum listener_counter counter,
                                 uint64_t amount)
{
    counters_add(&session->listener->counters, session->worker->index, counter, amount);
}

/* Returns false if the descriptor that is set aside for the client's backend is in use. */
static inline bool session_take_spare(struct session *session)
{
    bool has_spare = session->has_spare_descriptor;
    session->has_spare_descriptor = false;
    return has_spare;
}

static inline void session_return_spare(struct session *session)
{
    session->has_spare_descriptor = true;
}

/* `counter` is a listener's counter, or an `enum route_counter`. */
static inline void session_count_for_route(const struct session *session, struct route_state *route,
                                           unsigned counter)
{
    route_counters_add(&route->counters, session->worker->index, counter, 1);
}

static inline void session_note_latency(const struct session *session, struct route_state *route,
                                        nanos latency)
{
    unsigned index = session->worker->index;
    route_counters_add_latency(&route->counters, index,
                               histogram_add(&session->listener->latency, index, latency));
}
