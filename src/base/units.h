/* Durations, rates, sizes and shares as people write them. */
#pragma once

#include "base/clock.h"
#include "base/slice.h"

struct rate {
    uint64_t count;
    nanos period;
};

/* `part` in every `whole`. */
struct fraction {
    unsigned part;
    unsigned whole;
};

struct duration_text {
    char string[48];
};

/* "250ms", "1.5s", "1m30s". Anything over ten years reads as ten years, for a range to refuse. */
bool duration_parse(struct slice text, nanos *duration);

/* What duration_parse reads back exactly, or "off". */
struct duration_text duration_format(nanos duration);

/* "100/s", "5/10s". */
bool rate_parse(struct slice text, struct rate *rate);

/* "512", "64KiB", "1.5GB". Anything over an exabyte reads as one, for a range to refuse. */
bool size_parse(struct slice text, uint64_t *size);

/* "1/100", "2.5%". No more than the whole, which is at most a million. */
bool fraction_parse(struct slice text, struct fraction *fraction);
