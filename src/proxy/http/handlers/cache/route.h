/* A route's cache, and how its requests are keyed there. The cache and purge handlers share this.
 */
#pragma once

#include "cache/cache.h"
#include "cache/fill.h"
#include "proxy/http/handlers/cache/source.h"
#include "proxy/http/pipeline.h"

struct cached_route {
    struct cache *cache;
    struct route_cache rules;
    struct upstream_target *target;
    uint64_t source; /* the part of a cache key that the route's settings decide */
    value_list keyed_values;
    bool keys_by_rewrite;
    bool keys_by_prefix;
    bool keys_by_local_address;
    struct codings codings;
};

/* For a stage's `compile`. Returns NULL if the route has no cache. */
const struct cached_route *cached_route_compile(struct pipeline_builder *builder);

/* The rest is for the client's worker, after the steps have edited the request. */

/* Sets the query's key, hash and source. An object is stored under its URL, and under a number that
 * stands for all else that the origin is told or that chooses the origin. That is its source. */
void cached_route_key(const struct cached_route *route, struct exchange *exchange,
                      struct query *query);

/* CDN-Loop (RFC 8586) lists the caches that a request has been through. */
bool cached_route_is_looping(const struct cached_route *route, const struct http_head *request);
void cached_route_add_loop_field(const struct cached_route *route, struct request_message *message);

/* Counts a request that has ended, and puts its result in the log entry if there is one. */
void cached_route_count(const struct cached_route *route, struct exchange *exchange,
                        enum cache_counter result, struct log_entry *entry);
