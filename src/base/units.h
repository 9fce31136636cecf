/* Parses durations, rates, sizes and fractions as people write them. Any thread may call these. */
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

/* Parses "250ms", "1.5s" or "1m30s". The result is capped at ten years, which the caller's range
 * check is expected to refuse. */
bool duration_parse(struct slice text, nanos *duration);

/* Returns text that duration_parse reads back exactly, or "off" for FOREVER. */
struct duration_text duration_format(nanos duration);

/* Parses "100/s" or "5/10s". */
bool rate_parse(struct slice text, struct rate *rate);

/* Parses "512", "64KiB" or "1.5GB". The result is capped at an exabyte, which the caller's range
 * check is expected to refuse. */
bool size_parse(struct slice text, uint64_t *size);

/* Parses "1/100" or "2.5%". The fraction may not exceed 1, nor its denominator a million. */
bool fraction_parse(struct slice text, struct fraction *fraction);
