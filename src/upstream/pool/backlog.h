/* Follows an endpoint's backlog, and holds it to the concurrency limit that concurrency.h finds.
 * Any thread may call these. A race can lose one update, which the next answer corrects. */
#pragma once

#include "upstream/pool/lease.h"

static inline unsigned backlog_size(const struct endpoint *endpoint)
{
    uint32_t answered = LOAD_RELAXED(endpoint->backlog.newest_answered);
    return MAX(0, (int32_t)((uint32_t)LOAD_RELAXED(endpoint->picks) - answered));
}

/* The endpoint's concurrency limit, or 0 if it has none. */
static inline unsigned backlog_limit(const struct endpoint *endpoint, nanos now)
{
    return now < LOAD_RELAXED(endpoint->limit_expires_at) ? LOAD_RELAXED(endpoint->backlog.limit)
                                                          : 0;
}

/* Whether the endpoint is at its limit. Now and then one request may go past the limit, since the
 * whole backlog may be long polls, or abandoned requests that will never be answered. */
static inline bool backlog_is_at_limit(const struct endpoint *endpoint, nanos now)
{
    unsigned limit = backlog_limit(endpoint, now);
    return limit != 0 && backlog_size(endpoint) >= limit &&
           now < LOAD_RELAXED(endpoint->backlog.next_probe_at);
}

/* Whether it is at a limit that clients must wait for, if they have nowhere else to go. */
static inline bool backlog_is_full(const struct endpoint *endpoint, nanos now)
{
    return backlog_is_at_limit(endpoint, now) && LOAD_RELAXED(endpoint->backlog.holds);
}

void backlog_record_pick(struct lease *lease, nanos now);
void backlog_record_answer(const struct lease *lease, nanos now);
void backlog_record_abandonment(const struct lease *lease, nanos now);

/* A failure shows that the endpoint has got as far as this request, but not how quickly it works.
 */
void backlog_record_failure(const struct lease *lease);

/* Whether the request is in a backlog that has a limit, and so is taken to be in a queue. */
bool backlog_holds_up(const struct lease *lease, nanos now);

/* Empties the backlog and drops its limit. */
void backlog_reset(struct endpoint *endpoint);
