#include "proxy/http/subrequest.h"

#include "proxy/http/exchange/state.h"

static struct subrequest *subrequest_of(const struct channel *channel)
{
    return CONTAINER_OF(channel, struct subrequest, channel);
}

static enum channel_status read_nothing(struct channel *channel UNUSED, struct piece *piece UNUSED)
{
    return CHANNEL_BLOCKED;
}

static size_t take(struct channel *channel, const struct piece *piece)
{
    struct subrequest *subrequest = subrequest_of(channel);
    if (subrequest->kind->take)
        subrequest->kind->take(subrequest, piece);
    return piece->data.length;
}

static size_t splice_nothing(struct channel *from UNUSED, struct channel *to UNUSED,
                             bool leaves_last UNUSED)
{
    return 0;
}

static struct channel_state state_of(const struct channel *channel)
{
    return (struct channel_state){.is_congested = subrequest_of(channel)->is_congested};
}

/* Those whom it waits for have timeouts of their own. */
static nanos never_stalled(const struct channel *channel UNUSED)
{
    return 0;
}

static void yield(struct channel *channel)
{
    timer_start(&subrequest_of(channel)->timer, 0);
}

static const struct channel_kind subrequest_channel = {
    read_nothing, take, splice_nothing, state_of, never_stalled, yield,
};

static void on_timer(struct timer *timer)
{
    struct subrequest *subrequest = CONTAINER_OF(timer, struct subrequest, timer);
    struct exchange *exchange = subrequest->exchange;
    nanos left = subrequest->deadline - loop_now(timer->loop);
    if (left <= 0) {
        exchange_abort(exchange, ABORTED_BACKEND_TIMEOUT);
        return;
    }
    timer_start(timer, subrequest->deadline == FOREVER ? FOREVER : left);
    if (exchange->dial.step == DIAL_UNUSED && exchange_is_active(exchange))
        forward_dial(exchange);
    exchange_advance(exchange);
}

static void on_exchange_end(void *owner, enum end_reason why)
{
    struct subrequest *subrequest = owner;
    timer_stop(&subrequest->timer);
    http_session_detach(&subrequest->session);
    subrequest->kind->on_end(subrequest, why);
}

static void review(struct session *session)
{
    exchange_review(((struct subrequest *)session)->exchange);
}

static void abort_session(struct session *session)
{
    exchange_abort(((struct subrequest *)session)->exchange, ABORTED_SHUTDOWN);
}

static struct session_info get_info(const struct session *session UNUSED)
{
    return (struct session_info){0};
}

static const struct session_kind subrequest_session = {review, abort_session, get_info};

/* Keys come from what the client sent, before any edit. */
static void copy_keys(struct exchange *copy, const struct exchange *model)
{
    struct arena *arena = &copy->arena;
    const struct request *original = &model->request;
    const struct http_head *as_sent =
        original->head == &model->head ? &copy->head : http_head_copy(original->head, arena);
    if (!as_sent)
        return;
    request_read_head(&copy->request, as_sent, arena);
    copy->request.target = ARENA_JOIN(arena, original->target);
    copy->request.path = ARENA_JOIN(arena, original->path);
    copy->request.application = ARENA_JOIN(arena, original->application);
}

static void copy_request(struct exchange *copy, const struct exchange *model)
{
    struct arena *arena = &copy->arena;
    copy->is_subrequest = true;
    copy->uses_conn_auth = model->uses_conn_auth;
    copy->head = model->head;
    copy->head.upgrade.length = 0;
    copy->scheme = model->scheme;
    copy->request_id = ARENA_JOIN(arena, model->request_id);
    copy->request.client = model->request.client;
    copy->request.server_name = ARENA_JOIN(arena, model->request.server_name);
    copy->request_is_read = true;
    text_add(&copy->held.data, text_slice(&model->held.data));
    if (model->held.trailers)
        copy->held.trailers = http_head_copy(model->held.trailers, arena);
    if (http_head_move_to_arena(&copy->head, 0, arena)) {
        http_head_remove_kinds(&copy->head, KIND(FIELD_EXPECT));
        copy_keys(copy, model);
    }
    if (arena->failed || copy->held.data.failed)
        exchange_end(copy, REJECTED_RESOURCES);
}

bool subrequest_start(struct subrequest *subrequest, const struct subrequest_kind *kind,
                      struct exchange *model, const struct route *route, nanos timeout)
{
    struct worker_context *worker = exchange_worker(model);
    struct accepted_conn accepted = {.fd = -1,
                                     .peers = *session_peers(exchange_session(model)),
                                     .bind = model->frontend->binds,
                                     .generation = model->generation};
    *subrequest = (struct subrequest){.channel.kind = &subrequest_channel,
                                      .kind = kind,
                                      .deadline = deadline_after(worker_now(worker), timeout)};
    http_session_begin(&subrequest->session, &subrequest_session, worker, &accepted);
    session_go_backstage(&subrequest->session.base);
    subrequest->exchange =
        exchange_create(&subrequest->session, &subrequest->channel, on_exchange_end, subrequest);
    if (!subrequest->exchange) {
        http_session_detach(&subrequest->session);
        return false;
    }
    subrequest->exchange->route = route;
    copy_request(subrequest->exchange, model);
    timer_init(&subrequest->timer, worker_loop(worker), on_timer);
    timer_start(&subrequest->timer, 0);
    return true;
}
