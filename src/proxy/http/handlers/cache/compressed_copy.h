/* Keeps what compression makes of a cached body, so that later clients need no compressing. For the
 * client's worker. */
#pragma once

#include "cache/fill.h"
#include "proxy/http/stage.h"

/* Call this just after compress_begin. It does nothing if another client is already making the
 * copy. `is_whole` says whether the reader's body is complete, and not the start of a fill. */
void compressed_copy_begin(struct exchange *exchange, struct cache *cache,
                           struct cache_reader *reader, enum coding coding, bool is_whole);
