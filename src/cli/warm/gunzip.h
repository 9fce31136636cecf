/* Unpacks gzip that is all in memory, within a bound. */
#pragma once

#include "base/text.h"

enum gunzip_status {
    GUNZIP_DONE,
    GUNZIP_TOO_LARGE, /* for `most`, or for the memory that there is */
    GUNZIP_DAMAGED,
};

static inline bool is_gzip(struct slice bytes)
{
    return slice_starts_with(bytes, "\x1f\x8b");
}

/* Whatever the status, `out` has what could be unpacked, up to `most` bytes. */
enum gunzip_status gunzip(struct slice packed, size_t max, struct text *out);
