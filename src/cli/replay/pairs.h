/* Opens an offline proxy of the old and of the new file, and pairs up their listeners, routes,
 * pools, limits and API keys. Only the main thread may call these. */
#pragma once

#include "cli/model/offline_proxy.h"
#include "cli/replay/stand_ins.h"
#include "daemon/runtime/runtime.h"

enum side {
    OLD,
    NEW,
    SIDES
};

/* What is known of a route of the new file. */
struct route_pair {
    const struct route_config *old; /* the same route in the old file, or NULL */
    bool is_unmoved; /* it has the same conditions, and the same place among such routes */
};

/* A listener of the old file, and the one that its clients reach in the new file. */
struct listener_pair {
    const struct listener_config *sides[SIDES]; /* the new one is NULL if it is gone */
    struct route_pair *routes;                  /* in the order of the new listener's routes */
    bool *has_unmoved;                          /* for each old route: whether it is unmoved */
    struct table old_routes;                    /* by name */
    struct route_index *indexes;                /* for guesses.c */

    /* For each route of each file: the other file has it with the same settings, pools and limits.
     * These are NULL if something has changed that any request might meet. */
    bool *is_unchanged[SIDES];

    /* What the routes or the access rules of either file look at. */
    bool uses_clients;
    bool uses_hosts;
    bool uses_server_names;

    /* What the replay has met. */
    uint64_t replayed;
    bool has_own_lines;
    bool has_virtual_hosts;
    struct {
        bool has_changed;       /* a limit that differs between the files */
        bool has_whole_seconds; /* the times at such a limit */
        uint64_t in_log;        /* refusals by limits, in evenkeel's own lines */
        uint64_t in_replay;     /* of those lines through the old file */
    } limited;
};

typedef ARRAY_OF(struct slice) key_list;

struct pairs {
    struct offline_proxy *proxies[SIDES];
    const struct config *configs[SIDES];
    ARRAY_OF(struct listener_pair) listeners;
    struct table listeners_by_name;
    struct table applications[SIDES]; /* by name */
    bool differ;                      /* some setting does; for the caller to set */
    bool changes_application_limits;
    bool *signs_in_alike; /* for each old entry under `auth`, a row with each new one */
    bool *places_alike;   /* for each new pool: each key stays at its backend */
    bool *counts_alike;   /* for each new limit: the old file has it, with the same settings */
    bool has_rates;       /* some limit of either file has a rate */
    struct table keys; /* by the name of an old application: a key_list with one key of each kind */
    key_list trial_keys; /* keys that fare differently in the two files, and then some others */
    size_t changed_keys; /* how many of those fare differently */
    struct arena arena;
};

/* Takes over both configurations. Returns false if memory or descriptors ran out. Call pairs_close
 * even then. */
bool pairs_open(struct pairs *pairs, struct config *old, struct config *new);
void pairs_close(struct pairs *pairs);

/* Whether these are one route, though perhaps under two numbers. */
bool pair_is_same_route(const struct listener_pair *pair, const struct route *old,
                        const struct route *new);

static inline bool networks_are_alike(const network_set *a, const network_set *b)
{
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->items, b->items, a->count * sizeof *a->items) == 0);
}
