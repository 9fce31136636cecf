/* The life of an exchange: routing it, running its stages, and ending it. */
#include <stdlib.h>

#include "proxy/http/exchange/state.h"

/* Enough for a browser's request and the stages' state, so most exchanges are one allocation. */
#define FIRST_ARENA_SIZE 5120

struct exchange_block {
    struct exchange exchange;
    alignas(max_align_t) char first_arena[FIRST_ARENA_SIZE];
};

static void finish(struct exchange *exchange)
{
    bool has_given_up =
        exchange->end_reason == ABORTED_CLIENT_LEFT || exchange->end_reason == ABORTED_DEADLINE;
    if (has_given_up && exchange->upstream)
        upstream_request_abandon(exchange->upstream);

    struct log_record record;
    bool is_recorded = exchange_begin_log(exchange, &record);
    bool has_failed = exchange_has_failed(exchange);
    if (has_failed && !is_recorded)
        record.entry = (struct log_entry){0};
    struct log_entry *entry = is_recorded || has_failed ? &record.entry : NULL;
    if (entry || exchange->followed)
        exchange_detach_upstream(exchange);

    const struct pipeline *pipeline = exchange->pipeline;
    for (size_t i = 0; exchange->states && i < pipeline->stages.count; i++) {
        const struct stage_kind *kind = pipeline->stages.items[i].kind;
        if (exchange->states[i] && kind->finish)
            kind->finish(exchange, exchange->states[i], entry);
    }
    exchange_count(exchange, (enum listener_counter)exchange->end_reason);
    exchange_send_error(exchange);
    if (has_failed)
        exchange_note_failure(exchange, entry);
    if (is_recorded)
        exchange_end_log(exchange, &record);
    for (struct filter *filter = exchange->filters; filter; filter = filter->next) {
        if (filter->kind->finish)
            filter->kind->finish(filter, exchange);
    }

    timer_stop(&exchange->timer);
    if (!exchange->route)
        pipeline_release(exchange->pipeline);
    refcount_release(&exchange->generation->refs);
    exchange->on_end(exchange->owner, exchange->end_reason);
    request_body_drop(&exchange->message.body);
    arena_free(&exchange->arena);
    free(exchange);
}

/* Once the stages that need the route have run, an exchange needs only its pipeline and that
 * pipeline's pools. So it can move to the newest generation, and a long poll keeps no old
 * configuration in memory. */
void exchange_review(struct exchange *exchange)
{
    struct generation_ref *newest = worker_generation(exchange_worker(exchange));
    struct pipeline *pipeline = exchange->pipeline;
    if (!generation_ref_is_outdated(exchange->generation, newest) ||
        exchange->cursor + 1 < pipeline->route_stage_count)
        return;
    for (const struct upstream_target *target = pipeline->targets; target; target = target->next) {
        if (exchange->status == 0 && !target_exists_in(target, newest))
            return;
    }

    if (exchange->route)
        pipeline_retain(pipeline);
    exchange->route = NULL;
    generation_ref_move(&exchange->generation, newest);
}

static void run_stages(struct exchange *exchange)
{
    const struct pipeline *pipeline = exchange->pipeline;
    for (; exchange_is_active(exchange); exchange->cursor++) {
        if (exchange->arena.failed) {
            exchange_end(exchange, REJECTED_RESOURCES);
        } else if (exchange->cursor == pipeline->stages.count) {
            exchange_end(exchange, REJECTED_NO_ROUTE);
        } else {
            const struct stage *stage = &pipeline->stages.items[exchange->cursor];
            void **state = &exchange->states[exchange->cursor];
            if (stage->kind->run(exchange, stage->config, state) != STAGE_NEXT)
                return;
        }
    }
}

void exchange_wake(void *self)
{
    struct exchange *exchange = self;
    exchange->body_timeout = 0;
    run_stages(exchange);

    if (exchange_is_active(exchange) && exchange_client_state(exchange).is_broken)
        exchange_end(exchange, ABORTED_CLIENT_LEFT);
    if (!exchange_is_active(exchange)) {
        finish(exchange);
        return;
    }
    exchange_review(exchange);
    exchange_update_timer(exchange);
}

static void on_timer(struct timer *timer)
{
    struct exchange *exchange = CONTAINER_OF(timer, struct exchange, timer);
    exchange_handle_timeout(exchange);
    exchange_wake(exchange);
}

struct exchange *exchange_create(struct http_session *session, struct channel *client,
                                 void (*on_end)(void *owner, enum end_reason reason), void *owner)
{
    struct exchange_block *block = malloc(sizeof *block);
    if (!block)
        return NULL;
    struct exchange *exchange = &block->exchange;
    memset(exchange, 0, offsetof(struct exchange, arena));
    exchange->session = session;
    exchange->client = client;
    exchange->on_end = on_end;
    exchange->owner = owner;
    exchange->generation = session->generation;
    exchange->route = &session->bind->frontend->default_route;
    exchange->pipeline = exchange->route->pipeline;
    exchange->filters_end = &exchange->filters;
    exchange->arena = arena_over(block->first_arena, sizeof block->first_arena);
    exchange->message.request.arena = &exchange->arena;
    exchange->message.request.client = session->base.peers.client;
    exchange->message.request.client_port = session->base.peers.client_port;
    exchange->message.grpc_deadline = FOREVER;
    exchange->log.started_at = exchange_now(exchange);
    exchange->log.until_connected = exchange->log.until_response = NOT_REACHED;
    exchange->log.grpc_status = GRPC_NO_STATUS;

    refcount_retain(&exchange->generation->refs);
    timer_init(&exchange->timer, worker_loop(session->base.worker), on_timer);
    channel_attach(client, exchange_wake, exchange);
    return exchange;
}

/* The head is copied, because its bytes are in a buffer that the worker's channels share. */
static void take_head(struct exchange *exchange, const struct http_head *head)
{
    struct request_message *message = &exchange->message;
    message->head = *head;
    if (!http_head_move_to_arena(&message->head, 0, &exchange->arena)) {
        exchange_end(exchange, REJECTED_RESOURCES);
        return;
    }
    request_read_head(&message->request, &message->head, &exchange->arena);
    if (exchange_worker(exchange)->access_log)
        exchange_keep_request_head(exchange);
    exchange_detect_grpc(exchange);
}

static void choose_pipeline(struct exchange *exchange)
{
    const struct route *route =
        frontend_route(exchange->session->bind->frontend, &exchange->message.request);
    if (route) {
        exchange->route = route;
        exchange->pipeline = route->pipeline;
    }
    exchange->message.request.priority = exchange->pipeline->priority;
    exchange->message.request.route_name = exchange->pipeline->route_name;
    exchange->states =
        arena_allocate(&exchange->arena, exchange->pipeline->stages.count, sizeof(void *));

    if (exchange->arena.failed)
        exchange_end(exchange, REJECTED_RESOURCES);
    else if (!route)
        exchange_reject(
            exchange, REJECTED_BAD_REQUEST,
            (struct http_fault){.rule = "a route's regex took too many steps on this request"});
    else if (slice_is(exchange->message.head.method, "CONNECT"))
        exchange_end(exchange, REJECTED_METHOD);
}

void exchange_start(struct exchange *exchange, const struct piece *first, enum end_reason fault)
{
    if (fault != NOT_ENDED)
        exchange_reject(exchange, fault, first->fault);
    if (first->head)
        take_head(exchange, first->head);
    exchange_identify_client(exchange);
    exchange_take_first_piece(exchange, first);
    if (exchange_is_active(exchange))
        choose_pipeline(exchange);
    exchange_count(exchange, LISTENER_REQUESTS);
    exchange_wake(exchange);
}

void exchange_attach_upstream(struct exchange *exchange, struct upstream_request *upstream)
{
    struct http_session *session = exchange->session;
    if (exchange->followed)
        exchange_detach_upstream(exchange);
    exchange->upstream = upstream;
    upstream->is_traced = exchange->message.is_traced;
    upstream_request_set_owner(upstream, (struct upstream_owner){exchange_wake, exchange,
                                                                 session_as_client(&session->base),
                                                                 &session->private_conns});
}

static void on_followed_finish(void *exchange)
{
    exchange_detach_upstream(exchange);
}

void exchange_follow_upstream(struct exchange *exchange)
{
    if (!exchange->upstream)
        return;
    exchange->followed = exchange->upstream;
    exchange->followed->on_finish = on_followed_finish;
    exchange->followed->follower = exchange;
    exchange->upstream = NULL;
}

static struct upstream_request *logged_upstream(const struct exchange *exchange)
{
    return exchange->upstream ? exchange->upstream : exchange->followed;
}

void exchange_detach_upstream(struct exchange *exchange)
{
    struct upstream_request *upstream = logged_upstream(exchange);
    struct exchange_log *log = &exchange->log;
    if (!upstream)
        return;
    struct upstream_summary summary = upstream_request_summary(upstream);
    log->pool = ARENA_JOIN(&exchange->arena, summary.names.pool);
    log->backend = ARENA_JOIN(&exchange->arena, summary.names.backend);
    log->try_count += summary.tries;
    upstream_request_copy_tries(upstream, &log->tries, &exchange->arena);
    nanos until_connected = summary.connected_at - log->started_at;
    bool is_later_slice =
        log->until_response != NOT_REACHED && until_connected > log->until_response;
    if (summary.connected_at != 0 && !is_later_slice)
        log->until_connected = until_connected;
    if (summary.detail.length > 0)
        log->detail = ARENA_JOIN(&exchange->arena, summary.detail);
    upstream->is_traced = false;
    upstream->on_finish = NULL;
    exchange->upstream = exchange->followed = NULL;
}

struct slice exchange_backend_name(const struct exchange *exchange)
{
    const struct upstream_request *upstream = logged_upstream(exchange);
    return upstream ? upstream_request_summary(upstream).names.backend : exchange->log.backend;
}

const struct endpoint *exchange_endpoint(const struct exchange *exchange)
{
    return exchange->upstream ? upstream_request_endpoint(exchange->upstream) : NULL;
}

void exchange_abort(struct exchange *exchange, enum end_reason reason)
{
    exchange_end(exchange, reason);
    finish(exchange);
}
