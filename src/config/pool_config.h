/* Pools and their backends, as loaded by schema/pool.c. Any thread may read them. */
#pragma once

#include "base/units.h"
#include "config/fastcgi_config.h"
#include "config/health_config.h"
#include "io/proxy_header.h"
#include "route/request.h"
#include "upstream/pick/picker.h"

struct passive_config {
    struct section section;
    unsigned fall; /* 0: never */
    nanos backoff;
    nanos max_backoff;
    double outlier_ratio; /* 0: never */
    nanos outlier_time;
};

/* The operator's choice of whether a backend gets traffic, whatever its health. */
enum admin_state {
    ADMIN_STATE_ENABLED,
    ADMIN_STATE_DRAINING, /* serves only clients that have its sticky cookie */
    ADMIN_STATE_DISABLED,
    ADMIN_STATE_UNSET,
};

extern const char *const admin_state_names[];

#define MAX_WEIGHT 1000

struct backend_config {
    struct section section;
    struct address_config address;
    unsigned weight;
    unsigned max_connections; /* 0: no limit */
    bool backup;
    unsigned health_port;
    struct key_range range;

    /* The fields below come from DNS and from the operator's commands, not from the file. */
    const char *declared_name;
    /* The backend's name before DNS went from one address to several, or back. */
    const char *alias;
    const char *unresolved; /* why the backend has no address, or NULL */
    enum admin_state admin_state;
    bool has_weight_override;
};

struct pool_timeouts {
    struct section section;
    nanos connect;
    nanos queue;
    nanos response;
    nanos stream;
    nanos idle;
};

struct sticky_config {
    struct section section;
    const char *cookie; /* NULL when the pool is not sticky */
    const char *secret;
    nanos max_age;
};

struct budget_config {
    struct section section;
    struct fraction share;
    struct rate floor;
};

struct hedge_config {
    struct section section;
    bool enabled;
    nanos after; /* 0: the pool's p95 */
    struct fraction budget;
};

static inline bool hedge_is_on(const struct hedge_config *hedge)
{
    return hedge->section.is_present && hedge->enabled;
}

enum overload {
    OVERLOAD_AUTO,
    OVERLOAD_OFF
};

enum on_down {
    ON_DOWN_NEXT,
    ON_DOWN_FAIL
};
enum all_down {
    ALL_DOWN_REJECT,
    ALL_DOWN_TRY_ALL
};

enum ring_style {
    RING_EVENKEEL,
    RING_LIBMEMCACHED,
    RING_NGINX
};

#define MAX_RETRIES 10

struct pool_config {
    struct section section;
    const struct picker_kind *balance;
    struct key_source hash_key;
    enum ring_style ring;
    double bounded_load; /* 0: off */
    nanos slow_start;
    unsigned subset; /* 0: all */
    enum on_down on_down;
    enum all_down all_down;
    struct reference fallback_pool;
    unsigned retries;
    status_list retry_on;
    struct budget_config retry_budget;
    enum overload overload;
    struct hedge_config hedge;
    unsigned max_queue;
    unsigned max_idle;
    enum backend_protocol protocol;
    struct fastcgi_config fastcgi;
    struct backend_tls tls;
    enum proxy_version send_proxy_protocol;
    struct sticky_config sticky;
    struct pool_timeouts timeouts;
    ARRAY_OF(struct backend_config) backends;
    struct health_config health;
    struct passive_config passive_health;
};

/* Whether each backend must have exactly one address. Such a pool's picker depends on the order of
 * the backends or on their key ranges, and the addresses of one DNS name have neither. */
static inline bool pool_needs_one_address(const struct pool_config *pool)
{
    return pool->balance->depends_on_order || pool->balance->covers_key;
}
