/* A selection is one client's search for a backend, over all of its tries. It belongs to one loop.
 * While it waits in a queue, other threads pick on its behalf and the owner must leave it alone. */
#pragma once

#include "io/loop.h"
#include "upstream/pool/lease.h"
#include "upstream/pool/pool.h"

enum selection_result {
    SELECTION_UNDECIDED, /* never returned; a field has it while there is no result */
    SELECTION_GRANTED,
    SELECTION_WAITS_FOR_CAPACITY, /* for a backend that is at its max_connections */
    SELECTION_WAITS_FOR_LIMIT,    /* for a backend that is at its concurrency limit */
    SELECTION_WAITS_FOR_CHECK,
    SELECTION_NO_BACKEND,
    SELECTION_QUEUE_FULL,
    SELECTION_QUEUE_TIMEOUT,
    SELECTION_SHED,
    SELECTION_OUT_OF_RANGE,
};

/* Which backends may be picked. Each level is tried on a pool and all of its fallbacks before the
 * next level. */
enum eligibility {
    ELIGIBLE_HEALTHY,
    ELIGIBLE_EJECTED_TOO, /* so that passive health alone never empties a pool */
    ELIGIBLE_DOWN_TOO,    /* all_down: try_all */
    ELIGIBILITY_COUNT,
};

/* Where a lease came from. The pool may since have been freed, so what is needed of it is copied.
 */
struct grant {
    const struct pool *pool;
    uint64_t generation;
    nanos connect_timeout;
    enum proxy_version proxy_version;
    char token[STICKY_TOKEN_LENGTH]; /* the sticky cookie of the backend */
};

struct selection {
    struct request *request; /* gives each pool its key and its cookie */
    struct slice key;        /* without a request, the owner sets it; empty if there is none */
    struct slice cookie;
    /* The endpoint that the client's connection authenticated to; never dereferenced. */
    const struct endpoint *pinned;
    /* For request_signature_of: the state of the first pool, or of the split's first pool. */
    const void *peer_group;
    struct endpoint *compared; /* the first choice, if the request goes to a peer for comparison */
    bool tests_outage;         /* that peer is outside the first choice's tier */
    int first_tier;            /* later than TIER_MAIN only while that peer is being chosen */
    struct random random;
    struct loop *loop;
    struct loop_message wake; /* ends a wait; the owner then calls selection_resume */

    /* The owner may set these three. */
    enum priority priority;
    nanos response_timeout; /* 0 for the pool's */
    nanos grace_period;     /* how long to wait for a slot in a pool that allows no waiting */

    struct lease lease;
    struct grant grant;
    bool skips_check_wait; /* a wait for a first check has timed out, so do not wait again */
    /* The first pick, if it failed or a peer was tested instead. */
    const struct endpoint *first_choice;
    unsigned tries;
    unsigned tried_ids[MAX_RETRIES + 1];
    const struct pool_state *tried_pools[MAX_RETRIES + 1];

    /* These fields are used while the selection waits in a queue. */
    _Atomic enum selection_result waits_for;
    _Atomic nanos deadline;
    struct list queue_link;
    struct list tie_link; /* in the `waiting` of `tied_to`, or else among the untied */
    struct endpoint *tied_to;
    struct pool_state *queued_in;
    nanos queued_at;
    nanos gave_up_after; /* 0 unless it has given up; a TCP client may then still be waiting */
    enum selection_result refusal; /* why the queue turned it away, if it did */
    enum eligibility eligibility;
    const struct backend *wanted; /* the key's backend, when that is full */
};

static inline void selection_set_pool(struct selection *selection, const struct pool *pool)
{
    selection->grant.pool = pool;
    selection->grant.generation = pool->generation;
    selection->grant.connect_timeout = pool->config->timeouts.connect;
    selection->grant.proxy_version = pool->config->send_proxy_protocol;
}

static inline void selection_record_try(struct selection *selection,
                                        const struct backend_state *backend)
{
    selection->tried_ids[selection->tries] = backend->id;
    selection->tried_pools[selection->tries++] = backend->pool;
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
    return result == SELECTION_WAITS_FOR_CAPACITY || result == SELECTION_WAITS_FOR_LIMIT ||
           result == SELECTION_WAITS_FOR_CHECK;
}

void selection_init(struct selection *selection, struct loop *loop,
                    void (*wake)(struct loop_message *), uint64_t seed);

/* Grants a backend that has not been tried. The caller keeps the generation of `first` alive while
 * the selection waits. */
enum selection_result selection_submit(struct selection *selection, const struct pool *first,
                                       nanos now);

/* Grants this backend, ignoring any cap, and leaves no retries. */
void selection_pin(struct selection *selection, const struct pool *pool,
                   const struct backend *backend);

/* Gives the result of a wait, which may be that the selection must wait again. */
enum selection_result selection_resume(struct selection *selection, const struct pool *first,
                                       nanos now);

/* Grants one of the pool's main backends that `other` has not tried, if that needs no wait. The
 * selection is left no retries. */
bool selection_submit_beside(struct selection *selection, const struct selection *other,
                             const struct pool *pool, nanos now);

/* Whether a key or a cookie has decided which of the pool's backends the client must use. */
bool selection_is_tied(const struct selection *selection, const struct pool *pool);

/* Ends a wait whatever its state, and releases any lease that was granted meanwhile. */
void selection_cancel(struct selection *selection, nanos now);
