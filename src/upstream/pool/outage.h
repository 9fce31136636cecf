/* When all the backends of a tier fail alike, none does worse than the others. To tell an outage
 * from a bad URL, one of the requests that they fail goes outside the tier now and then: to a
 * backup, a fallback pool or another pool of a split. Any thread may call these. */
#pragma once

#include "upstream/pool/pool.h"
#include "upstream/pool/signature.h"

static inline bool outage_test_is_due(const struct pool *pool, nanos now)
{
    return atomic_load_explicit(&pool->state->may_have_outage, memory_order_relaxed) &&
           now >= pool->state->next_outage_test_at;
}

/* If this request is to go outside, the failing backend that its answer will judge. Else NULL. */
const struct backend *outage_begin_test(const struct pool *pool, struct request_signature signature,
                                        nanos now);

/* That request fared better outside, so the server is to blame for its whole streak. */
void outage_confirm(struct endpoint *endpoint, nanos now);
