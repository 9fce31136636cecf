/* XXH3 hashes. They decide where keys are placed, so they must be the same on every machine and in
 * every version. Any thread may call these. */
#pragma once

#include "base/slice.h"

uint64_t hash_bytes(struct slice bytes);
uint64_t hash_seeded(struct slice bytes, uint64_t seed);

/* The hash of both numbers, as sixteen little-endian bytes. */
uint64_t hash_pair(uint64_t first, uint64_t second);
