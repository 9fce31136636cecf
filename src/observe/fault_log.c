#include "observe/fault_log.h"

#include "base/log.h"

#define MAX_LINES_PER_MINUTE 100

static bool may_log(struct log_rate_limit *limit, nanos now, const char *messages)
{
    if (now >= limit->resets_at)
        *limit = (struct log_rate_limit){now + MINUTE, .used = 0};
    if (limit->used == MAX_LINES_PER_MINUTE)
        log_warning("too many malformed %s; for up to a minute, only the access log shows them all",
                    messages);
    return limit->used++ < MAX_LINES_PER_MINUTE;
}

void fault_log_request(struct log_rate_limit *limit, nanos now, const char *listener,
                       const struct ip *client, struct http_fault fault)
{
    if (may_log(limit, now, "requests"))
        log_info("listener %s: refused a request from %s: %s", listener,
                 ip_is_known(client) ? ip_format(client).string : "a Unix socket",
                 http_fault_describe(fault).string);
}

void fault_log_response(struct log_rate_limit *limit, nanos now, const char *pool,
                        const char *backend, struct http_fault fault)
{
    if (may_log(limit, now, "responses"))
        log_error("backend %s/%s: the response was malformed: %s", pool, backend,
                  http_fault_describe(fault).string);
}
