/* How a server's standing changes: by health checks and by reloads. Each change is
 * one line in the log. Any thread may call these. */
#pragma once

#include "upstream/pool/pool.h"

/* What an agent said. Whatever it did not say stays as it was. */
struct agent_report {
    bool is_present;
    enum verdict verdict; /* VERDICT_CHECKING if unsaid */
    enum duty duty;
    bool has_percent;
    unsigned percent;
};

struct check_result {
    uint64_t check_id;
    bool passed;
    const char *reason;
    double load; /* NAN when unknown */
    struct agent_report agent;
};

/* Differs for two checks that could disagree about one server; 0 for no check at all. */
uint64_t health_check_id(const struct pool_config *pool, const struct backend_config *backend);

static inline enum proxy_version health_proxy_version(const struct pool_config *pool)
{
    return pool->health.send_proxy_protocol ? pool->send_proxy_protocol : PROXY_OFF;
}

/* Returns true if it revoked the server's leases; the workers must then be told to look. */
bool health_record_check(struct endpoint *endpoint, const struct health_config *health,
                         struct check_result *result, nanos now);

/* Why it is in its state, or how it is failing although it is up, and any order that it is under.
 * The caller holds the pool's lock, and `out` is empty. */
void health_describe(const struct endpoint *endpoint, struct text *out);

/* For passive.c, which holds the pool's lock: why the state has changed, and making that known. */
PRINTF_LIKE(3)
void health_set_reason(struct endpoint *endpoint, nanos now, const char *format, ...);
void health_publish_change(struct endpoint *endpoint, nanos now);

/* Keeps only what is still true under a new declaration. The caller holds the pool's lock. */
void health_apply_config(const struct backend *backend, const struct pool_config *pool,
                         bool was_listed, nanos now);

/* What the process before this one knew of a server. */
struct inherited_health {
    uint64_t check_id;
    bool is_up;
    nanos changed_at;
    nanos ejected_until;
    nanos backoff;
    nanos slow_start_at;
    struct agent_report agent;
    const char *reason;
};

/* It is ignored unless the check is the same. */
void health_inherit(struct endpoint *endpoint, const struct inherited_health *health);
