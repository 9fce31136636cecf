/* The life of an upstream request, and the sending of it. response.c reads the response. */
#include "upstream/request.h"

#include "http/grpc.h"
#include "upstream/attempt.h"
#include "upstream/conn_auth.h"
#include "upstream/hedge.h"
#include "upstream/orphan.h"
#include "upstream/split.h"

/* A request with a larger body than this is not kept, and so cannot be sent again. */
#define MAX_RESENT_BODY 65536

static void select_in(struct upstream_request *upstream, const struct pool *pool)
{
    struct dial *dial = &upstream->dial;
    counters_add(&pool->state->counters, dial->context->worker, POOL_REQUESTS, 1);
    dial->selection.pinned =
        upstream->uses_conn_auth ? private_conns_pinned(*upstream->private_conns, pool) : NULL;
    dial->selection.response_timeout = upstream->choice.target->timeouts.response;
    dial_find(dial, pool);
}

static const struct pool *next_pool_of_split(struct upstream_request *upstream)
{
    return split_next(&upstream->choice, &upstream->dial.selection, !upstream->never_diverts,
                      upstream_now(upstream));
}

static const struct pool *first_pool(struct upstream_request *upstream)
{
    struct pool_choice *choice = &upstream->choice;
    if (!choice->target->picker)
        return choice_pool(choice, 0);
    int index =
        upstream->uses_conn_auth ? conn_auth_pool(choice, *upstream->private_conns) : PICK_NONE;
    if (index == PICK_NONE)
        return next_pool_of_split(upstream);
    choice->tried |= 1ULL << index;
    return choice_pool(choice, index);
}

static void begin(struct upstream_request *upstream)
{
    upstream->is_started = true;
    upstream->uses_conn_auth =
        conn_auth_applies(&upstream->message->head, &upstream->choice, *upstream->private_conns);
}

void upstream_request_start(struct upstream_request *upstream)
{
    struct request_message *message = upstream->message;
    message->body.awaits_continue =
        (message->head.kinds & KIND(FIELD_EXPECT)) && message->body.received == 0;
    begin(upstream);
    const struct pool *pool = first_pool(upstream);
    if (!pool || message->request.arena->failed)
        upstream_request_end(upstream, REJECTED_RESOURCES);
    else
        select_in(upstream, pool);
}

void upstream_request_start_at(struct upstream_request *upstream, const struct pool *pool,
                               const struct backend *backend)
{
    begin(upstream);
    upstream->is_pinned = true;
    dial_pin(&upstream->dial, pool, backend);
}

/* If no backend of one pool of a split can be reached, the request moves on to the next pool. */
static void handle_dial_failure(struct upstream_request *upstream)
{
    if (upstream->hedge && hedge_take_over(upstream))
        return;
    enum end_reason reason = upstream->dial.failure;
    bool is_down = reason == REJECTED_NO_BACKEND || reason == REJECTED_CONNECT_FAILED ||
                   reason == REJECTED_CONNECT_TIMEOUT;
    const struct pool *next = is_down && upstream->choice.target->picker && !upstream->is_hedge
                                  ? next_pool_of_split(upstream)
                                  : NULL;
    if (next)
        select_in(upstream, next);
    else
        upstream_request_end(upstream, reason);
}

static void copy_pool_settings(struct upstream_request *upstream)
{
    const struct route_timeouts *route = &upstream->choice.target->timeouts;
    const struct pool_config *pool = dial_pool(&upstream->dial)->config;
    upstream->settings = (struct pool_settings){
        .response_timeout = route->response ? route->response : pool->timeouts.response,
        .stream_timeout = route->stream ? route->stream : pool->timeouts.stream,
        .idle_timeout = pool->timeouts.idle,
        .max_idle = upstream->dial.selection.grant.proxy_version == PROXY_OFF
                        ? pool->max_idle
                        : MIN(pool->max_idle, MAX_PRIVATE_CONNS),
    };
}

/* Tells the backend how much of the client's deadline is left. */
static void update_grpc_timeout(struct request_message *message, nanos now)
{
    struct grpc_timeout left = grpc_timeout_format(message->grpc_deadline - now);
    struct slice value = ARENA_JOIN(message->request.arena, slice_of(left.string));
    ARRAY_EACH (field, message->head.fields) {
        if (value.length > 0 && slice_is_any_case(field->name, "grpc-timeout"))
            field->value = value;
    }
}

static void count_sent(struct upstream_request *upstream, size_t bytes)
{
    dial_add(&upstream->dial, BACKEND_BYTES_OUT, bytes);
    upstream->has_progressed = true;
}

/* The time that a client takes to upload is not the backend's latency. */
static void count_uploaded(struct upstream_request *upstream, size_t bytes)
{
    count_sent(upstream, bytes);
    upstream->dial.selection.lease.sent_at = upstream_now(upstream);
    if (upstream->status == 0)
        upstream->dial.try.uploaded_at = upstream_now(upstream);
}

static void replay_body(struct upstream_request *upstream)
{
    const struct request_body *body = &upstream->message->body;
    struct attempt *attempt = &upstream->attempt;
    for (size_t moved = 0; attempt->is_replaying && upstream_request_can_write(upstream);) {
        if (moved >= CONN_BYTES_PER_TURN) {
            upstream_request_yield(upstream);
            return;
        }
        struct piece piece = {.data = spool_read(body->spool)};
        attempt->is_replaying = spool_unread(body->spool) > 0;
        if (spool_failure(body->spool) != 0) {
            upstream_request_end(upstream, REJECTED_RESOURCES);
            return;
        }
        if (piece.data.length == 0 && attempt->is_replaying)
            return;
        piece.is_last = !attempt->is_replaying;
        piece.trailers = piece.is_last ? body->trailers : NULL;
        count_uploaded(upstream, channel_write(attempt->channel, &piece));
        moved += piece.data.length;
    }
}

static void send_request(struct upstream_request *upstream)
{
    struct request_message *message = upstream->message;
    struct attempt *attempt = &upstream->attempt;
    if (lease_is_revoked(&upstream->dial.selection.lease)) {
        attempt_close(upstream);
        dial_retry(&upstream->dial, ABORTED_BACKEND_DOWN);
        return;
    }

    copy_pool_settings(upstream);
    attempt->is_sent = true;
    attempt->sent_at = upstream->connected_at = upstream_now(upstream);
    upstream->dial.try.connected_at = attempt->sent_at;
    if (message->grpc_deadline != FOREVER)
        update_grpc_timeout(message, attempt->sent_at);
    attempt_name_span(upstream);
    struct request_body *body = &message->body;
    attempt->is_replaying = body->spool != NULL;
    if (body->spool)
        spool_rewind(body->spool);
    struct piece piece = {&message->head, text_slice(&body->data),
                          .is_last = upstream_request_is_written(upstream)};
    piece.trailers = piece.is_last ? body->trailers : NULL;
    count_sent(upstream, channel_write(attempt->channel, &piece));

    /* If the very first write fails, nothing has left this machine, so even a POST may go again. */
    if (attempt->is_reused && channel_state(attempt->channel).is_broken)
        attempt_reconnect(upstream);
    else if (attempt->is_replaying)
        replay_body(upstream);
}

static void open_attempt(struct upstream_request *upstream)
{
    if (hedge_is_on(&dial_pool(&upstream->dial)->config->hedge) && upstream->dial.tries == 1 &&
        !upstream->hedge)
        hedge_schedule(upstream);
    attempt_open(upstream);
}

void upstream_request_advance(struct upstream_request *upstream)
{
    struct dial *dial = &upstream->dial;
    if (upstream->attempt.is_sent) {
        if (upstream->attempt.is_replaying)
            replay_body(upstream);
        attempt_check_completion(upstream);
        return;
    }

    dial_advance(dial);
    while (upstream->end_reason == NOT_ENDED && !upstream->attempt.is_sent) {
        if (dial->step == DIAL_GRANTED && !upstream->only_picks)
            open_attempt(upstream);
        else if (dial->step == DIAL_CONNECTED)
            send_request(upstream);
        else if (dial->step == DIAL_FAILED)
            handle_dial_failure(upstream);
        else if (dial->step != DIAL_AWAITING_SHARED || !attempt_await_shared(upstream))
            break;
    }
    /* A pick alone gives the backend no work, so it holds no slot while its client is answered. */
    if (upstream->only_picks && dial->step == DIAL_GRANTED) {
        dial->try.progress = TRY_PICKED;
        if (dial->selection.lease.is_capped)
            lease_vacate(&dial->selection.lease, dial_now(dial));
    }
}

static void keep_for_resending(struct upstream_request *upstream, const struct piece *piece)
{
    struct request_message *message = upstream->message;
    bool may_resend = upstream->attempt.protocol->can_refuse_requests ||
                      http_method_is_idempotent(message->head.method);
    size_t max = MAX(message->body.wanted, may_resend ? MAX_RESENT_BODY : 0);
    if (max == 0 || message->body.data.length + piece->data.length > max)
        request_body_drop(&message->body);
    else if (!request_body_add(&message->body, piece, message->request.arena))
        upstream_request_end(upstream, REJECTED_RESOURCES);
}

void upstream_request_write(struct upstream_request *upstream, const struct piece *piece)
{
    if (!upstream->message->body.is_dropped)
        keep_for_resending(upstream, piece);
    if (upstream->end_reason != NOT_ENDED)
        return;
    count_uploaded(upstream, channel_write(upstream->attempt.channel, piece));
    attempt_check_completion(upstream);
}

size_t upstream_request_splice_from(struct upstream_request *upstream, struct channel *client)
{
    size_t size = upstream->message->body.is_dropped
                      ? channel_splice(client, upstream->attempt.channel, false)
                      : 0;
    if (size > 0) {
        count_uploaded(upstream, size);
        attempt_check_completion(upstream);
    }
    return size;
}

/* The same pool in the newest generation, or NULL if it is gone or has other fallbacks now. */
static const struct pool *find_successor(const struct pool *pool,
                                         const struct generation_ref *newest)
{
    const struct pool *successor = table_get(newest->pools, slice_of(pool->config->section.name));
    const struct pool *other = successor;
    for (; pool && other && pool->state == other->state; pool = pool->fallback)
        other = other->fallback;
    return pool || other ? NULL : successor;
}

/* A request that waits for a long time must not keep an old generation in memory. Before the
 * response it may still need its pools, for a retry or a sticky cookie, so it moves to the same
 * pools in the newest generation. After that it needs no generation at all. */
static void follow_reload(struct upstream_request *upstream)
{
    struct pool_choice *choice = &upstream->choice;
    struct dial *dial = &upstream->dial;
    struct generation_ref *newest = dial->context->generation;
    if (!choice->generation || !generation_ref_is_outdated(choice->generation, newest))
        return;

    if (upstream->status != 0) {
        refcount_release(&choice->generation->refs);
        choice->generation = NULL;
        dial->pool = NULL;
        return;
    }

    /* A connection that is being made, and a comparison of two backends, refer to the old pool. */
    bool can_move = (upstream->attempt.is_sent || dial->step == DIAL_WAITING) &&
                    !upstream->is_pinned && !dial->selection.compared &&
                    target_exists_in(choice->target, newest);
    const struct pool *successor = can_move ? find_successor(dial->pool, newest) : NULL;
    if (successor) {
        dial->pool = successor;
        generation_ref_move(&choice->generation, newest);
    }
}

static enum backend_wait current_wait(const struct upstream_request *upstream, bool is_reading)
{
    const struct request_body *body = &upstream->message->body;
    if (!upstream->attempt.is_sent || !is_reading || upstream->status == 101)
        return BACKEND_WAIT_NONE;
    if (channel_state(upstream->attempt.channel).is_congested)
        return BACKEND_WAIT_TO_WRITE;
    if (!upstream_request_is_written(upstream) && !body->awaits_continue)
        return BACKEND_WAIT_NONE;
    return upstream->status == 0 ? BACKEND_WAIT_FOR_HEAD : BACKEND_WAIT_FOR_BODY;
}

static nanos current_timeout(const struct upstream_request *upstream)
{
    if (upstream->wait == BACKEND_WAIT_NONE)
        return FOREVER;
    if (upstream->has_whole_response)
        return upstream->choice.target->timeouts.body;
    return upstream->status == 0 ? upstream->settings.response_timeout
                                 : upstream->settings.stream_timeout;
}

void upstream_request_wait(struct upstream_request *upstream, bool is_reading)
{
    if (upstream->choice.generation != upstream->dial.context->generation)
        follow_reload(upstream);

    enum backend_wait wait = current_wait(upstream, is_reading);
    if (wait == upstream->wait && !upstream->has_progressed)
        return;
    upstream->wait = wait;
    upstream->has_progressed = false;
    timer_start(&upstream->timer, current_timeout(upstream));
}

void upstream_request_abandon(struct upstream_request *upstream)
{
    struct dial *dial = &upstream->dial;
    /* A client that gives up on its own upload says nothing about the backend. */
    bool awaits_backend = !upstream->attempt.is_sent || upstream->message->body.is_complete ||
                          upstream->wait == BACKEND_WAIT_TO_WRITE;
    if (upstream->status == 0 && upstream->end_reason == NOT_ENDED && awaits_backend &&
        !upstream->only_picks)
        dial_report_abandonment(dial);
}

void upstream_request_on_half_close(struct upstream_request *upstream)
{
    const struct dial *dial = &upstream->dial;
    if (upstream_request_has_queued(upstream)) {
        upstream_request_abandon(upstream);
        upstream_request_end(upstream, ABORTED_CLIENT_LEFT);
    } else if (dial->step != DIAL_WAITING && !upstream->has_seen_half_close &&
               lease_has_kept_waiting(&dial->selection.lease, dial_now(dial))) {
        upstream_request_abandon(upstream);
    }
    upstream->has_seen_half_close = true;
}

nanos upstream_request_body_timeout(const struct upstream_request *upstream)
{
    const struct request_message *message = upstream->message;
    if (message->body.is_complete || message->body.awaits_continue || !upstream->attempt.is_sent ||
        channel_state(upstream->attempt.channel).is_congested)
        return 0;
    /* Either side of a streaming gRPC call may be quiet for as long as the stream timeout. */
    return message->is_grpc && !upstream->has_whole_response
               ? upstream->settings.stream_timeout
               : upstream->choice.target->timeouts.body;
}

static void on_timeout(struct timer *timer)
{
    struct upstream_request *upstream = CONTAINER_OF(timer, struct upstream_request, timer);
    /* A backend that reads the request slowly raises no event for a long time, but is not stuck. */
    nanos stalled =
        upstream->wait == BACKEND_WAIT_FOR_BODY ? FOREVER : upstream_request_time_stalled(upstream);
    if (stalled < current_timeout(upstream))
        timer_start(timer, current_timeout(upstream) - stalled);
    else if (upstream->has_whole_response)
        upstream_request_end(upstream, COMPLETED_PROXIED);
    else
        attempt_fail(upstream, ABORTED_BACKEND_TIMEOUT);
    upstream->on_ready(upstream->owner);
}

static void on_dial_change(struct dial *dial)
{
    struct upstream_request *upstream = CONTAINER_OF(dial, struct upstream_request, dial);
    upstream->on_ready(upstream->owner);
}

void upstream_request_init(struct upstream_request *upstream, struct upstream_context *context,
                           struct request_message *message, struct upstream_target *target,
                           struct generation_ref *generation)
{
    memset(upstream, 0, offsetof(struct upstream_request, link));
    upstream->message = message;
    upstream->choice = (struct pool_choice){target, generation, &message->request, .tried = 0};
    refcount_retain(&generation->refs);
    list_append(&context->requests, &upstream->link);
    timer_init(&upstream->timer, context->loop, on_timeout);
    dial_init(&upstream->dial, context, &message->request, on_dial_change);
}

bool upstream_request_set_owner(struct upstream_request *upstream, struct upstream_owner owner)
{
    upstream->on_ready = owner.on_ready;
    upstream->owner = owner.self;
    upstream->private_conns = owner.private_conns;
    bool had_spare = dial_set_client(&upstream->dial, owner.client);
    return (upstream->hedge && hedge_follow_owner(upstream)) || had_spare;
}

void upstream_request_copy_tries(struct upstream_request *upstream, try_list *out,
                                 struct arena *arena)
{
    enum end_reason reason = upstream->end_reason;
    attempt_note_unfinished_upload(upstream);
    if (reason != NOT_ENDED && reason != COMPLETED_PROXIED && reason != ABORTED_CLIENT_LEFT)
        upstream->dial.try.failure = reason;
    dial_copy_tries(&upstream->dial, out, arena);
    if (upstream->hedge)
        hedge_copy_tries(upstream, out, arena);
}

void upstream_request_finish(struct upstream_request *upstream)
{
    if (upstream->is_finished)
        return;
    upstream->is_finished = true;
    if (upstream->on_finish)
        upstream->on_finish(upstream->follower);
    if (upstream->hedge)
        hedge_end(upstream);
    attempt_finish(upstream);
    dial_finish(&upstream->dial);
    list_remove(&upstream->link);
    if (upstream->choice.generation)
        refcount_release(&upstream->choice.generation->refs);
}

/* Visits each request once, although a visit may finish or start other requests. */
static void visit_all(struct upstream_context *context, void (*visit)(struct upstream_request *))
{
    struct list unvisited;
    list_init(&unvisited);
    LIST_EACH (node, &context->requests) {
        list_remove(node);
        list_append(&unvisited, node);
    }
    while (!list_is_empty(&unvisited)) {
        struct list *node = unvisited.next;
        list_remove(node);
        list_append(&context->requests, node);
        visit(CONTAINER_OF(node, struct upstream_request, link));
    }
}

static void review(struct upstream_request *upstream)
{
    follow_reload(upstream);
    if (upstream->awaits_generation) {
        upstream->on_ready(upstream->owner);
    } else if (upstream->attempt.is_sent && lease_is_revoked(&upstream->dial.selection.lease)) {
        if (!upstream->hedge || !hedge_take_over(upstream))
            upstream_request_end(upstream, ABORTED_BACKEND_DOWN);
        upstream->on_ready(upstream->owner);
    }
}

void upstream_requests_review(struct upstream_context *context)
{
    visit_all(context, review);
    orphans_review(context);
}

static void abort_for_shutdown(struct upstream_request *upstream)
{
    upstream_request_end(upstream, ABORTED_SHUTDOWN);
    upstream->on_ready(upstream->owner);
}

void upstream_requests_abort(struct upstream_context *context)
{
    visit_all(context, abort_for_shutdown);
    orphans_close(context);
}
