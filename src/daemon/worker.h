/* The threads that carry traffic. Each owns a loop and its connections for life. */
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
};

/* One worker's part in one generation. The worker counts its users here, without atomics. */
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
    struct worker_generation *current; /* NULL while it accepts nothing */
    struct worker_generation *pending; /* the control thread's, during a reload */
    struct wakeup on_capacity;
    struct wakeup on_revoke;
    struct wakeup on_shortage;
    struct timer pause;
    unsigned next_peer;
    struct worker_context context;
};

struct worker_group {
    struct worker *items;
    size_t count;
    struct wakeup_group on_capacity;
    struct wakeup_group on_revoke;
    struct wakeup_group on_shortage;
    struct access_log *access_log; /* NULL until a file first asks for one */
    struct sampler log_sampler;
    struct redis_health redis;
    bool is_terminating;         /* as of the next crew_adopt */
    struct conn_cap descriptors; /* clients, so that each can be sure of a socket to its backend */
    atomic_int scarce_fd_threshold;
    _Atomic nanos quiet_until; /* about shortages */
};

/* The rest is for the control thread. `crew` is zeroed; even if this fails, stop it. */
bool workers_start(struct worker_group *workers, unsigned count);

/* Cuts whatever connections are left. */
void workers_stop(struct worker_group *workers);

/* Allocates all that the workers need for a generation, and changes nothing. Whatever the outcome,
 * follow it with crew_adopt or crew_withdraw. */
bool workers_prepare(struct worker_group *workers, struct generation *generation,
                     const bound_socket_list *sockets);
void workers_abandon(struct worker_group *workers);

/* Returns once every worker has had a turn. */
void workers_ping(struct worker_group *workers);

/* Copies each worker's recent requests. NULL without memory. */
struct recent *workers_copy_recent(struct worker_group *workers);

/* Moves every worker to what was offered; with no offer, they stop accepting. */
void workers_commit(struct worker_group *workers);
