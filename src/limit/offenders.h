/* The few keys that are refused most, by Metwally's Space-Saving. A zeroed list is empty. */
#pragma once

#include "base/slice.h"

#define OFFENDERS 8

struct offender {
    uint64_t fingerprint;
    uint64_t score;    /* what it inherited with its place, and then its refusals */
    uint64_t refusals; /* at least so many */
    uint8_t length;
    bool is_truncated;
    char key[70];
};

struct offenders {
    struct offender items[OFFENDERS];
};

void offenders_record(struct offenders *offenders, uint64_t fingerprint, struct slice key);
void offenders_remove(struct offenders *offenders, uint64_t fingerprint);
