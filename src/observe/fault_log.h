/* Lines in the daemon's log about malformed HTTP messages and the errors of scripts. Peers decide
 * how many such messages there are, so the lines are rate-limited. Each worker has a limit of its
 * own. */
#pragma once

#include "base/address.h"
#include "base/clock.h"
#include "http/fault.h"

/* A zeroed limit is ready for use. */
struct log_rate_limit {
    nanos resets_at;
    uint64_t used;
};

void fault_log_request(struct log_rate_limit *limit, nanos now, const char *listener,
                       const struct ip *client, struct http_fault fault);
void fault_log_response(struct log_rate_limit *limit, nanos now, const char *pool,
                        const char *backend, struct http_fault fault);

/* Logs what a FastCGI application wrote to its standard error, as one line. */
void fault_log_stderr(struct log_rate_limit *limit, nanos now, const char *pool,
                      const char *backend, struct slice text);
