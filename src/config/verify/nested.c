/* An inner route gets a copy of its outer route's match, pool and limits, and of each setting that
 * it could override. Access rules, edits, max_body and error pages stay with the outer route, and
 * are reached through it. */
#include "config/verify/nested.h"

#include <stdio.h>

#include "config/schema/schema.h"
#include "config/verify/verify.h"
#include "route/path.h"

#define MAX_MATCH_PAIRS 1000000

typedef bool covers_function(struct slice pattern, struct slice other);

/* How to tell that an inner route's item lies within an outer route's. NULL for a key of `match`
 * that only one of the two may have. */
static covers_function *covers_function_of(const struct setting *setting)
{
    return setting->type == &host_pattern_type   ? host_pattern_covers
           : setting->type == &path_pattern_type ? pattern_covers
                                                 : NULL;
}

static bool is_within(const slice_list *inner, const slice_list *outer, covers_function *covers)
{
    ARRAY_EACH (item, *inner) {
        bool is_covered = item->length == 0; /* an invalid item has been reported */
        ARRAY_EACH (pattern, *outer)
            is_covered = is_covered || pattern->length == 0 || covers(*pattern, *item);
        if (!is_covered)
            return false;
    }
    return true;
}

static void inherit_match_key(struct reader *reader, const struct setting *setting,
                              struct match_config *inner, const struct match_config *outer)
{
    void *own = (char *)inner + setting->offset;
    const void *inherited = (const char *)outer + setting->offset;
    if (!is_key_set(&inner->section, setting->name)) {
        memcpy(own, inherited,
               setting->shape == SHAPE_LIST ? sizeof(struct any_array) : setting->type->size);
        return;
    }
    struct position position = position_of(&inner->section, setting->name);
    struct position of_outer = position_of(&outer->section, setting->name);
    covers_function *covers = covers_function_of(setting);
    if (!covers)
        report_error(reader->problems, position,
                     "the outer route matches on %s too, on %s; keep it in one of the two",
                     setting->name, line_seen_from(position, of_outer).string);
    else if (!is_within(own, inherited, covers))
        report_error(reader->problems, position,
                     "this %s is not within the outer route's, on %s; write it in full, or add it "
                     "there",
                     setting->name, line_seen_from(position, of_outer).string);
}

static void inherit_match(struct reader *reader, struct route_config *inner)
{
    ARRAY_EACH (setting, match_section) {
        if (is_key_set(&inner->outer->match.section, setting->name))
            inherit_match_key(reader, setting, &inner->match, &inner->outer->match);
    }
}

static bool lists_limit(const reference_list *limits, const char *name)
{
    ARRAY_EACH (limit, *limits) {
        if (name && limit->name && strcmp(limit->name, name) == 0)
            return true;
    }
    return false;
}

static void inherit_limits(struct reader *reader, struct route_config *inner)
{
    const reference_list *inherited = &inner->outer->limits;
    reference_list all;
    if (inherited->count == 0 || inherited->count > MAX_LIMITS_PER_LIST ||
        !ARENA_ARRAY(reader->arena, all, inherited->count + inner->limits.count))
        return;
    ARRAY_EACH (limit, *inherited)
        all.items[all.count++] = *limit;
    ARRAY_EACH (limit, inner->limits) {
        if (!lists_limit(inherited, limit->name))
            all.items[all.count++] = *limit;
    }
    if (all.count <= MAX_LIMITS_PER_LIST)
        inner->limits = all;
    else
        report_error(reader->problems, position_of(&inner->section, "limits"),
                     "a route and its outer route have at most %d limits together; use fewer",
                     MAX_LIMITS_PER_LIST);
}

static bool has_action(const struct route_config *route)
{
    return is_key_set(&route->section, "pool") || is_key_set(&route->section, "split") ||
           route_has_local_action(route);
}

/* The listener's pool may be another site's, so it is no default where the outer route serves its
 * own requests in some other way. */
static void inherit_pool(struct reader *reader, struct route_config *inner)
{
    const struct route_config *outer = inner->outer;
    if (has_action(inner))
        return;
    inner->pool = outer->pool;
    inner->split = outer->split;
    inner->split_key = outer->split_key;
    if (route_has_local_action(outer) && !outer->pool.name && outer->split.count == 0 &&
        !reader->problems->has_error)
        report_error(reader->problems, inner->section.node->position,
                     "this route does nothing, since it inherits only a pool or a split; add pool, "
                     "split, redirect or respond, or links or files");
}

static void inherit_timeouts(struct route_timeouts *own, const struct route_timeouts *outer)
{
    own->response = own->response ? own->response : outer->response;
    own->stream = own->stream ? own->stream : outer->stream;
    own->body = own->body ? own->body : outer->body;
    own->tunnel = own->tunnel ? own->tunnel : outer->tunnel;
}

static void inherit_http_options(struct http_options *own, const struct http_options *outer)
{
    if (own->auth.kind == AUTH_INHERIT)
        own->auth = outer->auth;
    if (own->compress.inherits)
        own->compress = outer->compress;
    if (own->buffer.request == BUFFER_REQUEST_INHERIT)
        own->buffer.request = outer->buffer.request;
    if (own->buffer.response == BUFFER_RESPONSE_INHERIT)
        own->buffer.response = outer->buffer.response;
}

static void inherit_settings(struct reader *reader, struct route_config *inner,
                             const struct route_config *outer)
{
    inner->outer = outer;
    inner->access.outer = &outer->access;
    inner->section.name = ARENA_JOIN(reader->arena, slice_of(outer->section.name), SLICE("."),
                                     slice_of(inner->section.name))
                              .data;
    inherit_pool(reader, inner);
    inherit_limits(reader, inner);
    inherit_timeouts(&inner->timeouts, &outer->timeouts);
    inherit_http_options(&inner->http, &outer->http);
    inner->priority = priority_or(inner->priority, outer->priority);
    if (inner->logging == LOGGING_INHERIT)
        inner->logging = outer->logging;
}

static void refuse_uninherited_settings(struct reader *reader, const struct route_config *outer)
{
    static const char *const not_inherited[] = {"replace_prefix", "rewrite",   "mirror",
                                                "cache",          "bandwidth", "accel_redirect"};
    for (size_t i = 0; i < LENGTH_OF(not_inherited); i++)
        refuse_if_set(reader, &outer->section, not_inherited[i],
                      "is not inherited, so it cannot stand beside routes; move it to each inner "
                      "route that needs it, such as a last one without match");
}

static size_t size_of_match(const struct route_config *route)
{
    return route->match.section.node ? route->match.section.node->expanded_nodes : 1;
}

/* Each item of the outer match is compared or paired with each item of each inner one. */
static bool check_size(struct reader *reader, const struct route_config *outer)
{
    uint64_t pairs = 0;
    ARRAY_EACH (inner, outer->inner_routes)
        pairs += (uint64_t)size_of_match(outer) * size_of_match(inner);
    if (pairs > MAX_MATCH_PAIRS)
        report_error(reader->problems, position_of(&outer->section, "match"),
                     "the keys and values of this match times those of its inner routes' matches "
                     "come to over %d; use fewer",
                     MAX_MATCH_PAIRS);
    return pairs <= MAX_MATCH_PAIRS;
}

/* The networks are sorted before a route is copied, since the copies share the lists. */
static void prepare_routes(struct reader *reader, route_list *routes)
{
    ARRAY_EACH (route, *routes) {
        char number[24];
        snprintf(number, sizeof number, "%zu", (size_t)(route - routes->items) + 1);
        if (!route->section.name)
            route->section.name = ARENA_JOIN(reader->arena, slice_of(number)).data;
        networks_normalise(&route->match.rule.clients);
        networks_normalise(&route->cache.purge_from);
        prepare_routes(reader, &route->inner_routes);
    }
}

static void add_with_inner_routes(struct reader *reader, const struct route_config *written,
                                  route_list *routes)
{
    struct route_config *outer = &routes->items[routes->count + written->inner_routes.count];
    *outer = *written;
    if (route_is_outer(outer))
        refuse_uninherited_settings(reader, outer);
    bool is_small_enough = check_size(reader, outer);
    ARRAY_EACH (route, written->inner_routes) {
        struct route_config *inner = &routes->items[routes->count++];
        *inner = *route;
        inherit_settings(reader, inner, outer);
        if (is_small_enough)
            inherit_match(reader, inner);
    }
    routes->count++;
}

void flatten_routes(struct reader *reader, struct listener_config *listener)
{
    prepare_routes(reader, &listener->written_routes);
    size_t inner_count = 0;
    ARRAY_EACH (route, listener->written_routes)
        inner_count += route->inner_routes.count;
    if (inner_count == 0) {
        listener->routes = listener->written_routes;
    } else if (ARENA_ARRAY(reader->arena, listener->routes,
                           listener->written_routes.count + inner_count)) {
        ARRAY_EACH (route, listener->written_routes)
            add_with_inner_routes(reader, route, &listener->routes);
    }
}
