/* A spin of a roulette wheel, and another if it lands on an unusable candidate. */
#include <stdlib.h>

#include "base/sample/roulette.h"
#include "upstream/pick/picker.h"

#define MOST_SPINS 16

struct wheel {
    struct picker picker;
    size_t count;
    uint64_t edges[];
};

static struct picker *build(struct candidates all)
{
    struct wheel *wheel = calloc(1, sizeof *wheel + all.count * sizeof wheel->edges[0]);
    if (!wheel)
        return NULL;
    uint64_t total = 0;
    ARRAY_EACH (candidate, all)
        wheel->edges[wheel->count++] = total += candidate->weight;
    wheel->count = total > 0 ? wheel->count : 0;
    return &wheel->picker;
}

/* For when little of the wheel is usable: one pass, with the same chances. */
static int walk(const struct wheel *wheel, const struct pick_request *request)
{
    int kept = PICK_NONE;
    uint64_t total = 0;
    for (size_t i = 0; i < wheel->count; i++) {
        uint64_t weight = wheel->edges[i] - (i > 0 ? wheel->edges[i - 1] : 0);
        if (weight > 0 && request->is_usable(request, (int)i) &&
            random_below_wide(request->random, total += weight) < weight)
            kept = (int)i;
    }
    return kept;
}

static int pick(const struct picker *self, const struct pick_request *request)
{
    const struct wheel *wheel = (const struct wheel *)self;
    for (int spin = 0; spin < MOST_SPINS && wheel->count > 0; spin++) {
        int index = (int)roulette_spin(wheel->edges, wheel->count, request->random);
        if (request->is_usable(request, index))
            return index;
    }
    return walk(wheel, request);
}

const struct picker_kind weighted_random_picker = {
    .name = "weighted_random",
    .build = build,
    .pick = pick,
};
