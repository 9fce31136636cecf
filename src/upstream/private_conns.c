#include "upstream/private_conns.h"

#include <stdlib.h>

#include "upstream/h1_upstream.h"
#include "upstream/h2_upstream.h"

struct private_conns *private_conns_get(struct private_conns **conns)
{
    if (!*conns && (*conns = aligned_alloc(CACHE_LINE, sizeof **conns))) {
        idle_pool_init(&(*conns)->with_proxy_header);
        idle_pool_init(&(*conns)->authenticated);
        (*conns)->pinned_count = 0;
    }
    return *conns;
}

static void unpin(struct private_conns *conns, size_t index)
{
    record_release(&conns->pinned[index]->record);
    for (conns->pinned_count--; index < conns->pinned_count; index++)
        conns->pinned[index] = conns->pinned[index + 1];
}

void private_conns_pin(struct private_conns *conns, struct endpoint *endpoint)
{
    record_hold(&endpoint->record);
    for (size_t i = 0; i < conns->pinned_count; i++) {
        if (conns->pinned[i]->backend->pool == endpoint->backend->pool)
            unpin(conns, i);
    }
    if (conns->pinned_count == LENGTH_OF(conns->pinned))
        unpin(conns, 0);
    conns->pinned[conns->pinned_count++] = endpoint;
}

const struct endpoint *private_conns_pinned(const struct private_conns *conns,
                                            const struct pool *pool)
{
    for (; pool && conns; pool = pool->fallback) {
        for (size_t i = 0; i < conns->pinned_count; i++) {
            if (conns->pinned[i]->backend->pool == pool->state)
                return conns->pinned[i];
        }
    }
    return NULL;
}

static void close_all(struct idle_pool *idle_pool)
{
    idle_pool_close_h1(idle_pool);
    idle_pool_retire_h2(idle_pool);
}

void private_conns_free(struct private_conns *conns)
{
    if (!conns)
        return;
    close_all(&conns->with_proxy_header);
    close_all(&conns->authenticated);
    while (conns->pinned_count > 0)
        unpin(conns, 0);
    free(conns);
}
