/* Sends a copy of a request to another pool, once its body is complete. The copy's response is
 * thrown away. If too many copies are under way, new ones are dropped; the real request is never
 * delayed. */
#include <stdlib.h>

#include "base/sample/sampler.h"
#include "proxy/http/pipeline.h"
#include "proxy/http/subrequest.h"

#define MAX_BODY (1 << 20)
#define MIRROR_TIMEOUT MINUTE

/* For each worker. */
#define MAX_MIRRORS 256
#define MAX_MIRRORED_BYTES (16 << 20)
static _Thread_local unsigned mirror_count;
static _Thread_local size_t mirrored_bytes;

struct mirror_route {
    struct upstream_target *target;
    struct fraction sample;
    struct sampler *sampler;
};

/* Waits for the end of a body that did not arrive together with its head. */
struct body_watch {
    struct filter filter;
    bool is_settled; /* the copy has been sent or dropped */
};

struct mirror {
    struct subrequest subrequest;
    struct listener *listener;
    unsigned worker;
    size_t size;
};

static const void *compile(struct pipeline_builder *builder)
{
    const struct mirror_config *config = &builder->config->mirror;
    struct mirror_route *route =
        config->pool.name ? arena_take(builder->arena, sizeof *route) : NULL;
    if (route)
        *route = (struct mirror_route){builder_pool_target(builder, &config->pool), config->sample,
                                       arena_allocate(builder->arena, 1, sizeof *route->sampler)};
    return route;
}

static void on_end(struct subrequest *subrequest, enum end_reason reason)
{
    struct mirror *mirror = (struct mirror *)subrequest;
    counters_add(&mirror->listener->counters, mirror->worker,
                 reason == COMPLETED_PROXIED ? MIRRORED_ANSWERED : MIRRORED_FAILED, 1);
    mirror_count--;
    mirrored_bytes -= mirror->size;
    record_release(&mirror->listener->record);
    free(mirror);
}

static const struct subrequest_kind mirror_kind = {.on_end = on_end};

/* The copy's body is what the message has kept, followed by `last`. */
static bool send_copy(struct exchange *exchange, const struct mirror_route *route,
                      const struct piece *last)
{
    const struct request_body *body = &exchange_message(exchange)->body;
    size_t size = body->data.length + last->data.length;
    if (mirror_count == MAX_MIRRORS || mirrored_bytes + size > MAX_MIRRORED_BYTES)
        return false;
    struct mirror *mirror = malloc(sizeof *mirror);
    struct subrequest *subrequest = (struct subrequest *)mirror;
    if (!mirror || !subrequest_init(subrequest, &mirror_kind, exchange, route->target)) {
        free(mirror);
        return false;
    }
    struct piece kept = {.data = text_slice(&body->data), .trailers = body->trailers};
    if (!request_body_add(&subrequest->message.body, &kept, &subrequest->arena) ||
        !request_body_add(&subrequest->message.body, last, &subrequest->arena))
        upstream_request_end(&subrequest->upstream, REJECTED_RESOURCES);

    if (!exchange_message(exchange)->is_grpc)
        message_state_length(&subrequest->message, size);
    subrequest->message.request.priority = PRIORITY_LOW;
    mirror->listener = exchange_session(exchange)->listener;
    mirror->worker = exchange_worker(exchange)->index;
    mirror->size = size;
    record_hold(&mirror->listener->record);
    mirror_count++;
    mirrored_bytes += size;
    subrequest_run(subrequest, exchange, MIRROR_TIMEOUT);
    return true;
}

static void count_dropped(struct exchange *exchange)
{
    session_count(exchange_session(exchange), MIRRORED_DROPPED, 1);
}

static void drop_unless_sent(struct filter *filter, struct exchange *exchange)
{
    struct body_watch *watch = (struct body_watch *)filter;
    if (!watch->is_settled)
        count_dropped(exchange);
    watch->is_settled = true;
}

static void on_request_piece(struct filter *filter, struct exchange *exchange, struct piece *piece)
{
    struct body_watch *watch = (struct body_watch *)filter;
    if (watch->is_settled || !exchange_is_active(exchange))
        return;
    const struct request_body *body = &exchange_message(exchange)->body;
    bool is_lost = body->is_dropped || body->received > MAX_BODY;
    if (!is_lost && piece->is_last)
        watch->is_settled = send_copy(exchange, filter->config, piece);
    if (is_lost || piece->is_last)
        drop_unless_sent(filter, exchange);
}

/* A request that is answered before its body is complete is not mirrored. */
static void on_head(struct filter *filter, struct exchange *exchange, struct http_head *head UNUSED)
{
    drop_unless_sent(filter, exchange);
}

static const struct filter_kind watch_filter = {
    .name = "mirror",
    .on_request_piece = on_request_piece,
    .on_head = on_head,
    .finish = drop_unless_sent,
    .needs_request_body = true,
};

static enum stage_result run(struct exchange *exchange, const void *config, void **state UNUSED)
{
    const struct mirror_route *route = config;
    struct request_message *message = exchange_message(exchange);
    if (message->head.upgrade.length > 0 ||
        !sampler_accepts(route->sampler, route->sample, &exchange_worker(exchange)->random))
        return STAGE_NEXT;

    if (message->body.is_complete) {
        if (!send_copy(exchange, route, &(struct piece){0}))
            count_dropped(exchange);
        return STAGE_NEXT;
    }

    message->body.wanted = MAX_BODY;
    bool is_too_large =
        message->head.framing == BODY_SIZED && message->head.content_length > MAX_BODY;
    struct body_watch *watch =
        is_too_large ? NULL : exchange_add_filter(exchange, &watch_filter, sizeof *watch);
    if (watch)
        watch->filter.config = route;
    else
        count_dropped(exchange);
    return STAGE_NEXT;
}

const struct stage_kind mirror_step = {
    .name = "mirror",
    .compile = compile,
    .run = run,
};
