/* XXH3 hashes. They decide where keys are placed, so they must be the same on every machine and in
 * every version. Any thread may call these. */
#pragma once

#include "base/slice.h"

uint64_t hash_bytes(struct slice bytes);
uint64_t hash_seeded(struct slice bytes, uint64_t seed);

/* Makes the hash_seeded of bytes that come in parts. Creating returns NULL if out of memory, and
 * hash_stream_finish frees the stream. */
struct hash_stream *hash_stream_create(uint64_t seed);
void hash_stream_add(struct hash_stream *stream, struct slice bytes);
uint64_t hash_stream_finish(struct hash_stream *stream);

/* The hash of both numbers, as sixteen little-endian bytes. */
uint64_t hash_pair(uint64_t first, uint64_t second);
