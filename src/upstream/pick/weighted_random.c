/* Picks a candidate at random in proportion to its weight, and draws again if it is unusable. */
#include <stdlib.h>

#include "base/sample/roulette.h"
#include "upstream/pick/picker.h"

#define MAX_DRAWS 16

struct weight_table {
    struct picker picker;
    size_t count;
    uint64_t cumulative[];
};

static struct picker *build(struct candidates all)
{
    struct weight_table *table = calloc(1, sizeof *table + all.count * sizeof table->cumulative[0]);
    if (!table)
        return NULL;
    uint64_t total = 0;
    ARRAY_EACH (candidate, all)
        table->cumulative[table->count++] = total += candidate->weight;
    table->count = total > 0 ? table->count : 0;
    return &table->picker;
}

/* The fallback for when little of the weight is usable: one pass, with the same chances. */
static int walk(const struct weight_table *table, const struct pick_request *request)
{
    int kept = PICK_NONE;
    uint64_t total = 0;
    for (size_t i = 0; i < table->count; i++) {
        uint64_t weight = table->cumulative[i] - (i > 0 ? table->cumulative[i - 1] : 0);
        if (weight > 0 && request->is_usable(request, (int)i) &&
            random_below_wide(request->random, total += weight) < weight)
            kept = (int)i;
    }
    return kept;
}

static int pick(const struct picker *self, const struct pick_request *request)
{
    const struct weight_table *table = (const struct weight_table *)self;
    for (int draw = 0; draw < MAX_DRAWS && table->count > 0; draw++) {
        int index = (int)roulette_spin(table->cumulative, table->count, request->random);
        if (request->is_usable(request, index))
            return index;
    }
    return walk(table, request);
}

const struct picker_kind weighted_random_picker = {
    .name = "weighted_random",
    .build = build,
    .pick = pick,
};
