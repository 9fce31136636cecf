/* Changes an endpoint's state after a health check or a reload, and logs each change. Any thread
 * may call these. */
#pragma once

#include "base/events.h"
#include "upstream/pool/pool.h"

/* What an agent check reported. Whatever the agent did not mention stays as it was. */
struct agent_report {
    bool is_present;
    enum verdict verdict; /* VERDICT_CHECKING if the agent gave none */
    enum admin_state admin_state;
    bool has_percent;
    unsigned percent;
};

struct check_result {
    uint64_t check_id;
    bool passed;
    const char *reason;
    double load; /* NAN when unknown */
    struct agent_report agent;
    bool has_wrong_role;
};

/* Identifies a backend's health check. Two checks that could disagree about one endpoint have
 * different ids. Returns 0 if there is no check. */
uint64_t health_check_id(const struct pool_config *pool, const struct backend_config *backend);

static inline enum proxy_version health_proxy_version(const struct pool_config *pool)
{
    return pool->health.send_proxy_protocol ? pool->send_proxy_protocol : PROXY_OFF;
}

static inline struct event_subject about_backend(const struct endpoint *endpoint)
{
    const struct backend_state *backend = endpoint->backend;
    return ABOUT(EVENT_BACKEND, backend->pool->record.name, backend->record.name);
}

/* Returns true if the endpoint's leases were revoked. The caller must then wake the workers. */
bool health_record_check(struct endpoint *endpoint, const struct health_config *health,
                         struct check_result *result, nanos now);

/* Whether the endpoint is up although its latest try or its latest check failed. The caller holds
 * the pool's lock. */
bool health_is_failing(const struct endpoint *endpoint);

/* Writes why the endpoint is in its state, or how it has failed lately although it is up, and
 * whether the operator or an agent has drained or disabled it. The caller holds the pool's lock,
 * and `out` is empty. */
void health_describe(const struct endpoint *endpoint, struct text *out);

/* For passive.c, which holds the pool's lock. The first records why the state changed. The second
 * logs the change and applies it to slow start, the shares and the queue. */
PRINTF_LIKE(3)
void health_set_reason(struct endpoint *endpoint, nanos now, const char *format, ...);
void health_publish_change(struct endpoint *endpoint, nanos now);

/* Applies a new configuration to the endpoint, and forgets the results that no longer hold. The
 * caller holds the pool's lock. */
void health_apply_config(const struct backend *backend, const struct pool_config *pool,
                         bool was_listed, nanos now);

/* What the previous process knew of an endpoint, before an upgrade. */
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

/* Does nothing unless the endpoint's health check is the same as in the previous process. */
void health_inherit(struct endpoint *endpoint, const struct inherited_health *health);
