/* The part of a cache key that a route's settings decide. Any thread may call these. */
#pragma once

#include "proxy/frontend.h"

/* Two routes can match one URL, by a header or by the client, and must not share responses. This
 * number keeps them apart. It is stored on disk, so it must not change between versions. */
uint64_t cache_source_of(const struct route *route);

/* Whether the address and port that a client connected to are part of the key. They are if a PROXY
 * header tells the origin of them. `pools` is the generation's array of pools. */
bool cache_keys_by_local_address(const struct route *route, const struct pool *pools);

typedef ARRAY_OF(struct value) value_list;

/* The values that the route's header edits and FastCGI variables send, and that are in the key. */
value_list cache_keyed_values(const struct route *route, struct arena *arena);
