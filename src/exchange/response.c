/* The head of a backend's final response. */
#include <math.h>

#include "exchange/sticky.h"
#include "pool/load.h"
#include "pool/load_report.h"

static void judge_status(struct exchange *exchange, const struct http_head *response)
{
    static const char *const gateway_errors[] = {"status 502", "status 503", "status 504"};
    struct dial *dial = &exchange->dial;
    unsigned status = response->status;
    unsigned worker = exchange_proxy(exchange)->index;
    lease_count(&dial->claim.lease, worker, status_class_counter(BACKEND_1XX, status), 1);
    if (exchange->is_call && call_defers_answer(exchange, response))
        return;
    if (status < 502 || status > 504)
        dial_note_answer(dial, status < 500 ? OUTCOME_SERVED : OUTCOME_ERRED);
    else
        dial_note_failure(dial, FAILED_GATEWAY_ERROR, gateway_errors[status - 502]);
}

void response_judge(struct exchange *exchange, struct http_head *response)
{
    const struct health_config *health = &exchange_pool(exchange)->health;
    double load =
        health->load.kind == LOAD_NONE ? NAN : load_take_from_head(&health->load, response);
    if (!isnan(load))
        load_note_aside(exchange->dial.claim.lease.server, health, load,
                        proxy_now(exchange_proxy(exchange)));
    judge_status(exchange, response);
}

void response_prepare(struct exchange *exchange, struct http_head *response)
{
    sticky_set_cookie(exchange, response);
    compress_consider(exchange, response);
    edit_response(exchange, response);
}
