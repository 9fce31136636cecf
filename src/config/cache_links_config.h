/* Caches and link tables, as loaded by schema/cache_links.c. Any thread may read them. */
#pragma once

#include "base/networks.h"
#include "base/slice_list.h"
#include "base/units.h"
#include "config/common.h"

struct cache_config {
    struct section section;
    uint64_t size;
    uint64_t max_object;
    uint64_t max_spill;
    const char *dir;    /* NULL for a cache in memory only */
    uint64_t disk_size; /* 0 if the folder is only a copy of memory */
};

enum link_codes {
    LINK_CODES_HASH,
    LINK_CODES_COUNTER,
};

struct links_config {
    struct section section;
    const char *file; /* absolute, with the directory's symlinks resolved */
    unsigned status;
    enum link_codes codes;
    unsigned modulus;
    unsigned residue;
    const char *first_code;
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
    slice_list ignore_params; /* patterns */
};
