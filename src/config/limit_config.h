/* Limits and their Redis, as loaded from the rows of schema_limit.c. */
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

/* A listener, a route and an application may each name so many. */
#define MAX_LIMITS_PER_LIST 8
#define MAX_LIMITS_PER_REQUEST (3 * MAX_LIMITS_PER_LIST)

struct limit_config {
    struct section section;
    const struct meter_kind *algorithm;
    struct rate rate; /* with no period when there is none */
    unsigned burst;
    unsigned cells;
    unsigned max_in_flight; /* 0: no limit */
    struct key_source key;
    bool is_key_hidden; /* it is a parameter that the access log masks */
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

    /* Not from the file: a generation sets these, and the address of a host name. */
    const char *unresolved; /* why the name has no address, if it has none */
    uint64_t limits_id;     /* changes with the names and algorithms of the shared limits */
};
