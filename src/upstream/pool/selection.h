/* One client's search for a backend, over all of its tries. It belongs to one loop; while it waits
 * in a queue, other threads pick on its behalf and the owner must leave it alone. */
#pragma once

#include "io/loop.h"
#include "upstream/pool/lease.h"
#include "upstream/pool/pool.h"

enum selection_result {
    SELECTION_GRANTED,
    SELECTION_WAITS_FOR_CAPACITY,
    SELECTION_WAITS_FOR_CHECK,
    SELECTION_NO_BACKEND,
    SELECTION_QUEUE_FULL,
    SELECTION_OUT_OF_RANGE,
};

/* Each is tried on a pool and all of its fallbacks before the next. */
enum eligibility {
    ELIGIBLE_HEALTHY,
    ELIGIBLE_EJECTED_TOO, /* so that real traffic alone never empties a pool */
    ELIGIBLE_DOWN_TOO,    /* all_down: try_all */
    ELIGIBILITY_COUNT,
};

struct selection {
    struct request *request; /* gives each pool its key and its cookie */
    struct slice key;        /* without a request, the owner sets it; empty if there is none */
    struct slice cookie;
    const struct endpoint
        *pinned; /* that the client's connection has signed in to; only compared */
    const void
        *peer_group; /* for work_of: the state of the first pool, of the split if there is one */
    struct endpoint *compared; /* the first choice, if the request goes to a peer to compare them */
    bool tests_outage;         /* that peer is outside the first choice's tier */
    int first_tier;            /* past the main tier only while that peer is chosen */
    struct random random;
    struct loop *loop;
    struct loop_message wake; /* ends a wait: with a lease, or without one to say "submit again" */

    struct lease lease;
    const struct pool *pool;          /* that granted the lease; it may since have been freed */
    uint64_t generation;              /* of that pool */
    nanos connect_timeout;            /* of that pool */
    enum proxy_version proxy_version; /* of that pool */
    char token[STICKY_TOKEN_LENGTH];  /* of the backend granted */
    bool skips_check_wait; /* it has waited for a first check in vain, and will not again */
    const struct endpoint
        *first_choice; /* the first choice, if it is there but did not serve this */
    unsigned tries;
    unsigned tried_ids[MAX_RETRIES + 1];
    const struct pool_state *tried_pools[MAX_RETRIES + 1];

    /* While it waits. */
    _Atomic enum selection_result waits_for;
    _Atomic nanos deadline;
    struct list queue_link;
    struct pool_state *queued_in;
    enum eligibility eligibility;
    const struct backend *wanted; /* the key's backend, when that is full */
};

static inline void selection_set_pool(struct selection *selection, const struct pool *pool)
{
    selection->pool = pool;
    selection->generation = pool->generation;
    selection->connect_timeout = pool->config->timeouts.connect;
    selection->proxy_version = pool->config->send_proxy_protocol;
}

static inline bool selection_has_tried(const struct selection *selection,
                                       const struct backend *backend)
{
    const struct backend_state *state = backend->endpoint->backend;
    for (unsigned i = 0; i < selection->tries; i++) {
        if (selection->tried_ids[i] == state->id && selection->tried_pools[i] == state->pool)
            return true;
    }
    return false;
}

static inline bool selection_must_wait(enum selection_result result)
{
    return result == SELECTION_WAITS_FOR_CAPACITY || result == SELECTION_WAITS_FOR_CHECK;
}

void selection_init(struct selection *selection, struct loop *loop,
                    void (*wake)(struct loop_message *), uint64_t seed);

/* Grants a backend not tried before. The caller keeps `first`'s generation alive while it waits. */
enum selection_result selection_submit(struct selection *selection, const struct pool *first,
                                       nanos now);

/* Grants this member, past any cap, and leaves no retries. */
void selection_pin(struct selection *selection, const struct pool *pool,
                   const struct backend *backend);

/* For a waiting claim to call now and then, since no event marks the end of a back-off. */
void selection_recheck(struct selection *selection, nanos now);

/* Leaves the queue. False if that is too late, and `wake` is on its way. */
bool selection_leave_queue(struct selection *selection);

/* Ends a wait whatever its state, and gives back a lease that came too late. */
void selection_cancel(struct selection *selection, nanos now);
