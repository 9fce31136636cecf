/* A pipeline is a route compiled into just the stages that it uses.
 *
 * The control thread builds it, and it is then immutable. It has its own memory and its own count
 * of users, so a request that outlasts a reload keeps its pipeline alive and nothing more. */
#pragma once

#include "proxy/http/stage.h"

struct stage {
    const struct stage_kind *kind;
    const void *config;
};

struct pipeline {
    atomic_uint users;
    struct pipeline *parent; /* that of route_parent; NULL for the listener's default route */
    struct slice route_name;
    struct route_state *route_state;
    ARRAY_OF(struct stage) stages; /* the steps, then the handlers */
    size_t route_stage_count;      /* no stage from this index on needs the route */
    ARRAY_OF(struct filter) filters;
    struct upstream_target *targets; /* a list of all that the stages use */
    error_page_list error_pages;     /* those of the parent apply too */
    slice_list identity_headers;     /* see struct config; in the memory of the first ancestor */
    nanos body_timeout;
    nanos tunnel_timeout;
    enum priority priority;
    bool buffers_responses;
    bool has_user_limits;
    bool is_logged;
    struct arena arena;
};

/* The kinds of stage to compile, in the order in which they run. Each list ends with NULL. */
struct stage_table {
    const struct stage_kind *const *steps;
    const struct stage_kind *const *handlers;
    const struct filter_kind *const *filters;
};

/* stages.c: every stage that the daemon has. */
extern const struct stage_table all_stages;

/* The things in a generation that a route can name, each indexed by its `struct reference`. */
struct generation_parts {
    uint64_t number;
    const struct config *config;
    const struct pool *pools;
    struct link_table *const *link_tables;
};

/* What a stage is compiled from. */
struct pipeline_builder {
    const struct route *route;
    const struct route_config *config; /* empty for the listener's default route */
    const struct listener_config *listener;
    const struct http_options *options; /* the route's own; the listener's for its default route */
    const struct generation_parts *generation;
    const void *inherited; /* what this stage compiled for the parent route, or NULL */
    struct arena *arena;   /* the pipeline's; if it fails, so does the build */
    struct pipeline *pipeline;
    struct upstream_target *route_target;
};

/* Compile a route's parent before the route itself. Returns a pipeline with one user,
 * or NULL when memory runs out. */
struct pipeline *pipeline_compile(const struct route *route,
                                  const struct generation_parts *generation,
                                  const struct stage_table *table);

/* Any thread may call these two. Releasing accepts NULL. */
struct pipeline *pipeline_retain(struct pipeline *pipeline);
void pipeline_release(struct pipeline *pipeline);

/* The rest is for a stage's `compile`. Each function returns NULL when memory runs out. */

/* The route's `buffer`, with the listener's values in place of `inherit`. */
struct buffer_config builder_buffering(const struct pipeline_builder *builder);

/* The route's own pool or split. Also NULL if the route does not forward. */
struct upstream_target *builder_route_target(struct pipeline_builder *builder);

/* Some other pool that the route names. */
struct upstream_target *builder_pool_target(struct pipeline_builder *builder,
                                            const struct reference *pool);

/* A copy of a string, or NULL if `text` is NULL. */
const char *builder_copy_string(struct pipeline_builder *builder, const char *text);

/* A copy of the route's `replace_prefix`. Also NULL if the route has none. */
const struct prefix_config *builder_copy_prefix(struct pipeline_builder *builder);
