/* Caches and link tables, as loaded from the rows of schema_edge.c. */
#pragma once

#include "base/networks.h"
#include "base/units.h"
#include "config/common.h"

struct cache_config {
    struct section section;
    uint64_t size;
    uint64_t max_object;
    const char *dir; /* NULL for memory alone */
};

struct links_config {
    struct section section;
    const char *file; /* absolute, with one spelling for one file */
    unsigned status;
};

struct route_cache {
    struct section section;
    struct reference name;
    nanos ttl;
    nanos stale_if_error;
    bool heuristic;
    bool set_cookie;
    bool pass_purges_on;
    network_set purge_from;
};
