/* Follows an endpoint's backlog, and holds it to the concurrency limit that concurrency.h finds.
 * Any thread may call these. A race can lose one update, which the next answer corrects.
 *
 * Many servers answer cheap requests at once, while the others queue for a database. Those answers
 * keep emptying the backlog, so there is a second backlog that only slow answers shorten. It looks
 * much the same under long polls, so it needs more evidence before it gets a limit. */
#pragma once

#include "upstream/pool/lease.h"

unsigned backlog_find_limit(const struct endpoint *endpoint, nanos now);
bool backlog_is_at_limit(const struct endpoint *endpoint, nanos now);

/* The endpoint's concurrency limit, or 0 if it has none. */
static inline unsigned backlog_limit(const struct endpoint *endpoint, nanos now)
{
    return now < LOAD_RELAXED(endpoint->limited_until) ? backlog_find_limit(endpoint, now) : 0;
}

/* Whether the endpoint is at its limit. Now and then one request may go past the limit, since the
 * whole backlog may be long polls, or abandoned requests that will never be answered. */
static inline bool backlog_is_full(const struct endpoint *endpoint, nanos now)
{
    return now < LOAD_RELAXED(endpoint->limited_until) && backlog_is_at_limit(endpoint, now);
}

void backlog_record_pick(struct lease *lease, nanos now);
void backlog_record_answer(const struct lease *lease, nanos now);
void backlog_record_abandonment(const struct lease *lease, nanos now);

/* A failure shows that the endpoint has got as far as this request, but not how quickly it works.
 */
void backlog_record_failure(const struct lease *lease);

/* Whether the request is in a backlog that has a limit, and so is known to be in a queue. */
bool backlog_holds_up(const struct lease *lease, nanos now);

/* Empties the backlogs and drops their limits. */
void backlog_reset(struct endpoint *endpoint);
