/* The balancing algorithms. A picker sees candidates and a key, never a socket or the clock. It is
 * immutable once built, so any number of threads may pick at once. */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/random.h"
#include "base/slice.h"

#define PICK_NONE (-1)

struct key_range {
    uint64_t first;
    uint64_t last;
};

struct candidate {
    const char *name;
    unsigned weight;     /* 0 is never picked */
    const char *address; /* as it was written */
    struct key_range range;
};

/* How busy a candidate is thought to be. */
struct load_estimate {
    double in_flight;
    nanos latency; /* 0 when unknown */
    double load;   /* as reported, divided by the pool's average; 1 when unknown */
    double surge;  /* its share of picks since that report, divided by its share before */
};

struct candidates {
    const struct candidate *items;
    size_t count;
};

/* What is known at the moment of one pick. Indexes are those of the candidates. */
struct pick_request {
    struct slice key;
    _Atomic uint64_t *cursor; /* the position in a rotation; it outlives the picker */
    struct random *random;
    bool (*is_usable)(const struct pick_request *request, int index);
    struct load_estimate (*estimate_load)(const struct pick_request *request, int index);
};

/* The first field of every picker. A picker is one allocation, and keeps no candidate's name. */
struct picker {
    const struct picker_kind *kind;
};

struct picker_kind {
    const char *name;
    bool uses_key;
    bool depends_on_order; /* reordering the list changes where traffic goes */
    bool has_no_shares;    /* slow start, agents' percentages and bounded_load do not apply */
    const char *weighted_alternative; /* the kind to suggest, if this one ignores weights */
    unsigned max_total_weight;        /* 0 for no limit */
    const char *why_keys_move; /* for `evenkeel plan`: why keys move needlessly, and what to do */
    struct picker *(*build)(struct candidates all);                      /* NULL without memory */
    int (*pick)(const struct picker *self, const struct pick_request *); /* index, or PICK_NONE */
    /* NULL if every key is covered. */
    bool (*covers_key)(const struct picker *self, struct slice key);
};

/* The values of `balance`. Each is defined, as NAME_picker, in a file of its name. */
/* clang-format off */
#define PICKERS(ROW) \
    ROW(round_robin) \
    ROW(smooth_wrr) \
    ROW(classic_wrr) \
    ROW(random) \
    ROW(weighted_random) \
    ROW(least_load) \
    ROW(p2c) \
    ROW(first) \
    ROW(range) \
    ROW(ketama) \
    ROW(double_modulo) \
    ROW(rendezvous) \
    ROW(jump)
/* clang-format on */

#define DECLARE_PICKER(name) extern const struct picker_kind name##_picker;
PICKERS(DECLARE_PICKER)

/* Variants of ketama, chosen by a pool's `ring`. */
extern const struct picker_kind libmemcached_ring_picker, nginx_ring_picker;

/* Every value of `balance`, and then NULL. */
extern const struct picker_kind *const picker_kinds[];

/* The result is freed with free(). */
struct picker *picker_build(const struct picker_kind *kind, struct candidates all);

static inline int picker_pick(const struct picker *picker, const struct pick_request *request)
{
    return picker->kind->pick(picker, request);
}

/* The weight that this kind honours: 0 or 1, if the kind ignores weights. */
static inline unsigned picker_weight(const struct picker_kind *kind, unsigned weight)
{
    return kind->weighted_alternative ? weight > 0 : weight;
}

size_t total_weight_of(struct candidates all);

/* Lets a picker with far more turns or points than candidates stop early when none is usable. */
bool any_is_usable(const struct pick_request *request, const int *indexes, size_t count);
