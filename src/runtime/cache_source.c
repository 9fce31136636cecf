#include "runtime/cache_source.h"

#include "base/hash.h"

static uint64_t hash_edits(const struct header_edits *edits, uint64_t id)
{
    ARRAY_EACH (field, edits->set)
        id = hash_seeded(field->value, hash_seeded(field->name, id));
    ARRAY_EACH (field, edits->add)
        id = hash_seeded(field->value, hash_seeded(field->name, id));
    return id;
}

uint64_t cache_source_of(const struct listener_config *listener, const struct route_config *route,
                         const char *pool)
{
    uint64_t id = hash_bytes(slice_of(route->split.count > 0 || !pool ? "" : pool));
    ARRAY_EACH (share, route->split)
        id ^= hash_bytes(slice_of(share->pool.name));
    id = hash_seeded(route->replace_prefix.to, hash_seeded(route->replace_prefix.from, id));
    return hash_edits(&route->treatment.request_headers,
                      hash_edits(&listener->treatment.request_headers, id));
}
