#include "upstream/hedge.h"

#include "upstream/attempt.h"

/* All of it is in the arena of the request's message. */
struct hedge {
    struct upstream_request *original;
    struct pool_state *pool; /* held */
    nanos began_at;
    struct timer timer;
    struct upstream_request *copy; /* NULL unless one is under way */
    struct request_message message;
};

static void count(const struct hedge *hedge, enum pool_counter counter)
{
    counters_add(&hedge->pool->counters, hedge->original->dial.context->worker, counter, 1);
}

static void on_copy_ready(void *self)
{
    struct upstream_request *original = ((struct hedge *)self)->original;
    original->on_ready(original->owner);
}

void hedge_copy_tries(struct upstream_request *upstream, try_list *out, struct arena *arena)
{
    if (upstream->hedge->copy)
        upstream_request_copy_tries(upstream->hedge->copy, out, arena);
}

static void finish_copy(struct hedge *hedge)
{
    struct upstream_request *original = hedge->original;
    hedge_copy_tries(original, &original->dial.ended_tries, original->message->request.arena);
    if (hedge->copy)
        upstream_request_finish(hedge->copy);
    hedge->copy = NULL;
}

bool hedge_follow_owner(struct upstream_request *upstream)
{
    struct hedge *hedge = upstream->hedge;
    struct upstream_owner owner = {on_copy_ready, hedge, upstream->dial.client,
                                   upstream->private_conns};
    return hedge->copy && upstream_request_set_owner(hedge->copy, owner);
}

static bool send_copy(struct hedge *hedge)
{
    struct upstream_request *original = hedge->original;
    hedge->copy = arena_take(original->message->request.arena, sizeof *hedge->copy);
    if (!hedge->copy)
        return false;
    hedge->message = *original->message;
    hedge->message.body = (struct request_body){.is_complete = true};
    upstream_request_init(hedge->copy, original->dial.context, &hedge->message,
                          original->choice.target, original->choice.generation);
    hedge_follow_owner(original);
    hedge->copy->is_started = hedge->copy->is_hedge = true;
    hedge->copy->is_traced = original->is_traced;
    if (!dial_find_other(&hedge->copy->dial, &original->dial)) {
        finish_copy(hedge);
        return false;
    }
    hedge->copy->dial.try.is_hedge = true;
    return true;
}

static void on_timer(struct timer *timer)
{
    struct hedge *hedge = CONTAINER_OF(timer, struct hedge, timer);
    struct upstream_request *original = hedge->original;
    struct pool_state *pool = hedge->pool;
    if (original->end_reason != NOT_ENDED || original->dial.tries > 1 ||
        !dial_endpoint(&original->dial) || original->dial.is_abandoned)
        return;

    bool is_overloaded = pool->waiting > 0 || pool_is_under_pressure(pool, upstream_now(original));
    if (is_overloaded || !hedging_has_budget(&pool->hedging) || !send_copy(hedge)) {
        count(hedge, HEDGES_WITHHELD);
        return;
    }
    hedging_spend(&pool->hedging);
    count(hedge, HEDGES_SENT);
    original->on_ready(original->owner);
}

static bool may_be_hedged(const struct upstream_request *upstream, const struct pool *pool)
{
    const struct request_message *message = upstream->message;
    return (slice_is(message->head.method, "GET") || slice_is(message->head.method, "HEAD")) &&
           message->body.is_complete && message->body.received == 0 &&
           message->head.upgrade.length == 0 && !upstream->uses_conn_auth && !upstream->is_pinned &&
           !upstream->is_hedge && !selection_is_tied(&upstream->dial.selection, pool);
}

void hedge_schedule(struct upstream_request *upstream)
{
    const struct pool *pool = dial_pool(&upstream->dial);
    if (!may_be_hedged(upstream, pool))
        return;
    struct hedge *hedge = arena_take(upstream->message->request.arena, sizeof *hedge);
    if (!hedge)
        return;

    hedge->original = upstream;
    hedge->pool = pool->state;
    hedge->began_at = upstream_now(upstream);
    hedge->copy = NULL;
    record_hold(&hedge->pool->record);
    timer_init(&hedge->timer, upstream->dial.context->loop, on_timer);
    timer_start(&hedge->timer, hedging_begin(&hedge->pool->hedging, &pool->config->hedge));
    upstream->hedge = hedge;
}

/* Cancels the original's attempt, and moves the copy's into its place. */
static void adopt_copy(struct hedge *hedge)
{
    struct upstream_request *original = hedge->original;
    struct upstream_request *copy = hedge->copy;
    dial_end_try(&original->dial, dial_endpoint(&original->dial));
    attempt_cancel(original);
    dial_take_over(&original->dial, &copy->dial);

    original->attempt = copy->attempt;
    copy->attempt = (struct attempt){0};
    attempt_attach(original);
    original->settings = copy->settings;
    original->connected_at = copy->connected_at;
    original->status = copy->status;
    original->end_reason = copy->end_reason;
    original->has_whole_response = copy->has_whole_response;
    original->body_left = copy->body_left;
    original->uses_conn_auth = copy->uses_conn_auth;
    original->detail.length = 0;
    original->wait = copy->wait;
    original->has_progressed = copy->has_progressed;
    timer_start(&original->timer, timer_remaining(&copy->timer));

    copy->has_whole_response = false; /* so it looks for no idle pool, now that it has no lease */
    count(hedge, HEDGES_WON);
    hedge_end(original);
}

bool hedge_may_do_better(const struct upstream_request *upstream, unsigned status)
{
    return status >= 500 || attempt_is_in_retry_on(upstream, status);
}

bool hedge_read(struct upstream_request *upstream, struct piece *piece)
{
    struct hedge *hedge = upstream->hedge;
    struct upstream_request *copy = hedge->copy;
    if (!copy || upstream->end_reason != NOT_ENDED)
        return false;

    upstream_request_advance(copy);
    bool has_piece = upstream_request_read(copy, piece);
    if (copy->status != 0 && !hedge_may_do_better(copy, copy->status)) {
        adopt_copy(hedge);
        return true;
    }
    if (copy->status != 0 || copy->end_reason != NOT_ENDED) {
        finish_copy(hedge);
        return false;
    }
    if (has_piece) /* an interim response, which is dropped */
        upstream_request_yield(copy);
    upstream_request_wait(copy, true);
    return false;
}

bool hedge_take_over(struct upstream_request *upstream)
{
    const struct upstream_request *copy = upstream->hedge->copy;
    if (!copy || copy->end_reason != NOT_ENDED || !copy->attempt.channel ||
        !dial_endpoint(&copy->dial) || lease_is_revoked(&copy->dial.selection.lease))
        return false;
    adopt_copy(upstream->hedge);
    channel_yield(upstream->attempt.channel);
    return true;
}

void hedge_end(struct upstream_request *upstream)
{
    struct hedge *hedge = upstream->hedge;
    if (upstream->status != 0)
        hedging_record_latency(&hedge->pool->hedging, upstream_now(upstream) - hedge->began_at);
    timer_stop(&hedge->timer);
    finish_copy(hedge);
    record_release(&hedge->pool->record);
    upstream->hedge = NULL;
}
