#include "observe/fault_log.h"

#include "base/log.h"
#include "base/text.h"

#define MAX_LINES_PER_MINUTE 100
#define MAX_STDERR_LINE 4096

#define SEE_ACCESS_LOG "; for up to a minute, only the access log shows them all"

/* `warning` is logged in place of the first line that is too many. */
static bool may_log(struct log_rate_limit *limit, nanos now, const char *warning)
{
    if (now >= limit->resets_at)
        *limit = (struct log_rate_limit){now + MINUTE, .used = 0};
    if (limit->used == MAX_LINES_PER_MINUTE)
        log_warning("%s", warning);
    return limit->used++ < MAX_LINES_PER_MINUTE;
}

void fault_log_request(struct log_rate_limit *limit, nanos now, const char *listener,
                       const struct ip *client, struct http_fault fault)
{
    if (may_log(limit, now, "too many malformed requests" SEE_ACCESS_LOG))
        log_info("listener %s: refused a request from %s: %s", listener,
                 ip_is_known(client) ? ip_format(client).string : "a Unix socket",
                 http_fault_describe(fault).string);
}

void fault_log_response(struct log_rate_limit *limit, nanos now, const char *pool,
                        const char *backend, struct http_fault fault)
{
    if (may_log(limit, now, "too many malformed responses" SEE_ACCESS_LOG))
        log_error("backend %s/%s: the response was malformed: %s", pool, backend,
                  http_fault_describe(fault).string);
}

void fault_log_stderr(struct log_rate_limit *limit, nanos now, const char *pool,
                      const char *backend, struct slice text)
{
    text = slice_trim(text);
    if (text.length == 0 ||
        !may_log(limit, now, "scripts write too much to stderr; it is dropped for up to a minute"))
        return;
    struct text line = {0};
    text_add_printable(&line, (struct slice){text.data, MIN(text.length, MAX_STDERR_LINE)});
    log_warning("backend %s/%s: stderr: %s%s", pool, backend, text_string(&line),
                text.length > MAX_STDERR_LINE ? "..." : "");
    text_free(&line);
}
