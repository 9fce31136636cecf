/* Tells an outage of a whole tier from a bad URL. When all the backends of a tier fail alike, none
 * does worse than its peers. So now and then one of the failing requests is sent outside the tier:
 * to a backup, a fallback pool or another pool of a split. Any thread may call these. */
#pragma once

#include "upstream/pool/pool.h"
#include "upstream/pool/signature.h"

static inline bool outage_test_is_due(const struct pool *pool, nanos now)
{
    return atomic_load_explicit(&pool->state->may_have_outage, memory_order_relaxed) &&
           now >= pool->state->next_outage_test_at;
}

/* If this request should be sent outside the tier, returns the failing backend that its outcome
 * will judge. Otherwise returns NULL. */
const struct backend *outage_begin_test(const struct pool *pool, struct request_signature signature,
                                        nanos now);

/* The test request did better outside the tier, so blames the endpoint for its whole streak. */
void outage_confirm(struct endpoint *endpoint, nanos now);
