/* The head of a backend's final response. */
#include <math.h>

#include "proxy/http/exchange/state.h"
#include "proxy/http/sticky.h"
#include "upstream/pool/load.h"
#include "upstream/pool/load_report.h"

static void judge_status(struct exchange *exchange, const struct http_head *response)
{
    static const char *const gateway_errors[] = {"status 502", "status 503", "status 504"};
    struct dial *dial = &exchange->dial;
    unsigned status = response->status;
    unsigned worker = exchange_worker(exchange)->index;
    lease_count(&dial->selection.lease, worker, status_class_counter(BACKEND_1XX, status), 1);
    if (exchange->is_grpc && grpc_call_defers_answer(exchange, response))
        return;
    if (status < 502 || status > 504)
        dial_report_response(dial, status < 500 ? OUTCOME_SERVED : OUTCOME_APP_ERROR);
    else
        dial_report_failure(dial, FAILED_GATEWAY_ERROR, gateway_errors[status - 502]);
}

static void take_load(struct exchange *exchange, const struct health_config *health,
                      struct http_head *fields)
{
    double load = load_take_from_head(&health->load, fields);
    if (!isnan(load))
        load_record_in_band(exchange->dial.selection.lease.endpoint, health, load,
                            worker_now(exchange_worker(exchange)));
}

/* The exchange has let go of the configuration by the time that trailers come. */
static const struct health_config *copy_load_terms(const struct health_config *health,
                                                   struct arena *arena)
{
    struct health_config *copy = arena_take(arena, sizeof *copy);
    const char *name = arena_copy(arena, slice_of(health->load.name));
    if (!copy || !name)
        return NULL;
    *copy = (struct health_config){.interval = health->interval,
                                   .timeout = health->timeout,
                                   .load = {health->load.kind, name}};
    return copy;
}

void response_judge(struct exchange *exchange, struct http_head *response)
{
    const struct health_config *health = &exchange_pool(exchange)->health;
    exchange->grpc.load_terms = NULL;
    if (health->load.kind == LOAD_HEADER || health->load.kind == LOAD_ORCA) {
        take_load(exchange, health, response);
        if (exchange->is_grpc)
            exchange->grpc.load_terms = copy_load_terms(health, &exchange->arena);
    }
    judge_status(exchange, response);
}

void response_judge_trailers(struct exchange *exchange, struct http_head *trailers)
{
    if (exchange->grpc.load_terms)
        take_load(exchange, exchange->grpc.load_terms, trailers);
}

void response_prepare(struct exchange *exchange, struct http_head *response)
{
    sticky_set_cookie(exchange, response);
    compress_consider(exchange, response);
    edit_response(exchange, response);
}
