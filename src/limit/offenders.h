/* Tracks the most refused keys, with Metwally's Space-Saving algorithm. A zeroed list is empty. One
 * thread at a time may use a list. */
#pragma once

#include "base/slice.h"

#define OFFENDERS 8

struct offender {
    uint64_t fingerprint;
    uint64_t score;    /* the score of the entry that it replaced, plus its own refusals */
    uint64_t refusals; /* a lower bound */
    uint8_t length;
    bool is_truncated;
    char key[70];
};

struct offenders {
    struct offender items[OFFENDERS];
};

void offenders_record(struct offenders *offenders, uint64_t fingerprint, struct slice key);
void offenders_remove(struct offenders *offenders, uint64_t fingerprint);
