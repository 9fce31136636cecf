/* How a client's connection joins and leaves a worker. Only that worker's thread may call these. */
#pragma once

#include "observe/end_reason.h"
#include "proxy/worker_context.h"
#include "upstream/client.h"

/* An accepted connection, which has been counted in by both gates and by `active`. */
struct accepted_conn {
    int fd;
    struct peers peers;
    const struct bind *bind;
    struct generation_ref *generation; /* take its hold to keep `door` beyond the call */
    struct tls *tls;                   /* with its handshake done; it goes with `fd` */
    const char *server_name;           /* NULL unless TLS was looked at */
};

/* The first member of every kind of client connection. */
struct session {
    const struct session_kind *kind;
    struct list link;
    struct worker_context *worker;
    struct listener *listener;
    struct peers peers;
    uint32_t opened_at : 31;       /* in whole seconds */
    bool has_spare_descriptor : 1; /* the descriptor for a backend that came with its place is
                                      unused */
};

struct session_info {
    const struct conn *conn;         /* NULL if it has no client */
    const struct endpoint *endpoint; /* that it is using now */
    struct traffic traffic;          /* if it counts that itself */
};

/* `review` and `cut` may end the session, but no other. */
struct session_kind {
    void (*review)(struct session *session); /* after a reload, a drain or a revoked lease */
    void (*abort)(struct session *session);  /* the daemon is exiting, or the operator said so */
    struct session_info (*info)(const struct session *session);
};

/* Resets a connection that will not be served. */
void accepted_conn_refuse(struct worker_context *worker, const struct accepted_conn *accepted,
                          enum end_reason why);

/* Takes over the arrival's socket and TLS, and closes them on failure. */
bool accepted_conn_open(const struct accepted_conn *accepted, struct worker_context *worker,
                        struct conn *conn, void (*on_ready)(struct conn *conn));

void session_begin(struct session *session, const struct session_kind *kind,
                   struct worker_context *worker, const struct accepted_conn *accepted);
void session_end(struct session *session, enum end_reason why);

/* Leaves the connection counted in, to begin again as another kind. */
void session_detach(struct session *session);

/* For when a reload has given the connection's address to another listener. */
void session_move(struct session *session, struct listener *listener);

/* The session, as the client of a dial or an upstream request. */
struct upstream_client session_as_client(struct session *session);

/* Both ends. Ours is looked up the first time. */
const struct peers *session_peers(struct session *session);

/* An entry that says all that the session knows. The caller adds the rest. */
struct log_entry session_entry(const struct session *session, nanos started_at,
                               enum end_reason why);

static inline nanos session_age(const struct session *session)
{
    return (worker_now(session->worker) / SECOND - session->opened_at) * SECOND;
}

static inline void session_count(const struct session *session, enum listener_counter counter,
                                 uint64_t amount)
{
    counters_add(&session->listener->counters, session->worker->index, counter, amount);
}

static inline void session_return_spare(struct session *session)
{
    session->has_spare_descriptor = true;
}

static inline void session_count_end(const struct session *session, enum end_reason reason)
{
    counters_add(&session->listener->counters, session->worker->index, reason, 1);
}

static inline void session_note_latency(const struct session *session, nanos latency)
{
    histogram_add(&session->listener->latency, session->worker->index, latency);
}
