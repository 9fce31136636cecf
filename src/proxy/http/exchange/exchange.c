#include <stdlib.h>

#include "proxy/fault.h"
#include "proxy/http/exchange/state.h"

/* Enough for the head that a browser sends, so that most exchanges are one allocation. */
#define FIRST_ARENA_SIZE 2560

struct exchange_block {
    struct exchange exchange;
    alignas(max_align_t) char first_arena[FIRST_ARENA_SIZE];
};

enum end_reason exchange_fault_for(enum channel_status status)
{
    static const enum end_reason faults[] = {
        [CHANNEL_PIECE] = NOT_ENDED,
        [CHANNEL_BLOCKED] = NOT_ENDED,
        [CHANNEL_CLOSED] = ABORTED_CLIENT_LEFT,
        [CHANNEL_TRUNCATED] = ABORTED_CLIENT_LEFT,
        [CHANNEL_REFUSED] = ABORTED_CLIENT_LEFT,
        [CHANNEL_MALFORMED] = REJECTED_BAD_REQUEST,
        [CHANNEL_TARGET_TOO_LONG] = REJECTED_TARGET_TOO_LONG,
        [CHANNEL_HEAD_TOO_LARGE] = REJECTED_HEAD_TOO_LARGE,
    };
    return faults[status];
}

void exchange_refuse(struct exchange *exchange, enum end_reason why, struct http_fault fault)
{
    if (exchange_is_active(exchange) && fault.rule) {
        exchange->detail =
            ARENA_JOIN(&exchange->arena, slice_of(http_fault_describe(fault).string));
        fault_log(exchange_session(exchange), fault);
    }
    exchange_end(exchange, why);
}

static void let_go_of_generation(struct exchange *exchange)
{
    if (exchange->generation)
        refcount_release(&exchange->generation->refs);
    exchange->generation = NULL;
    exchange->frontend = NULL;
    exchange->route = NULL;
    exchange->application = exchange->key.owner = NULL;
}

static void finish(struct exchange *exchange)
{
    admission_cancel(&exchange->admission);
    permit_release(&exchange->admission.permit);
    if (exchange->caching)
        caching_finish(exchange);
    if (exchange->is_grpc)
        grpc_call_finish(exchange);
    else if (exchange->status == 0 && exchange_owes_word(exchange))
        answer_for_ending(exchange);
    timer_stop(&exchange->timer);
    mirror_advance(exchange);
    if (!exchange->is_subrequest)
        report_exchange(exchange);
    compress_finish(exchange);
    attempt_finish(exchange, exchange->end_reason == COMPLETED_PROXIED);
    dial_finish(&exchange->dial);
    let_go_of_generation(exchange);
    exchange->on_end(exchange->owner, exchange->end_reason);
    text_free(&exchange->held.data);
    arena_free(&exchange->arena);
    free(exchange);
}

static void settle(struct exchange *exchange)
{
    if (channel_state(exchange->client).is_broken)
        exchange_end(exchange, ABORTED_CLIENT_LEFT);
    if (!exchange_is_active(exchange)) {
        finish(exchange);
        return;
    }
    if (exchange->status != 0 && exchange->generation) {
        exchange->route_name = ARENA_JOIN(&exchange->arena, exchange->route_name);
        exchange->request.application = ARENA_JOIN(&exchange->arena, exchange->request.application);
        let_go_of_generation(exchange);
    }
    wait_update(exchange);
}

void exchange_advance(void *argument)
{
    struct exchange *exchange = argument;
    if (exchange->caching)
        caching_follow(exchange);
    forward_advance(exchange);
    if (exchange->caching) {
        caching_rescue(exchange);
        cache_deliver_advance(exchange);
    }
    settle(exchange);
}

static void act(struct exchange *exchange)
{
    const struct route *route = exchange->route;
    if (exchange->admission.step == ADMISSION_REFUSED) {
        exchange_end(exchange, REJECTED_LIMIT);
        if (exchange->application)
            application_count(exchange->application, exchange_worker(exchange)->index,
                              APPLICATION_LIMITED);
    } else if (route->links && answer_for_short_link(exchange)) {
        return;
    } else if (route->config->redirect.pool.name) {
        forward_dial(exchange);
    } else if (route_answers_itself(route)) {
        answer_for_route(exchange);
    } else if (route->pool || route->split) {
        forward_begin(exchange);
    } else {
        exchange_end(exchange, REJECTED_NO_ROUTE);
    }
}

static void on_admission_change(struct admission *admission)
{
    struct exchange *exchange = CONTAINER_OF(admission, struct exchange, admission);
    if (exchange_is_active(exchange) && !admission_is_waiting(admission))
        act(exchange);
    exchange_advance(exchange);
}

static void on_dial_change(struct dial *dial)
{
    exchange_advance(CONTAINER_OF(dial, struct exchange, dial));
}

static void on_timer(struct timer *timer)
{
    struct exchange *exchange = CONTAINER_OF(timer, struct exchange, timer);
    wait_expire(exchange);
    exchange_advance(exchange);
}

struct exchange *exchange_create(struct http_session *session, struct channel *client,
                                 void (*on_end)(void *owner, enum end_reason why), void *owner)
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
    exchange->frontend = session->bind->frontend;
    exchange->route = &exchange->frontend->default_route;
    exchange->request.client = session->base.peers.client;
    exchange->route_name = slice_of("");
    exchange->grpc.status = GRPC_NO_STATUS;
    exchange->grpc.deadline = FOREVER;
    exchange->started_at = worker_now(session->base.worker);
    exchange->until_connected = exchange->until_response = NOT_REACHED;
    exchange->arena = arena_over(block->first_arena, sizeof block->first_arena);
    refcount_retain(&exchange->generation->refs);
    timer_init(&exchange->timer, worker_loop(session->base.worker), on_timer);
    dial_init(&exchange->dial, &session->base, &exchange->request, on_dial_change);
    admission_init(&exchange->admission, &session->base.worker->admission, &exchange->request,
                   on_admission_change);
    channel_attach(client, exchange_advance, exchange);
    return exchange;
}

static void keep_head(struct exchange *exchange, const struct http_head *head)
{
    exchange->head = *head;
    if (!http_head_move_to_arena(&exchange->head, IDENTITY_FIELDS, &exchange->arena)) {
        exchange_end(exchange, REJECTED_RESOURCES);
        return;
    }
    request_read_head(&exchange->request, &exchange->head, &exchange->arena);
    grpc_call_recognise(exchange);
}

static void route(struct exchange *exchange)
{
    const struct route *route = frontend_route(exchange->frontend, &exchange->request);
    if (route && route->config->section.name) {
        exchange->route = route;
        exchange->route_name = slice_of(route->config->section.name);
    }
    if (exchange->arena.failed)
        exchange_end(exchange, REJECTED_RESOURCES);
    else if (!route)
        exchange_refuse(
            exchange, REJECTED_BAD_REQUEST,
            (struct http_fault){.rule = "a path_regex took too many steps on this path"});
    else if (slice_is(exchange->head.method, "CONNECT"))
        exchange_end(exchange, REJECTED_METHOD);
    else
        refuse_if_misdirected(exchange);
}

static void admit(struct exchange *exchange)
{
    admission_add(&exchange->admission, &exchange->route->limits);
    if (exchange->application)
        admission_add(&exchange->admission, &exchange->application->limits);
    admission_begin(&exchange->admission);
}

void exchange_start(struct exchange *exchange, const struct piece *first, enum end_reason fault)
{
    if (fault != NOT_ENDED)
        exchange_refuse(exchange, fault, first->fault);
    session_count(exchange_session(exchange), LISTENER_REQUESTS, 1);
    if (first->head)
        keep_head(exchange, first->head);
    identify_client(exchange);
    if (exchange_is_active(exchange))
        route(exchange);
    if (exchange_is_active(exchange))
        guard_request(exchange);
    exchange->settings.max_body = exchange->route->max_body;
    if (exchange->head.framing == BODY_SIZED &&
        exchange->head.content_length > exchange->settings.max_body)
        exchange_end(exchange, REJECTED_BODY_TOO_LARGE);
    transfer_take_from_client(exchange, first);
    if (exchange_is_active(exchange))
        admit(exchange);
    on_admission_change(&exchange->admission);
}

void exchange_abort(struct exchange *exchange, enum end_reason why)
{
    exchange_end(exchange, why);
    finish(exchange);
}

void exchange_review(struct exchange *exchange)
{
    if (exchange->attempt.is_sent && lease_is_revoked(&exchange->dial.selection.lease))
        exchange_abort(exchange, ABORTED_BACKEND_DOWN);
}

const struct endpoint *exchange_endpoint(const struct exchange *exchange)
{
    return exchange->attempt.channel ? exchange->dial.selection.lease.endpoint : NULL;
}
