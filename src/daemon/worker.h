/* The threads that carry traffic. Each owns an event loop, and keeps a connection until it
 * closes. */
#pragma once

#include "daemon/ports.h"
#include "io/timer.h"

/* One worker's socket on one address. */
struct acceptor {
    struct event readable;
    struct worker_generation *owner;
    struct bound_socket bound;
    unsigned socket_index;
    bool is_paused;
    bool is_behind; /* clients have had to wait, and the backlog has not been empty since */
};

/* One worker's acceptors for one generation, and its count of references to that generation, which
 * needs no atomics. */
struct worker_generation {
    struct generation_ref ref;
    struct worker *worker;
    struct generation *generation;
    size_t count;
    struct acceptor items[];
};

struct worker {
    struct loop loop;
    struct worker_group *group;
    struct worker_generation *current; /* NULL while the worker accepts no clients */
    struct worker_generation *pending; /* set by the control thread during a change */
    struct wakeup on_capacity;
    struct wakeup on_revoke;
    struct wakeup on_shortage;
    struct timer pause;
    unsigned next_peer;
    size_t next_to_resume; /* an index into the acceptors of `current` */
    struct worker_context context;
};

struct worker_group {
    struct worker *items;
    size_t count;
    struct wakeup_group on_capacity;
    struct wakeup_group on_revoke;
    struct wakeup_group on_shortage;
    struct access_log *access_log; /* NULL until a configuration first has an access log */
    const struct access_log_config *next_log; /* set if the next workers_commit switches the log */
    struct exporter *exporter;                /* NULL until a configuration first has tracing */
    struct sampler log_sampler;
    struct tail_list tails; /* each worker has a copy */
    struct redis_health redis;
    bool is_terminating;         /* the workers see this at the next workers_commit */
    struct conn_cap descriptors; /* caps clients, so each can get a socket to its backend */
    atomic_int scarce_fd_threshold;
    _Atomic nanos quiet_until; /* no shortage is logged before this time */
};

/* The functions below are for the control thread. `workers` must be zeroed, and must be stopped
 * even if starting fails. */
bool workers_start(struct worker_group *workers, unsigned count);

/* For a process that is exiting. The threads go on running. */
void workers_abort_sessions(struct worker_group *workers);

/* Stops the threads, and aborts any connections that are left. */
void workers_stop(struct worker_group *workers);

/* Allocates all that the workers need for a generation, and changes nothing. Whatever the outcome,
 * follow it with workers_commit or workers_abandon. */
bool workers_prepare(struct worker_group *workers, struct generation *generation,
                     const bound_socket_list *sockets);
void workers_abandon(struct worker_group *workers);

/* Returns once every worker's loop has answered. */
void workers_ping(struct worker_group *workers);

/* Copies each worker's recent requests. Returns NULL when memory runs out. */
struct recent *workers_copy_recent(struct worker_group *workers);

/* There must be room for the tail. Once it is removed, no worker uses it. */
void workers_add_tail(struct worker_group *workers, struct tail *tail);
void workers_remove_tail(struct worker_group *workers, const struct tail *tail);

/* Moves every worker to the prepared generation. If none is prepared, the workers stop
 * accepting. */
void workers_commit(struct worker_group *workers);
