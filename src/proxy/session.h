/* How a client's connection joins and leaves a worker. Only that worker's thread may call these. */
#pragma once

#include "proxy/proxy.h"

/* An accepted connection, which has been counted in by both gates and by `active`. */
struct arrival {
    int fd;
    struct peers peers;
    const struct door *door;
    struct view *view;       /* take its hold to keep `door` beyond the call */
    struct tls *tls;         /* with its handshake done; it goes with `fd` */
    const char *server_name; /* NULL unless TLS was looked at */
};

/* The first member of every kind of client connection. */
struct session {
    const struct session_kind *kind;
    struct list link;
    struct proxy *proxy;
    struct listener *listener;
    struct peers peers;
    uint32_t opened_at : 31; /* in whole seconds */
    bool has_spare : 1;      /* the descriptor for a backend that came with its place is unused */
};

struct session_facts {
    const struct conn *conn;         /* NULL if it has no client */
    const struct endpoint *endpoint; /* that it is using now */
    struct traffic traffic;          /* if it counts that itself */
};

/* `review` and `cut` may end the session, but no other. */
struct session_kind {
    void (*review)(struct session *session); /* after a reload, a drain or a revoked lease */
    void (*cut)(struct session *session);    /* the daemon is exiting, or the operator said so */
    struct session_facts (*facts)(const struct session *session);
};

/* Resets a connection that will not be served. */
void proxy_turn_away(struct proxy *proxy, const struct arrival *arrival, enum listener_counter why);

/* Takes over the arrival's socket and TLS, and closes them on failure. */
bool arrival_open(const struct arrival *arrival, struct proxy *proxy, struct conn *conn,
                  void (*on_ready)(struct conn *conn));

void session_begin(struct session *session, const struct session_kind *kind, struct proxy *proxy,
                   const struct arrival *arrival);
void session_end(struct session *session, enum listener_counter why);

/* Leaves the connection counted in, to begin again as another kind. */
void session_dissolve(struct session *session);

/* For when a reload has given the connection's address to another listener. */
void session_move(struct session *session, struct listener *listener);

/* For one that the proxy makes for itself. */
void session_go_backstage(struct session *session);

/* Both ends. Ours is looked up the first time. */
const struct peers *session_peers(struct session *session);

/* An entry that says all that the session knows. The caller adds the rest. */
struct entry session_entry(const struct session *session, nanos started_at,
                           enum listener_counter why);

static inline nanos session_age(const struct session *session)
{
    return (proxy_now(session->proxy) / SECOND - session->opened_at) * SECOND;
}

static inline void session_count(const struct session *session, enum listener_counter counter,
                                 uint64_t amount)
{
    counters_add(&session->listener->counters, session->proxy->index, counter, amount);
}

static inline void session_note_latency(const struct session *session, nanos latency)
{
    histogram_add(&session->listener->latency, session->proxy->index, latency);
}
