#include "proxy/fault.h"

/* Of one worker, for requests and for responses. */
#define MOST_LINES_A_MINUTE 100

static bool may_log(struct log_rate_limit *limit, nanos now, const char *messages)
{
    if (now >= limit->renewed_at)
        *limit = (struct log_rate_limit){now + MINUTE, .used = 0};
    if (limit->used == MOST_LINES_A_MINUTE)
        log_warning("too many malformed %s; for up to a minute, only the access log shows them all",
                    messages);
    return limit->used++ < MOST_LINES_A_MINUTE;
}

void fault_log(struct session *session, struct http_fault fault)
{
    const struct ip *client = &session->peers.client;
    if (may_log(&session->worker->request_faults, worker_now(session->worker), "requests"))
        log_info("listener %s: refused a request from %s: %s", session->listener->record.name,
                 ip_is_known(client) ? ip_format(client).string : "a Unix socket",
                 http_fault_describe(fault).string);
}

void fault_log_response(struct worker_context *worker, const struct backend_state *backend,
                        struct http_fault fault)
{
    if (may_log(&worker->response_faults, worker_now(worker), "responses"))
        log_error("backend %s/%s: the response was malformed: %s", backend->pool->record.name,
                  backend->record.name, http_fault_describe(fault).string);
}
