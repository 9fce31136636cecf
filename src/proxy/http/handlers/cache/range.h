/* Serves a Range from a fill whose length is not known yet. A 206 should state the whole length, so
 * the client waits for it.
 *
 * If the response turns out too large to store, or too slow, the origin is asked for the range
 * itself. If the origin ignores that, the range is copied out as the body goes by. For the client's
 * worker. */
#pragma once

#include "http/conditions.h"
#include "proxy/http/handlers/cache/deliver.h"

/* A zeroed wait is ready for use, and can be used again after it has ended. */
struct range_wait {
    struct cache_delivery *delivery; /* NULL while there is no wait */
    struct byte_range range;
    struct body *copy; /* of the range, if the whole body will not be at hand in time */
    struct timer timer;
    bool origin_offers_ranges;
    bool is_overdue; /* this stays set, so that a second fetch is not waited for again */
};

enum range_progress {
    RANGE_IS_WAITING,
    RANGE_IS_DELIVERING,
    RANGE_NEEDS_ORIGIN, /* the caller should leave the fill, and send the Range to the origin */
    RANGE_HAS_FAILED,   /* the fill was cut short */
};

/* Whether the request asks for a range of this response. */
bool range_applies(const struct http_head *request, const struct http_head *response);

/* Returns false, and does nothing, unless range_applies. The delivery's reader is in the fill. */
bool range_wait_begin(struct range_wait *wait, struct cache_delivery *delivery,
                      const struct http_head *response);

/* Unless the result is RANGE_IS_WAITING, the wait is then over. `origin_had_range` says that the
 * origin has been sent the Range already, and has answered with the whole body. */
enum range_progress range_wait_advance(struct range_wait *wait, bool origin_had_range);

void range_wait_end(struct range_wait *wait);
