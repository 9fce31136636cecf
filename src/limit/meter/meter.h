/* What one key has used of a rate, under each algorithm. A zeroed meter has used nothing. Times are
 * on a clock that never steps, and whose zero is the start of every fixed window. */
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
        void *heap; /* of a kind that says so; the meter's owner frees it */
    };
    nanos time;
};

/* Told of uses in order of time. */
typedef void use_visitor(nanos at, double amount, void *context);

struct meter_kind {
    const char *name;
    bool has_heap;
    bool has_burst;
    bool has_cells;
    bool spaces_evenly; /* one passes at a time, and `burst` is how many may wait */
    uint64_t max_count; /* in a period, for a kind that keeps each use; 0 for no limit */

    /* How long until one could pass that has `ahead` others before it; 0 for now. */
    nanos (*wait)(struct meter *, const struct meter_params *, uint64_t ahead, nanos now);

    /* Whether or not it fits. `lateness` is how long the caller has been due already, which must
     * not be lost to those behind it. False without memory. */
    bool (*charge)(struct meter *, const struct meter_params *, double amount, nanos lateness,
                   nanos now);

    void (*refund)(struct meter *, const struct meter_params *, nanos charged_at);

    /* What still counts. At 0 the meter may be forgotten. */
    double (*used)(struct meter *, const struct meter_params *, nanos now);

    /* All that still counts. Charging it to another meter carries it over, whatever the kind. */
    void (*each_use)(struct meter *, const struct meter_params *, nanos now, use_visitor *,
                     void *context);
};

/* The values of `algorithm`. Each is defined, as NAME_meter, in a file of its name. */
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

/* So many whole periods, and then `rest`. */
nanos meter_wait_after(const struct meter_params *params, uint64_t periods, nanos rest);
