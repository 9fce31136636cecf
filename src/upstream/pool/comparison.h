/* Which of a server's failed requests are its own fault: those of work that its peers do better.
 *
 * Its first failure at a URL is judged by how the peers fare at that URL, or else at others of the
 * same pattern; if they have seen neither, one failure of each pattern is presumed to be its fault.
 * Repeated failures at a URL count only once a peer has served that URL. Where cookies or a hash
 * keep the URL from the peers, one request is sent to a peer to find out. */
#pragma once

#include "upstream/pool/pool.h"
#include "upstream/pool/signature.h"

/* The two counts of failures that can take a server out. */
enum failure_span {
    SPAN_STREAK,
    SPAN_WINDOW, /* of the search for outliers */
    SPAN_COUNT,
};

struct comparison {
    unsigned excused;
    unsigned presumed; /* of those that are not excused */
};

/* The caller of the first four holds the pool's lock. A failure that is not noted is not excused.
 */
void comparison_record_failure(const struct pool *pool, struct endpoint *endpoint,
                               struct request_signature signature, bool is_in_streak, nanos now);
void comparison_reset(struct endpoint *endpoint, enum failure_span span);

/* For when the failures would take the server out if none were excused. It also asks for the
 * requests that would settle what is in doubt. */
struct comparison comparison_make(const struct pool *pool, struct endpoint *endpoint,
                                  enum failure_span span, nanos now);

/* Whether a peer fails this URL, or its pattern if the server has failed several of those. If the
 * server `is_alone` in its tier, its own failures are enough. */
bool comparison_expects_failure(const struct endpoint *endpoint, struct request_signature signature,
                                bool is_alone, nanos now);

/* Any thread may call the rest. */

/* Whether the peers that were lately given this URL failed it, and none has served it since. */
bool comparison_fails_everywhere(const struct endpoint *endpoint,
                                 struct request_signature signature, nanos now);

static inline bool pool_awaits_comparison(const struct pool *pool, nanos now)
{
    return now < atomic_load_explicit(&pool->state->compares_until, memory_order_relaxed);
}

/* True, once, if this request should go to a peer of the server instead. */
bool comparison_should_divert(struct endpoint *endpoint, struct request_signature signature);
