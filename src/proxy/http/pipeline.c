#include "proxy/http/pipeline.h"

#include <stdlib.h>

/* A listener may have many thousands of routes, so a pipeline takes memory in small blocks. */
#define ARENA_BLOCK_SIZE 512

static struct upstream_target *add_target(struct pipeline_builder *builder,
                                          struct upstream_target *target)
{
    if (!target)
        return NULL;
    target->timeouts = (struct route_timeouts){.response = builder->config->timeouts.response,
                                               .stream = builder->config->timeouts.stream,
                                               .body = builder->pipeline->body_timeout};
    target->next = builder->pipeline->targets;
    builder->pipeline->targets = target;
    return target;
}

struct upstream_target *builder_route_target(struct pipeline_builder *builder)
{
    const struct generation_parts *generation = builder->generation;
    if (builder->route_target || !route_forwards(builder->route))
        return builder->route_target;
    struct upstream_target *target =
        builder->config->split.count > 0
            ? target_for_split(builder->config, generation->pools, generation->number,
                               builder->arena)
            : target_for_pool(builder->route->pool, generation->number, builder->arena);
    return builder->route_target = add_target(builder, target);
}

struct upstream_target *builder_pool_target(struct pipeline_builder *builder,
                                            const struct reference *pool)
{
    const struct generation_parts *generation = builder->generation;
    return add_target(builder, target_for_pool(&generation->pools[pool->index], generation->number,
                                               builder->arena));
}

struct buffer_config builder_buffering(const struct pipeline_builder *builder)
{
    struct buffer_config buffer = builder->options->buffer;
    if (buffer.request == BUFFER_REQUEST_INHERIT)
        buffer.request = builder->listener->http.buffer.request;
    if (buffer.response == BUFFER_RESPONSE_INHERIT)
        buffer.response = builder->listener->http.buffer.response;
    return buffer;
}

const char *builder_copy_string(struct pipeline_builder *builder, const char *text)
{
    return text ? arena_copy(builder->arena, slice_of(text)) : NULL;
}

const struct prefix_config *builder_copy_prefix(struct pipeline_builder *builder)
{
    const struct prefix_config *prefix = &builder->config->replace_prefix;
    struct prefix_config *copy =
        prefix->section.is_present ? arena_take(builder->arena, sizeof *copy) : NULL;
    if (copy)
        *copy = (struct prefix_config){.from = ARENA_JOIN(builder->arena, prefix->from),
                                       .to = ARENA_JOIN(builder->arena, prefix->to),
                                       .responses = prefix->responses};
    return copy;
}

static const void *inherited_stage(const struct pipeline *parent, const struct stage_kind *kind)
{
    for (size_t i = 0; parent && i < parent->stages.count; i++) {
        if (parent->stages.items[i].kind == kind)
            return parent->stages.items[i].config;
    }
    return NULL;
}

static const void *inherited_filter(const struct pipeline *parent, const struct filter_kind *kind)
{
    for (size_t i = 0; parent && i < parent->filters.count; i++) {
        if (parent->filters.items[i].kind == kind)
            return parent->filters.items[i].config;
    }
    return NULL;
}

/* The lists are gathered in a text first, since their lengths are not known beforehand. */
static void *move_to_arena(struct text *list, struct arena *arena)
{
    const void *items = ARENA_JOIN(arena, text_slice(list)).data;
    arena->failed |= list->failed;
    text_free(list);
    return (void *)items;
}

static void compile_stages(struct pipeline_builder *builder, const struct stage_kind *const *kinds,
                           struct text *list)
{
    for (; *kinds; kinds++) {
        builder->inherited = inherited_stage(builder->pipeline->parent, *kinds);
        struct stage stage = {*kinds, (*kinds)->compile(builder)};
        if (stage.config) {
            text_add(list, (struct slice){(const char *)&stage, sizeof stage});
            builder->pipeline->stages.count++;
            if (stage.kind->needs_route)
                builder->pipeline->route_stage_count = builder->pipeline->stages.count;
        }
    }
}

static void compile_filters(struct pipeline_builder *builder,
                            const struct filter_kind *const *kinds, struct text *list)
{
    for (; *kinds; kinds++) {
        builder->inherited = inherited_filter(builder->pipeline->parent, *kinds);
        struct filter filter = {*kinds, (*kinds)->compile(builder), NULL};
        if (filter.config) {
            text_add(list, (struct slice){(const char *)&filter, sizeof filter});
            builder->pipeline->filters.count++;
        }
    }
}

static void copy_route_settings(struct pipeline_builder *builder)
{
    struct pipeline *pipeline = builder->pipeline;
    const struct route_timeouts *own = &builder->config->timeouts;
    const char *name = builder_copy_string(builder, builder->config->section.name);
    pipeline->route_name = slice_of(name ? name : "");
    pipeline->is_logged = route_is_logged(builder->listener, builder->config);
    pipeline->identity_headers =
        pipeline->parent
            ? pipeline->parent->identity_headers
            : slice_list_copy(builder->generation->config->identity_headers, builder->arena);
    pipeline->priority = route_priority(builder->listener, builder->config);
    pipeline->body_timeout = own->body ? own->body : builder->listener->timeouts.body;
    pipeline->tunnel_timeout = own->tunnel ? own->tunnel : builder->listener->timeouts.tunnel;

    const error_page_list *pages = &builder->options->error_pages;
    if (pages->count == 0 || !ARENA_ARRAY(builder->arena, pipeline->error_pages, pages->count))
        return;
    ARRAY_EACH (page, *pages) {
        pipeline->error_pages.items[pipeline->error_pages.count++] = (struct error_page){
            .status = page->status,
            .content_type = builder_copy_string(builder, page->content_type),
            .body = ARENA_JOIN(builder->arena, page->body),
        };
    }
}

struct pipeline *pipeline_compile(const struct route *route,
                                  const struct generation_parts *generation,
                                  const struct stage_table *table)
{
    struct pipeline *pipeline = malloc(sizeof *pipeline);
    if (!pipeline)
        return NULL;
    const struct listener_config *listener = route->frontend->config;
    const struct route *parent = route_parent(route);
    *pipeline = (struct pipeline){
        .users = 1,
        .parent = parent ? pipeline_retain(parent->pipeline) : NULL,
        .route_state = route_state_hold(route->state),
        .arena.block_size = ARENA_BLOCK_SIZE,
    };
    struct pipeline_builder builder = {
        .route = route,
        .config = route->config,
        .listener = listener,
        .options = parent ? &route->config->http : &listener->http,
        .generation = generation,
        .arena = &pipeline->arena,
        .pipeline = pipeline,
    };
    copy_route_settings(&builder);

    struct text list = {0};
    compile_stages(&builder, table->steps, &list);
    compile_stages(&builder, table->handlers, &list);
    pipeline->stages.items = move_to_arena(&list, builder.arena);
    compile_filters(&builder, table->filters, &list);
    pipeline->filters.items = move_to_arena(&list, builder.arena);

    if (!pipeline->arena.failed)
        return pipeline;
    pipeline_release(pipeline);
    return NULL;
}

struct pipeline *pipeline_retain(struct pipeline *pipeline)
{
    pipeline->users++;
    return pipeline;
}

void pipeline_release(struct pipeline *pipeline)
{
    if (!pipeline || --pipeline->users > 0)
        return;
    pipeline_release(pipeline->parent);
    route_state_release(pipeline->route_state);
    arena_free(&pipeline->arena);
    free(pipeline);
}
