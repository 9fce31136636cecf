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
    unsigned limit = LOAD_RELAXED(endpoint->backlog.limit);
    return limit != 0 && now < LOAD_RELAXED(endpoint->backlog.limit_expires_at) ? limit : 0;
}

/* Whether the endpoint is at its limit. Now and then one request may go past the limit, since the
 * whole backlog may be long polls, or abandoned requests that will never be answered. */
static inline bool backlog_is_full(const struct endpoint *endpoint, nanos now)
{
    unsigned limit = backlog_limit(endpoint, now);
    return limit != 0 && backlog_size(endpoint) >= limit &&
           now < LOAD_RELAXED(endpoint->backlog.next_probe_at);
}

void backlog_record_pick(struct lease *lease, nanos now);
void backlog_record_answer(const struct lease *lease, nanos now);
void backlog_record_abandonment(const struct lease *lease, nanos now);

/* A failure shows that the endpoint has got as far as this request, but not how quickly it works.
 */
void backlog_record_failure(const struct lease *lease);

/* Whether no later request to the same endpoint has been answered. */
bool backlog_contains(const struct lease *lease);

/* Empties the backlog and drops the limit. */
void backlog_reset(struct endpoint *endpoint);
