/* The daemon's state at one moment, as plain values, and its three renderings. Any thread may
 * render a snapshot. */
#pragma once

#include "base/arena.h"
#include "base/clock.h"
#include "base/events.h"
#include "base/text.h"
#include "observe/failures.h"
#include "observe/history.h"
#include "observe/route_counters.h"
#include "route/priority.h"

enum backend_status {
    STATE_CHECKING,
    STATE_UP,
    STATE_DOWN,
    STATE_DRAINING,
    STATE_DISABLED,
    BACKEND_STATE_COUNT,
};

extern const char *const backend_state_names[BACKEND_STATE_COUNT];

struct backend_snapshot {
    const char *name;
    const char *address;
    enum backend_status state;
    const char *reason;
    const char *last_failure; /* NULL if there has been none */
    nanos time_since_failure;
    unsigned failure_streak;
    bool is_failing; /* it is not down, but its latest try or check failed */
    nanos time_in_state;
    unsigned weight;
    bool backup;
    const char *override; /* drain, disable or weight; NULL if there is none */
    bool in_subset;
    double strength;       /* the fraction of its share that slow start or an agent leaves it */
    double intended_share; /* of the pool's picks, from 0 to 1; NAN if its picker has no shares */
    unsigned active;
    unsigned abandoned_active;  /* requests that it still works on, though no client waits */
    unsigned concurrency_limit; /* 0 if it has none */
    bool is_stalled;
    double load; /* NAN when unknown */
    uint64_t counts[BACKEND_COUNTER_COUNT];
    struct histogram latency;
};

static inline bool backend_snapshot_is_limited(const struct backend_snapshot *backend)
{
    return backend->state == STATE_UP && backend->concurrency_limit != 0;
}

struct pool_snapshot {
    const char *name;
    const char *balance;         /* NULL once a reload has removed the pool */
    const char *shedding_reason; /* NULL unless the pool is shedding */
    nanos time_shedding;
    uint64_t queued[PRIORITY_COUNT];
    uint64_t shed[PRIORITY_COUNT];
    uint64_t counts[POOL_COUNTER_COUNT];
    ARRAY_OF(struct backend_snapshot) backends;
};

static inline uint64_t sum_of_priorities(const uint64_t counts[PRIORITY_COUNT])
{
    return counts[PRIORITY_LOW] + counts[PRIORITY_NORMAL] + counts[PRIORITY_HIGH];
}

/* Of all listeners together. */
#define MAX_LISTED_ROUTES 250

/* The rows that are no single route of the file. */
#define NO_ROUTE "(none)"
#define OTHER_ROUTES "(other)"
#define REMOVED_ROUTES "(removed)"
#define SPECIAL_ROUTE_COUNT 3

enum route_view {
    ROUTES_LISTED,      /* the rows add up to the listener */
    ROUTES_ALL,         /* the same, with no route omitted */
    ROUTES_FOR_METRICS, /* a row only ever moves by its own traffic */
};

struct status_count {
    unsigned status;
    uint64_t count;
};

struct route_snapshot {
    const char *name;
    uint64_t id; /* 0 for a sum of routes */
    ARRAY_OF(const char *) pools;
    bool is_tcp;
    bool has_cache;
    uint64_t counts[LISTENER_COUNTER_COUNT];
    struct histogram latency;
    uint64_t cache_results[CACHE_RESULT_COUNT];
    ARRAY_OF(struct status_count) statuses; /* in rising order, and without zeros */
};

void route_snapshot_set_counts(struct route_snapshot *route, const struct route_totals *totals,
                               struct arena *arena);

/* The first counter of each family that a route has, apart from its requests and responses. */
extern const unsigned route_families[6];

struct listener_snapshot {
    const char *name;
    unsigned active;
    bool is_tcp;
    bool has_routes;
    uint64_t counts[LISTENER_COUNTER_COUNT];
    struct histogram latency;
    ARRAY_OF(struct route_snapshot) routes;
    size_t routes_omitted;
    const struct listener_history *history;
};

struct limit_snapshot {
    const char *name;
    size_t keys;
    size_t waiting;
    uint64_t counts[LIMIT_COUNTER_COUNT];
};

struct application_snapshot {
    const char *name;
    uint64_t counts[APPLICATION_COUNTER_COUNT];
};

struct cache_snapshot {
    const char *name;
    size_t objects;
    size_t bytes;
    size_t size;
    struct {
        size_t objects;
        uint64_t bytes;
        uint64_t size; /* 0 without disk_size */
        size_t index_bytes;
        size_t unwritten;
        bool is_loading;
    } disk;
    uint64_t counts[CACHE_COUNTER_COUNT];
};

struct links_snapshot {
    const char *name;
    size_t links;
    uint64_t counts[LINKS_COUNTER_COUNT];
};

struct name_snapshot {
    const char *name;
    size_t records;
    const char *error; /* of the last lookup, or NULL */
};

enum certificate_source {
    SOURCE_FILE,
    SOURCE_ACME,
    SOURCE_CLIENT_CA,
    SOURCE_CLIENT_CRL
};

extern const char *const certificate_source_names[];

/* A certificate that is presented, or a file that clients are judged by. Times are 0 if unknown. */
struct certificate_snapshot {
    const char *file; /* for ACME, "acme:" and the names */
    enum certificate_source source;
    const char *names; /* printable lines; for a revocation list, its issuers */
    const char *error; /* why it was not renewed; NULL if nothing failed */
    time_t valid_from;
    time_t expires_at;
    time_t next_try;
    double days_left; /* NAN without `expires_at` */
    bool expires_soon;
};

static inline bool is_client_trust(const struct certificate_snapshot *certificate)
{
    return certificate->source >= SOURCE_CLIENT_CA;
}

struct redis_snapshot {
    bool is_used;
    bool is_up;
    uint64_t outages;
};

struct worker_snapshot {
    unsigned active;
    uint64_t served;
};

struct reload_snapshot {
    const char *error;         /* of the last reload; NULL if it was applied */
    const char *needs_restart; /* settings in the file that are not in force; NULL if none */
    uint64_t failures;
};

struct history_snapshot {
    bool is_kept;
    size_t length;
    nanos age; /* of the end of the last interval */
};

struct snapshot {
    struct arena arena;
    enum route_view route_view; /* chosen before the snapshot is filled */
    nanos taken_at;
    uint64_t generation;
    size_t generations_alive;
    bool ready;
    nanos uptime;
    uint64_t dropped_log_lines;
    uint64_t dropped_access_records;
    uint64_t exported_spans;
    uint64_t dropped_spans;
    uint64_t buffered_in_memory;
    uint64_t buffered_on_disk;
    struct reload_snapshot reload;
    int pid;
    event_list events;
    ARRAY_OF(struct name_snapshot) names;
    ARRAY_OF(struct certificate_snapshot) certificates;
    ARRAY_OF(struct worker_snapshot) workers;
    ARRAY_OF(struct listener_snapshot) listeners;
    ARRAY_OF(struct pool_snapshot) pools;
    ARRAY_OF(struct limit_snapshot) limits;
    ARRAY_OF(struct application_snapshot) applications;
    ARRAY_OF(struct cache_snapshot) caches;
    ARRAY_OF(struct links_snapshot) links;
    struct redis_snapshot redis;
    struct failure_report failures;
    struct history_snapshot history;
};

void snapshot_as_table(const struct snapshot *snapshot, struct text *out);
void snapshot_as_json(const struct snapshot *snapshot, struct text *out);
void snapshot_as_prometheus(const struct snapshot *snapshot, struct text *out);

/* certificates.c; these need only `snapshot->certificates`. */
void certificates_as_table(const struct snapshot *snapshot, struct text *out);
void certificates_as_json(const struct snapshot *snapshot, struct text *out);
void certificates_put_json(struct json_writer *json, const struct snapshot *snapshot);
void certificate_add_names(struct text *out, const struct certificate_snapshot *certificate,
                           const char *separator);
