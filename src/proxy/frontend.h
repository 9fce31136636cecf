/* A listener as one generation declares it, with every name resolved and every default inherited.
 * Immutable once built. */
#pragma once

#include "base/refcount.h"
#include "base/sample/sampler.h"
#include "cache/cache.h"
#include "limit/application.h"
#include "proxy/listener.h"
#include "shortlink/table.h"
#include "upstream/pool/pool.h"

struct split {
    const struct pool *pools[MAX_SPLIT_POOLS];
    const struct picker *picker;
    _Atomic uint64_t ticket;
};

/* What becomes of the clients of one route. */
struct route {
    const struct route_config *config; /* an empty one for the listener's own plan */
    const struct pool *pool;           /* NULL if none serves them */
    struct split *split;
    limit_list limits;
    bool needs_key;
    bool compresses;
    uint64_t max_body;
    struct cache *cache;
    uint64_t cache_source;
    struct link_table *links;
    unsigned links_status;
    struct route *mirror;   /* for the copies, if any */
    struct sampler sampler; /* of a mirror's plan */
};

struct frontend {
    const struct listener_config *config;
    struct listener *listener;
    struct route default_route; /* for TCP, and for requests that no route takes */
    struct route *routes;       /* in the order of the file */
    struct bind *binds;         /* in the order of `bind` */
    bool protects_by_path;      /* the path may decide whether a request is refused or limited */
    const struct applications *applications;
    ARRAY_OF(const struct frontend *) passthroughs; /* TCP listeners that route TLS here by name */
};

static inline bool route_answers_itself(const struct route *route)
{
    return route->config->redirect.section.is_present || route->config->respond.section.is_present;
}

/* NULL if the work of routing ran out, so that no route may serve. */
static inline const struct route *frontend_route_of(const struct frontend *frontend,
                                                    struct route_match match)
{
    if (match.index == ROUTE_NONE)
        return &frontend->default_route;
    return match.is_undecided ? NULL : &frontend->routes[match.index];
}

static inline const struct route *frontend_route(const struct frontend *frontend,
                                                 struct request *request)
{
    const struct router *router = frontend->config->router;
    return router ? frontend_route_of(frontend, router_match(router, request))
                  : &frontend->default_route;
}

/* One address of a listener. */
struct bind {
    const char *address;
    const struct frontend *frontend;
};

struct bind_index {
    struct table by_address;
    struct table by_listener; /* the first of each */
};

/* One worker's hold on a generation. */
struct generation_ref {
    struct refcount refs;
    uint64_t number;
    const struct bind_index *binds;
};
