/* A frontend is a listener as one generation declares it, with every name resolved. The control
 * thread builds it, and it is then immutable. */
#pragma once

#include "auth/kind.h"
#include "limit/application.h"
#include "proxy/listener.h"
#include "upstream/pool/pool.h"

struct route {
    const struct route_config *config; /* empty for the default route */
    const struct frontend *frontend;
    const struct pool *pool; /* its own or the listener's; NULL if there is neither */
    limit_list limits;       /* the listener's and its own */
    bool needs_key;          /* an API key */
    const struct authenticator *authenticator; /* NULL unless requests must sign in */
    struct cache *cache;                       /* or NULL */
    struct pipeline *pipeline;                 /* NULL on a TCP listener */
    struct route_state *state;
    ARRAY_OF(const struct fastcgi_config *) fastcgi; /* of each FastCGI pool that it may reach */
};

struct frontend {
    const struct listener_config *config;
    struct listener *listener;
    struct route default_route; /* for connections and requests that no route matches */
    struct route *routes;       /* in the order of the configuration's `routes` */
    struct bind *binds;         /* in the order of `bind` */
    bool protects_by_path;      /* the path may decide whether a request is refused or limited */
    bool protects_by_method;    /* and so may the method */
    bool authenticates;         /* some route has an authenticator */
    const struct applications *applications;
    ARRAY_OF(const struct frontend *) passthroughs; /* TCP listeners that route TLS here by name */
};

/* The route whose settings this one inherits: its outer route, or else the listener's default
 * route. NULL for that default route. */
static inline const struct route *route_parent(const struct route *route)
{
    const struct frontend *frontend = route->frontend;
    if (route->config->outer)
        return &frontend->routes[route->config->outer - frontend->config->routes.items];
    return route == &frontend->default_route ? NULL : &frontend->default_route;
}

/* The route's own `max_body`, or else the one that it inherits. 0 if there is none. */
static inline uint64_t route_max_body(const struct route *route)
{
    const struct listener_config *listener = route->frontend->config;
    for (; route; route = route_parent(route)) {
        if (route->config->http.max_body > 0)
            return route->config->http.max_body;
    }
    return listener->http.max_body;
}

static inline bool route_answers_itself(const struct route *route)
{
    return route->config->redirect.section.is_present || route->config->respond.section.is_present;
}

/* Whether the route sends requests to a pool or a split. */
static inline bool route_forwards(const struct route *route)
{
    return (route->pool || route->config->split.count > 0) && !route_answers_itself(route);
}

static inline struct codings route_codings(const struct route *route)
{
    const struct route_config *own = route->config;
    bool has_own = own->section.is_present && !own->http.compress.inherits;
    return (has_own ? own->http.compress : route->frontend->config->http.compress).codings;
}

static inline bool route_compresses(const struct route *route)
{
    return route_codings(route).count > 0;
}

/* Whether a backend or a file system interprets the path of the route's requests. */
static inline bool route_passes_path_on(const struct route *route)
{
    return route_forwards(route) || route->config->files.section.is_present;
}

/* Whether it matters that a backend might read a request's path differently from the router. */
static inline bool route_checks_other_readings(const struct route *route)
{
    return route_passes_path_on(route) &&
           (route->frontend->protects_by_path || route_has_path_match(route->config) ||
            route->config->replace_prefix.section.is_present);
}

/* Whether it matters that a backend might ignore the case of a method. */
static inline bool route_checks_method(const struct route *route)
{
    return route_forwards(route) && route->frontend->protects_by_method;
}

/* Returns NULL if the budget for routing ran out, in which case no route may serve. */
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
    if (!router)
        return &frontend->default_route;
    struct route_match match = router_match(router, request);
    request->groups = match.groups;
    return frontend_route_of(frontend, match);
}

/* One address of a listener. */
struct bind {
    const char *address;
    const struct frontend *frontend;
};

struct bind_index {
    struct table by_address;
    struct table by_listener; /* the first bind of each listener */
};
