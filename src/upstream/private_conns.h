/* Connections to backends that belong to one client connection and must serve no other: those that
 * began with its PROXY header, and those that it authenticated (see conn_auth.h). Few clients have
 * any, so the block is made on first use. Only the client's worker may call these. */
#pragma once

#include "upstream/pool/pool.h"

/* The most idle connections in each of the two idle pools. */
#define MAX_PRIVATE_CONNS 8

struct private_conns {
    struct idle_pool with_proxy_header;
    struct idle_pool authenticated;
    size_t pinned_count;
    struct endpoint *pinned[MAX_PRIVATE_CONNS]; /* one for each pool, oldest first */
};

/* Makes `*conns` if it is NULL. Returns NULL when memory runs out. */
struct private_conns *private_conns_get(struct private_conns **conns);

/* Records that the client has authenticated with this endpoint, so that its later requests to the
 * same pool go there too. */
void private_conns_pin(struct private_conns *conns, struct endpoint *endpoint);

/* The pinned endpoint of this pool or of a fallback pool, or NULL. `conns` may be NULL. */
const struct endpoint *private_conns_pinned(const struct private_conns *conns,
                                            const struct pool *pool);

/* Closes the connections. Accepts NULL. */
void private_conns_free(struct private_conns *conns);
