/* The threads that carry traffic. Each owns a loop and its connections for life. */
#pragma once

#include "daemon/ports.h"
#include "io/timer.h"

/* One worker's socket on one address. */
struct acceptor {
    struct event readable;
    struct assignment *assignment;
    struct entrance entrance;
    unsigned share;
    bool is_paused;
};

/* One worker's part in one generation. The worker counts its users here, without atomics. */
struct assignment {
    struct generation_ref ref;
    struct worker *worker;
    struct generation *generation;
    size_t count;
    struct acceptor items[];
};

struct worker {
    struct loop loop;
    struct crew *crew;
    struct assignment *assignment; /* NULL while it accepts nothing */
    struct assignment *offered;    /* the control thread's, during a reload */
    struct wakeup on_room;
    struct wakeup on_revoke;
    struct wakeup on_shortage;
    struct timer pause;
    unsigned next_peer;
    struct worker_context context;
};

struct crew {
    struct worker *items;
    size_t count;
    struct wakeup_group on_room;
    struct wakeup_group on_revoke;
    struct wakeup_group on_shortage;
    struct access_log *access_log; /* NULL until a file first asks for one */
    struct sampler log_sampler;
    struct redis_health redis;
    bool is_terminating;         /* as of the next crew_adopt */
    struct conn_cap descriptors; /* clients, so that each can be sure of a socket to its backend */
    atomic_int scarce_from;
    _Atomic nanos quiet_until; /* about shortages */
};

/* The rest is for the control thread. `crew` is zeroed; even if this fails, stop it. */
bool crew_start(struct crew *crew, unsigned count);

/* Cuts whatever connections are left. */
void crew_stop(struct crew *crew);

/* Allocates all that the workers need for a generation, and changes nothing. Whatever the outcome,
 * follow it with crew_adopt or crew_withdraw. */
bool crew_offer(struct crew *crew, struct generation *generation, const entrance_list *entrances);
void crew_withdraw(struct crew *crew);

/* Returns once every worker has had a turn. */
void crew_call_roll(struct crew *crew);

/* Copies each worker's recent requests. NULL without memory. */
struct recent *crew_copy_recent(struct crew *crew);

/* Moves every worker to what was offered; with no offer, they stop accepting. */
void crew_adopt(struct crew *crew);
