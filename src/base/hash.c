#include "base/hash.h"

#include <endian.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(XXH_VERSION_NUMBER >= 800, "XXH3 gives stable values only from xxHash 0.8.0 on");

uint64_t hash_bytes(struct slice bytes)
{
    return XXH3_64bits(bytes.data, bytes.length);
}

uint64_t hash_seeded(struct slice bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.length, seed);
}

struct hash_stream *hash_stream_create(uint64_t seed)
{
    XXH3_state_t *state = XXH3_createState();
    if (state)
        XXH3_64bits_reset_withSeed(state, seed);
    return (struct hash_stream *)state;
}

void hash_stream_add(struct hash_stream *stream, struct slice bytes)
{
    XXH3_64bits_update((XXH3_state_t *)stream, bytes.data, bytes.length);
}

uint64_t hash_stream_finish(struct hash_stream *stream)
{
    uint64_t hash = XXH3_64bits_digest((XXH3_state_t *)stream);
    XXH3_freeState((XXH3_state_t *)stream);
    return hash;
}

uint64_t hash_pair(uint64_t first, uint64_t second)
{
    uint64_t both[] = {htole64(first), htole64(second)};
    return XXH3_64bits(both, sizeof both);
}
