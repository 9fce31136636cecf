/* The lowest cost of all. The search starts after the last winner, so ties rotate. */
#include "upstream/pick/cost.h"
#include "upstream/pick/lineup.h"

struct finding {
    const struct lineup_entry *best;
    struct standing standing;
    double cost;
    nanos quickest;
};

static struct finding search(const struct lineup *lineup, const struct pick_request *request,
                             nanos quickest)
{
    struct finding finding = {.quickest = FOREVER};
    size_t at = atomic_load_explicit(request->ticket, memory_order_relaxed) % MAX(1, lineup->count);
    for (size_t left = lineup->count; left > 0; left--, at = at + 1 < lineup->count ? at + 1 : 0) {
        const struct lineup_entry *entry = &lineup->items[at];
        if (!request->is_usable(request, entry->index))
            continue;
        struct standing standing = request->standing(request, entry->index);
        double cost = cost_of(standing, entry->weight, quickest);
        if (!finding.best || cost < finding.cost)
            finding = (struct finding){entry, standing, cost, finding.quickest};
        finding.quickest = quicker_of(finding.quickest, standing);
    }
    return finding;
}

/* Slowness only raises costs, so a winner without it that turns out not to be slow still wins. */
static int pick(const struct picker *self, const struct pick_request *request)
{
    const struct lineup *lineup = (const struct lineup *)self;
    struct finding found = search(lineup, request, FOREVER);
    if (found.best && cost_of(found.standing, found.best->weight, found.quickest) > found.cost)
        found = search(lineup, request, found.quickest);
    if (!found.best)
        return PICK_NONE;
    atomic_store_explicit(request->ticket, found.best - lineup->items + 1, memory_order_relaxed);
    return found.best->index;
}

const struct picker_kind least_load_picker = {
    .name = "least_load",
    .build = lineup_build,
    .pick = pick,
};
