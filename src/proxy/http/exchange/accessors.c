/* The small functions of stage.h, which give stages what they may know of an exchange. */
#include <assert.h>

#include "proxy/http/exchange/state.h"

struct request_message *exchange_message(struct exchange *exchange)
{
    return &exchange->message;
}

struct request *exchange_request(struct exchange *exchange)
{
    return &exchange->message.request;
}

struct session *exchange_session(const struct exchange *exchange)
{
    return &exchange->session->base;
}

struct worker_context *exchange_worker(const struct exchange *exchange)
{
    return exchange->session->base.worker;
}

struct pipeline *exchange_pipeline(const struct exchange *exchange)
{
    return exchange->pipeline;
}

const struct route *exchange_route(const struct exchange *exchange)
{
    assert(exchange->route && exchange->pipeline->stages.items[exchange->cursor].kind->needs_route);
    return exchange->route;
}

struct generation_ref *exchange_generation(const struct exchange *exchange)
{
    return exchange->generation;
}

struct arena *exchange_arena(struct exchange *exchange)
{
    return &exchange->arena;
}

const struct private_conns *exchange_private_conns(const struct exchange *exchange)
{
    return exchange->session->private_conns;
}

struct channel_state exchange_client_state(const struct exchange *exchange)
{
    struct channel_state state = channel_state(exchange->client);
    state.is_congested |= exchange->is_paused;
    return state;
}

void exchange_pause_delivery(struct exchange *exchange, bool is_paused)
{
    exchange->is_paused = is_paused;
}

void exchange_yield(struct exchange *exchange)
{
    channel_yield(exchange->client);
}

void **exchange_state_of(struct exchange *exchange, const struct stage_kind *kind)
{
    size_t index = 0;
    for (; exchange->pipeline->stages.items[index].kind != kind; index++)
        assert(index + 1 < exchange->pipeline->stages.count);
    return &exchange->states[index];
}

void *exchange_add_filter(struct exchange *exchange, const struct filter_kind *kind, size_t size)
{
    struct filter *filter = arena_allocate(&exchange->arena, 1, size);
    if (!filter)
        return NULL;
    filter->kind = kind;
    *exchange->filters_end = filter;
    exchange->filters_end = &filter->next;
    exchange->needs_request_body |= kind->needs_request_body;
    exchange->needs_response_body |= kind->needs_response_body;
    exchange->needs_response_end |= kind->needs_response_end;
    return filter;
}

enum end_reason exchange_end_reason(const struct exchange *exchange)
{
    return exchange->end_reason;
}

struct slice exchange_detail(const struct exchange *exchange)
{
    return exchange->log.detail;
}

enum stage_result exchange_end(struct exchange *exchange, enum end_reason reason)
{
    if (exchange_is_active(exchange))
        exchange->end_reason = reason;
    return STAGE_ENDED;
}

enum stage_result exchange_reject(struct exchange *exchange, enum end_reason reason,
                                  struct http_fault fault)
{
    struct session *session = exchange_session(exchange);
    if (exchange_is_active(exchange) && fault.rule) {
        exchange->log.detail =
            ARENA_JOIN(&exchange->arena, slice_of(http_fault_describe(fault).string));
        fault_log_request(&session->worker->request_faults, exchange_now(exchange),
                          session->listener->record.name, &session->peers.client, fault);
    }
    return exchange_end(exchange, reason);
}

enum stage_result exchange_refuse(struct exchange *exchange, enum end_reason reason,
                                  const char *detail)
{
    if (exchange_is_active(exchange) && detail)
        exchange->log.detail = ARENA_JOIN(&exchange->arena, slice_of(detail));
    return exchange_end(exchange, reason);
}

void exchange_set_error_field(struct exchange *exchange, const char *name, struct slice value)
{
    exchange->error_field = (struct http_field){slice_of(name), ARENA_JOIN(&exchange->arena, value),
                                                .kind = FIELD_OTHER};
}

void exchange_await_body(struct exchange *exchange, nanos timeout)
{
    exchange->body_timeout = timeout;
}

void exchange_keep_coding(struct exchange *exchange)
{
    exchange->keeps_coding = true;
}

bool exchange_keeps_coding(const struct exchange *exchange)
{
    return exchange->keeps_coding;
}
