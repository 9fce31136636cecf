/* What the daemon has learned about each pool, backend and endpoint. This state is keyed by name
 * and kept apart from the configuration, so that a reload loses none of it. The control thread
 * creates and frees it; the comments on the fields say which other threads may use them. */
#pragma once

#include <pthread.h>
#include <stdalign.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/registry.h"
#include "base/text.h"
#include "config/config.h"
#include "io/tls/tls.h"
#include "observe/snapshot.h"
#include "route/priority.h"
#include "upstream/pool/accept_queue.h"
#include "upstream/pool/codel.h"
#include "upstream/pool/concurrency.h"
#include "upstream/pool/hedging.h"
#include "upstream/pool/retry_budget.h"

enum {
    TIER_MAIN,
    TIER_BACKUP,
    TIER_COUNT
};

/* An endpoint's failures since its pick number `first_pick`. */
struct failure_window {
    uint64_t first_pick;
    unsigned failures;
};

/* The concurrency limit that one of a pool's backends most recently proved. */
struct proven_limit {
    atomic_uint limit;
    _Atomic nanos base_latency;
    _Atomic nanos expires_at;
};

/* The clients of one priority that wait for a pool. */
struct priority_queue {
    struct list selections; /* oldest first, like every list of them */
    struct list untied;     /* those that are in no endpoint's `waiting` */
    unsigned count;
    struct codel codel;
    uint64_t shed;
};

struct pool_state {
    struct record record;
    atomic_bool is_for_url; /* the owner of each fetch reports its failures, so the pool does not */
    _Atomic uint64_t cursors[TIER_COUNT];
    _Atomic uint64_t picks;
    _Atomic uint64_t releases;
    _Atomic uint64_t answers;   /* that a client was still waiting for */
    _Atomic nanos usual_wait;   /* of those clients, as a moving median; 0 until there is one */
    _Atomic uint64_t abandoned; /* requests at backends whose clients gave up */
    _Atomic size_t size;
    _Atomic size_t subset_end; /* how many backends of the ranking the subset spans */
    atomic_uint serving_weights[TIER_COUNT];
    /* When a split may next try the pool, if all of its backends fail. */
    _Atomic nanos next_trial_at;
    _Atomic nanos averaged_at;
    _Atomic double average_load;  /* of the backends that report one */
    _Atomic nanos compares_until; /* until then, some request may be diverted to a peer */
    _Atomic nanos next_outage_test_at;
    atomic_bool may_have_outage; /* some backend's streak has been excused */
    atomic_uint waiting;
    atomic_bool sets_secure_cookies;
    struct counters counters;
    struct hedging hedging;

    /* Overload control; see shedding.h. */
    _Atomic nanos pressure_until;
    _Atomic nanos patience;       /* how long clients wait before they give up, under pressure */
    _Atomic nanos shedding_since; /* 0 while nothing is shed */
    _Atomic enum limit_stage trial_stage; /* of the backend that last showed a queue */
    _Atomic nanos trial_spreads_until;
    struct proven_limit proven;
    _Atomic nanos next_limit_log_at;

    /* The lock guards the fields below. It is taken to queue, to retry and to change a verdict, but
     * never for an ordinary pick. */
    pthread_mutex_t lock;
    const struct pool *current; /* in the newest generation */
    struct priority_queue queues[PRIORITY_COUNT];
    struct list wanted_endpoints; /* those that have clients in `waiting` */
    unsigned waiting_for_capacity;
    uint64_t queue_scan;
    nanos rescanned_at;
    nanos last_shed_at;
    uint64_t shed_before; /* the total at `shedding_since` */
    size_t loads_since_average;
    struct retry_budget retry_budget;
    nanos window_ends_at;

    /* Only the control thread uses these fields. */
    struct registry backends;
    struct registry endpoints;
    struct registry pickers;
    uint64_t listed_in; /* the last generation that had this pool */
    unsigned last_backend_id;
};

/* Whether clients are giving up on the pool, so that it serves the newest first. */
static inline bool pool_is_under_pressure(const struct pool_state *pool, nanos now)
{
    return now < LOAD_RELAXED(pool->pressure_until);
}

static inline bool pool_has_proven_limit(const struct pool_state *pool, nanos now)
{
    return now < LOAD_RELAXED(pool->proven.expires_at);
}

/* What belongs to a backend's name, and so survives a change of address. */
struct backend_state {
    struct record record;
    struct pool_state *pool;
    unsigned id;
    struct counters counters;
    struct counters latency;

    /* Only the control thread uses these fields. The first two are sums over the endpoints, as of
     * the last pool_state_sum_active. */
    unsigned active; /* without the orphans */
    unsigned orphans;
    uint64_t listed_in;
    nanos removed_at;
    struct address last_address;
};

enum verdict {
    VERDICT_CHECKING,
    VERDICT_UP,
    VERDICT_DOWN
};

/* One worker's connections to one endpoint that can take a request. */
struct idle_pool {
    alignas(CACHE_LINE) struct list h1; /* oldest first */
    struct list h2;
    unsigned h1_count : 31; /* the length of `h1` */
    bool carries_grpc : 1;  /* an HTTP/2 connection to the endpoint has carried gRPC */
    unsigned max_streams;   /* the endpoint's last SETTINGS_MAX_CONCURRENT_STREAMS */
    nanos idle_timeout;     /* how long the endpoint seems to keep an idle HTTP/1 connection */
    struct tls_session_cache tls_sessions;
};

static inline void idle_pool_init(struct idle_pool *idle_pool)
{
    *idle_pool = (struct idle_pool){.idle_timeout = FOREVER};
    list_init(&idle_pool->h1);
    list_init(&idle_pool->h2);
}

/* What backlog.c keeps for an endpoint. */
struct backlog {
    atomic_uint limit;                /* a copy of `concurrency.limit` */
    _Atomic uint32_t newest_answered; /* the number of a pick */
    atomic_bool holds;                /* clients wait for the limit */
    _Atomic nanos probe_interval;
    _Atomic nanos next_probe_at;
    pthread_mutex_t lock; /* guards `concurrency` */
    struct concurrency concurrency;
};

enum stall_kind {
    STALL_NONE,
    STALL_SILENT,
    STALL_SLOW,
};

/* What stall.c keeps for an endpoint. Each `pool_` field is a copy of one of the pool's counters.
 */
struct stall {
    _Atomic enum stall_kind kind;
    _Atomic nanos heard_at; /* its last answer, even if that came too late */

    /* Since it last served a client. */
    atomic_uint unserved;
    _Atomic nanos unserved_since;
    _Atomic uint64_t pool_picks_before;
    _Atomic uint64_t pool_answers_before;
    _Atomic uint64_t only_user; /* a hash of the one user who gave up; 0 if none, 1 if several */

    /* Since the first of a run of clients gave up. */
    atomic_uint abandoned;
    atomic_uint served;
    _Atomic uint64_t pool_abandoned_at_first;
    _Atomic uint64_t pool_answers_at_first;

    /* While it is stalled. */
    atomic_uint passed_trials;
    _Atomic nanos rest; /* how long a slow endpoint goes without a trial */
    _Atomic nanos rests_until;
    atomic_bool is_logged;
    _Atomic nanos next_log_at;
    _Atomic nanos tried_at;
    _Atomic uint64_t pool_picks_at_trial;
};

/* What recent_failures.c keeps for an endpoint. */
struct recent_failures {
    uint64_t count;
    uint64_t picks_before;
    nanos halved_at;
};

/* What is known about a backend at one address. The fields that every pick reads are kept together,
 * so that they share cache lines. */
struct endpoint {
    struct record record;
    struct backend_state *backend;
    struct address address;
    struct idle_pool *idle_pools; /* by worker */
    atomic_uint active;
    atomic_uint orphans;          /* the part of `active` that no client waits for */
    atomic_bool is_new;           /* added to a serving pool, and awaiting its first check */
    _Atomic enum verdict verdict; /* of the health checks */
    _Atomic nanos ejected_until;  /* by passive health; 0 when not ejected */
    atomic_uint failure_streak;
    atomic_bool is_failing;            /* blamed for passive_health.fall failures of the streak */
    atomic_bool has_latest_try_failed; /* in any way, even with a status of 500 */
    atomic_uint revocations;           /* rises to revoke every lease */
    _Atomic enum admin_state admin_state;
    _Atomic nanos limit_expires_at; /* of the concurrency limit in `backlog` */
    atomic_uint percent;            /* of its share, as its agent reports */
    _Atomic nanos slow_start_at;    /* 0 if it has never started slowly */

    _Atomic uint64_t picks;
    _Atomic nanos latency;
    _Atomic nanos answered_at;
    atomic_bool has_timed_out; /* its latest failed request was a timeout */
    _Atomic double load;
    _Atomic nanos load_expires;
    atomic_bool is_load_in_band; /* `load` came on a response, and not from a check */
    _Atomic uint64_t picks_at_report;
    _Atomic uint64_t pool_picks_at_report;
    _Atomic double share_at_report; /* 1 is the average */
    struct stall stall;
    struct backlog backlog;
    struct accept_queue accept_queue;
    struct failed_urls *_Atomic failed_urls; /* owned by comparison.c; NULL until a request fails */

    /* The pool's lock guards these fields, except `listed_in`. */
    uint64_t check_id; /* which check the verdict came from */
    uint64_t load_id;
    uint64_t full_in_scan;
    struct list waiting[PRIORITY_COUNT]; /* queued clients that can use no other endpoint */
    struct list wanted_link;
    unsigned contrary_checks;        /* results in a row that went against the verdict */
    unsigned failed_checks;          /* in a row */
    enum admin_state operator_state; /* as the operator set it */
    enum admin_state agent_state;
    bool agent_says_down;
    bool needs_slow_start; /* it starts slowly when it next comes up */
    struct failure_window window;
    nanos outlier_ejection_time; /* the length of its last ejection as an outlier */
    nanos outlier_until;
    nanos backoff;
    nanos changed_at;
    nanos failed_at;
    nanos streak_began_at;
    nanos next_warning_at; /* for "is failing but still tried" */
    /* A backend outside its tier did better, so no failure of its streak is excused. */
    bool is_in_outage;
    bool repeats_trial; /* its last trial did not count */
    bool has_warned;    /* about this streak */
    struct text reason;
    struct text last_failure;  /* of real traffic */
    struct text check_failure; /* of the latest check, if `failed_checks` is not 0 */
    struct recent_failures recent_failures;

    _Atomic uint64_t listed_in; /* written by the control thread */
};

void pool_states_init(struct registry *pools);

/* Frees the endpoints, backends and pools that nothing holds any more. */
void pool_states_sweep(struct registry *pools);

/* Brings every backend's `active` up to date. */
void pool_state_sum_active(const struct pool_state *pool);

/* These return NULL when memory runs out. */
struct pool_state *pool_state_hold(struct registry *pools, const char *name, unsigned workers);
struct endpoint *endpoint_hold(struct pool_state *pool, const char *name,
                               const struct address *address, unsigned workers);

enum backend_status endpoint_status(const struct endpoint *endpoint);

/* The endpoint's address as text, which its record's name has after the backend's. */
static inline struct slice endpoint_address_text(const struct endpoint *endpoint)
{
    return slice_of(endpoint->record.name + strlen(endpoint->backend->record.name) + strlen("\n"));
}

/* Finds the backend's endpoint by its address as text. Returns NULL if there is none. */
struct endpoint *endpoint_find(const struct backend_state *backend, const char *address);

/* The load that the endpoint last reported, or NAN if that is unknown or stale. */
double endpoint_load(const struct endpoint *endpoint, nanos now);

static inline bool endpoint_is_up(const struct endpoint *endpoint)
{
    return endpoint->verdict == VERDICT_UP && endpoint->ejected_until == 0;
}
