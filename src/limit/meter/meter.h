/* A meter records how much of a rate one key has used, and each algorithm is a meter_kind. A zeroed
 * meter has used nothing. Times come from a clock that never jumps, and fixed windows are aligned
 * to its zero. One thread at a time may use a meter. */
#pragma once

#include "base/macros.h"
#include "base/units.h"

struct meter_params {
    struct rate rate;
    uint64_t burst;
    unsigned cells;
};

struct meter {
    union {
        double spent;
        uint64_t used;
        void *heap; /* if the kind has `has_heap`; the meter's owner frees it */
    };
    nanos time;
};

/* Called for each use, oldest first. */
typedef void use_visitor(nanos at, double amount, void *context);

struct meter_kind {
    const char *name;
    bool has_heap;
    bool has_burst;
    bool has_cells;
    bool spaces_evenly; /* requests pass one at a time, and `burst` is how many may queue */
    uint64_t max_count; /* the highest COUNT, for a kind that stores each use; 0 for no limit */

    /* How long a request with `ahead` others before it must wait; 0 if it may pass now. */
    nanos (*wait)(struct meter *, const struct meter_params *, uint64_t ahead, nanos now);

    /* Charges `amount`, even beyond the limit. `lateness` is how long ago the request became due,
     * and is credited to the requests behind it. Returns false if out of memory. */
    bool (*charge)(struct meter *, const struct meter_params *, double amount, nanos lateness,
                   nanos now);

    void (*refund)(struct meter *, const struct meter_params *, nanos charged_at);

    /* The amount that still counts against the limit. At 0 the meter may be dropped. */
    double (*used)(struct meter *, const struct meter_params *, nanos now);

    /* Visits each use that still counts. Charging those to a meter of any kind transfers the
     * state. */
    void (*each_use)(struct meter *, const struct meter_params *, nanos now, use_visitor *,
                     void *context);
};

/* The values of the `algorithm` setting. Each is defined as NAME_meter in NAME.c. */
/* clang-format off */
#define METERS(ROW) \
    ROW(token_bucket) \
    ROW(leaky_bucket) \
    ROW(fixed_window) \
    ROW(sliding_window) \
    ROW(sliding_log)
/* clang-format on */

#define DECLARE_METER(name) extern const struct meter_kind name##_meter;
METERS(DECLARE_METER)

#define COUNT_METER(name) METER_##name,
enum {
    METERS(COUNT_METER) METER_KIND_COUNT
};

/* Ends with NULL. */
extern const struct meter_kind *const meter_kinds[];

#define MAX_METER_WAIT (3650 * DAY)

/* Returns `periods` whole periods plus `rest`, or MAX_METER_WAIT if the periods exceed that. */
static inline nanos meter_wait_after(const struct meter_params *params, uint64_t periods,
                                     nanos rest)
{
    nanos period = params->rate.period;
    return periods > (uint64_t)(MAX_METER_WAIT / period) ? MAX_METER_WAIT
                                                         : (nanos)periods * period + rest;
}
