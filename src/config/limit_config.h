/* Limits and the Redis server that shares them, as loaded by schema/limit.c. Any thread may read
 * them. */
#pragma once

#include "base/networks.h"
#include "config/common.h"
#include "limit/meter/meter.h"
#include "route/request.h"

enum on_excess {
    ON_EXCESS_REJECT,
    ON_EXCESS_QUEUE
};
enum on_redis_failure {
    ON_FAILURE_LOCAL,
    ON_FAILURE_ALLOW,
    ON_FAILURE_REJECT
};

/* The most limits that one listener, route or application may list. */
#define MAX_LIMITS_PER_LIST 8
#define MAX_LIMITS_PER_REQUEST (3 * MAX_LIMITS_PER_LIST)

struct limit_config {
    struct section section;
    const struct meter_kind *algorithm;
    struct rate rate; /* its period is 0 if the limit has no rate */
    unsigned burst;
    unsigned cells;
    unsigned max_in_flight; /* 0: no limit */
    struct key_source key;
    bool is_key_hidden; /* the key is a parameter that the access log masks */
    enum on_excess on_excess;
    nanos max_wait;
    unsigned max_queue;
    unsigned max_keys;
    network_set exempt;
    bool headers;
    bool dry_run;
    bool shared;
    enum on_redis_failure on_redis_failure;
};

struct redis_config {
    struct section section;
    struct address_config address;
    nanos timeout;
    const char *user;
    const char *password;
    unsigned database;
    const char *prefix;

    /* The daemon sets the fields below when it builds a generation. If `address` is a host name,
     * the daemon also fills in the resolved address. */
    const char *unresolved; /* why the host name has no address, or NULL */
    uint64_t limits_id;     /* changes with the names and algorithms of the shared limits */
};
