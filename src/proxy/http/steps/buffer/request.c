/* Gathers a request's body before a backend is chosen, so that a slow upload occupies no backend,
 * and the backend is told the body's length. */
#include <errno.h>

#include "buffer/budget.h"
#include "proxy/http/pipeline.h"
#include "proxy/http/steps/buffer/exchange_spool.h"

#define SMALL_BODY (64 << 10)

/* The most of one body that is held in memory. `small` gathers this much of a body of unknown
 * length, because many servers cannot read a chunked one. */
#define MAX_IN_MEMORY (1 << 20)

/* A body of unknown length may be one half of a two-way stream, whose client waits for answers. */
#define STREAM_DELAY (800 * MILLISECOND)

struct buffer_route {
    enum request_buffering mode;
    bool needs_length; /* the backends cannot take a body of unknown length */
};

struct gathering {
    struct filter filter;
    struct exchange *exchange;
    bool takes_all;
    bool is_overdue;
    nanos began_at;
    nanos ended_at; /* 0 while the body is being gathered */
    struct timer timer;
};

static const void *compile(struct pipeline_builder *builder)
{
    const struct upstream_target *target = builder_route_target(builder);
    if (!target)
        return NULL;
    struct buffer_route settings = {builder_buffering(builder).request,
                                    builder->route->fastcgi.count > 0};
    bool is_used = settings.mode != BUFFER_REQUEST_OFF || settings.needs_length;
    struct buffer_route *route = is_used ? arena_take(builder->arena, sizeof *route) : NULL;
    if (route)
        *route = settings;
    return route;
}

static void finish(struct filter *filter, struct exchange *exchange)
{
    timer_stop(&((struct gathering *)filter)->timer);
    struct spool *spool = exchange_message(exchange)->body.spool;
    if (spool && spool_failure(spool) != 0)
        exchange_spool_warn(exchange, SPOOL_FOR_REQUEST, spool_failure(spool));
    spool_free(spool);
}

static const struct filter_kind gathering_filter = {
    .name = "buffer_request",
    .finish = finish,
};

static void on_overdue(struct timer *timer)
{
    struct gathering *gathering = CONTAINER_OF(timer, struct gathering, timer);
    gathering->is_overdue = true;
    exchange_wake(gathering->exchange);
}

static enum stage_result refuse(struct exchange *exchange, int error)
{
    exchange_spool_warn(exchange, SPOOL_FOR_REQUEST, error);
    return exchange_end(exchange, error == ENOMEM ? REJECTED_RESOURCES : REJECTED_NO_SPACE);
}

/* No backend has been asked yet, so the client is told to go on from here. */
static void answer_expect(struct exchange *exchange)
{
    struct request_message *message = exchange_message(exchange);
    const struct http_field *expect = http_head_find_kind(&message->head, FIELD_EXPECT);
    if (!expect || !slice_is_any_case(expect->value, "100-continue") ||
        !message_begin_edits(message))
        return;
    http_head_remove_kinds(&message->head, KIND(FIELD_EXPECT));
    struct http_head interim = {.status = 100, .reason = SLICE("Continue")};
    exchange_deliver(exchange, &(struct piece){&interim, .data = SLICE("")});
}

/* Returns NULL if the exchange has ended. */
static struct gathering *begin(struct exchange *exchange, bool takes_all)
{
    const struct http_head *head = &exchange_message(exchange)->head;
    bool needs_file = head->framing == BODY_SIZED && head->content_length > MAX_IN_MEMORY;
    if (needs_file && !budget_has_disk(head->content_length)) {
        refuse(exchange, SPOOL_OVER_BUDGET);
        return NULL;
    }

    struct gathering *gathering =
        exchange_add_filter(exchange, &gathering_filter, sizeof *gathering);
    if (!gathering) {
        exchange_end(exchange, REJECTED_RESOURCES);
        return NULL;
    }
    gathering->exchange = exchange;
    gathering->takes_all = takes_all;
    gathering->began_at = worker_now(exchange_worker(exchange));
    timer_init(&gathering->timer, worker_loop(exchange_worker(exchange)), on_overdue);
    if (!takes_all && head->framing != BODY_SIZED)
        timer_start(&gathering->timer, STREAM_DELAY);
    answer_expect(exchange);
    return gathering;
}

/* A small body of unknown length is gathered even while memory is short, since the answer may be
 * wrong otherwise. STREAM_DELAY bounds how many of those there can be. */
static bool may_grow_in_memory(const struct gathering *gathering,
                               const struct request_message *message)
{
    size_t length = message->body.data.length;
    if (budget_has_memory())
        return length <= MAX_IN_MEMORY;
    return !gathering->takes_all && message->head.framing != BODY_SIZED && length <= SMALL_BODY;
}

static bool move_to_spool(struct exchange *exchange)
{
    struct request_body *body = &exchange_message(exchange)->body;
    body->spool = exchange_spool_create(exchange, SPOOL_FOR_REQUEST);
    if (!body->spool)
        return false;
    spool_write(body->spool, text_slice(&body->data));
    request_body_drop(body);
    return true;
}

static enum stage_result await_disk(struct exchange *exchange, const struct spool *spool)
{
    int error = spool_failure(spool) != 0 ? spool_failure(spool) : spool_write_error(spool);
    return error != 0 ? refuse(exchange, error) : STAGE_WAIT;
}

/* Returns STAGE_NEXT when the body is complete, or when the rest of it is to be streamed. */
static enum stage_result gather(struct exchange *exchange, struct gathering *gathering)
{
    struct request_message *message = exchange_message(exchange);
    struct request_body *body = &message->body;
    request_body_count_memory(body);
    for (size_t moved = 0; !body->is_complete && !gathering->is_overdue;) {
        if (!body->spool && !may_grow_in_memory(gathering, message)) {
            if (!gathering->takes_all)
                break;
            if (!move_to_spool(exchange))
                return exchange_end(exchange, REJECTED_RESOURCES);
        }
        if (body->spool && !spool_make_room(body->spool))
            return await_disk(exchange, body->spool);
        if (moved >= CONN_BYTES_PER_TURN) {
            exchange_yield(exchange);
            return STAGE_WAIT;
        }

        struct piece piece;
        if (!exchange_read_body(exchange, &piece)) {
            exchange_await_body(exchange, exchange_pipeline(exchange)->body_timeout);
            return STAGE_WAIT;
        }
        if (!request_body_add(body, &piece, exchange_arena(exchange)))
            return exchange_end(exchange, REJECTED_RESOURCES);
        request_body_count_memory(body);
        moved += piece.wire_size + 1;
    }
    timer_stop(&gathering->timer);
    gathering->ended_at = worker_now(exchange_worker(exchange));
    return STAGE_NEXT;
}

/* A client that states a length and sends Expect is asking the backend, which may refuse the body
 * (RFC 9110, 10.1.1). */
static bool may_be_small(const struct http_head *head)
{
    return head->framing != BODY_SIZED ||
           (head->content_length <= SMALL_BODY && !(head->kinds & KIND(FIELD_EXPECT)));
}

static enum stage_result run(struct exchange *exchange, const void *config, void **state)
{
    const struct buffer_route *route = config;
    struct request_message *message = exchange_message(exchange);
    const struct http_head *head = &message->head;
    if (head->framing == BODY_NONE || message->is_grpc || head->upgrade.length > 0)
        return STAGE_NEXT;

    if (!*state && !message->body.is_complete) {
        bool takes_all = route->mode == BUFFER_REQUEST_ALL ||
                         (route->needs_length && head->framing != BODY_SIZED);
        if (!takes_all && (route->mode == BUFFER_REQUEST_OFF || !may_be_small(head)))
            return STAGE_NEXT;
        *state = begin(exchange, takes_all);
        if (!*state)
            return STAGE_ENDED;
    }

    enum stage_result result = *state ? gather(exchange, *state) : STAGE_NEXT;
    if (result == STAGE_NEXT && message->body.is_complete) {
        if (route->needs_length)
            message->body.trailers = NULL;
        message_state_length(message, message->body.received);
    }
    return result;
}

static void log_time(struct exchange *exchange, void *state, struct log_entry *entry)
{
    const struct gathering *gathering = state;
    nanos ended_at =
        gathering->ended_at != 0 ? gathering->ended_at : worker_now(exchange_worker(exchange));
    if (entry)
        entry->numbers.buffering_time = ended_at - gathering->began_at;
}

const struct stage_kind buffer_request_step = {
    .name = "buffer_request",
    .compile = compile,
    .run = run,
    .finish = log_time,
};
