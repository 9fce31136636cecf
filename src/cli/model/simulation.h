/* A discrete-event simulation of one pool. Requests go through the daemon's real pickers, queue,
 * passive health and overload control to modelled backends. Each backend has a few slots and a
 * queue, and finishes a request even if its client has left. It draws no random numbers of its
 * own. Only one thread may run a simulation. */
#pragma once

#include "upstream/pool/pool.h"

struct modelled_backend {
    unsigned slots;
    double mean_time; /* in nanoseconds, for a request whose work is 1 */
    double failure_rate;
    nanos frozen_from; /* it does nothing from this time until the next */
    nanos frozen_until;
    bool hides_late_answers; /* as over HTTP/2, it sends no answer to a client that has left */
    unsigned most_held;      /* a result: the most requests that it had at once */
};

/* Times count from the start of the simulation. */
struct arrival {
    nanos at;
    double work;     /* a request with none needs no slot */
    nanos idle_time; /* spent after the work without a slot, as in a long poll */
    nanos patience;  /* may be FOREVER */
    enum priority priority;
    uint64_t key;
    size_t balancer;
    uint64_t seed; /* for the picker */
    double luck;   /* from 0 to 1; the request fails at a backend whose failure rate is higher */
};

enum fate {
    FATE_SERVED,
    FATE_FAILED, /* by a backend, or for lack of one */
    FATE_SHED,   /* by the pool's queue */
    FATE_GAVE_UP,
};

struct departure {
    enum fate fate;
    nanos latency;
    int backend; /* its index, or PICK_NONE */
};

struct simulation_plan {
    const struct pool *const *balancers; /* copies of one pool, each in its own model */
    size_t balancer_count;
    struct modelled_backend *backends; /* in listed order */
    nanos report_delay;                /* between the backends' load reports; FOREVER for none */

    /* Replaces the last arrival, which is zeroed at first, with the next. Returns false at the end.
     */
    bool (*next_arrival)(void *workload, struct arrival *arrival);
    void (*on_departure)(void *workload, const struct arrival *arrival, struct departure departure);
    void *workload;
};

/* Returns false if memory or descriptors run out. */
bool simulation_run(const struct simulation_plan *plan);
