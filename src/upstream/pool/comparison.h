/* Decides which of an endpoint's failed requests are its own fault: those that its peers serve
 * better.
 *
 * The first failure at a URL is judged by how the peers fare at that URL, or else at other URLs of
 * the same pattern. If the peers have seen neither, one failure of each pattern is presumed to be
 * the endpoint's fault. Repeated failures at a URL count only once a peer has served that URL.
 * Where cookies or a hash keep the URL from the peers, one request is sent to a peer to find out.
 *
 * Any thread may call these. */
#pragma once

#include "upstream/pool/pool.h"
#include "upstream/pool/signature.h"

/* The two counts of failures that can eject an endpoint. */
enum failure_span {
    SPAN_STREAK,
    SPAN_WINDOW, /* the window of outlier detection */
    SPAN_COUNT,
};

struct comparison {
    unsigned excused;
    unsigned presumed; /* failures that are blamed on the endpoint without proof */
};

/* The next four functions need the pool's lock. Only a recorded failure can be excused. */
void comparison_record_failure(const struct pool *pool, struct endpoint *endpoint,
                               struct request_signature signature, bool is_in_streak, nanos now);
void comparison_reset(struct endpoint *endpoint, enum failure_span span);

/* Counts the excused and presumed failures. Call it when the failures would eject the endpoint if
 * none were excused. It also marks the doubtful URLs, for comparison_should_divert. */
struct comparison comparison_make(const struct pool *pool, struct endpoint *endpoint,
                                  enum failure_span span, nanos now);

/* Whether a peer fails this URL, or fails its pattern if the endpoint has failed several URLs of
 * that pattern. If the endpoint `is_alone` in its tier, its own failures are enough. */
bool comparison_expects_failure(const struct endpoint *endpoint, struct request_signature signature,
                                bool is_alone, nanos now);

/* The remaining functions need no lock. */

/* Whether the peers that were lately given this URL failed it, and none has served it since. */
bool comparison_fails_everywhere(const struct endpoint *endpoint,
                                 struct request_signature signature, nanos now);

static inline bool pool_awaits_comparison(const struct pool *pool, nanos now)
{
    return now < atomic_load_explicit(&pool->state->compares_until, memory_order_relaxed);
}

/* Whether this request should go to a peer instead of the endpoint. True once per doubtful URL. */
bool comparison_should_divert(struct endpoint *endpoint, struct request_signature signature);
