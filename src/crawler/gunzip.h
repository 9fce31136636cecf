/* Decompresses gzip data that is in memory, up to a size limit. Any thread may call it. */
#pragma once

#include "base/text.h"

enum gunzip_status {
    GUNZIP_DONE,
    GUNZIP_TOO_LARGE, /* the output exceeds `max`, or memory ran out */
    GUNZIP_DAMAGED,
};

static inline bool is_gzip(struct slice bytes)
{
    return slice_starts_with(bytes, "\x1f\x8b");
}

/* Whatever the status, `out` holds what could be decompressed, up to `max` bytes. */
enum gunzip_status gunzip(struct slice packed, size_t max, struct text *out);
