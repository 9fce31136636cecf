/* Picks the candidate with the lowest cost. The search starts after the last winner, so ties
 * rotate. */
#include "upstream/pick/cost.h"
#include "upstream/pick/weighted_list.h"

struct search_result {
    const struct weighted_entry *best;
    struct load_estimate estimate;
    double cost;
    nanos min_latency;
};

static struct search_result search(const struct weighted_list *list,
                                   const struct pick_request *request, nanos min_latency)
{
    struct search_result result = {.min_latency = FOREVER};
    size_t at = atomic_load_explicit(request->cursor, memory_order_relaxed) % MAX(1, list->count);
    for (size_t left = list->count; left > 0; left--, at = at + 1 < list->count ? at + 1 : 0) {
        const struct weighted_entry *entry = &list->items[at];
        if (!request->is_usable(request, entry->index))
            continue;
        struct load_estimate estimate = request->estimate_load(request, entry->index);
        double cost = cost_of(estimate, entry->weight, min_latency);
        if (!result.best || cost < result.cost)
            result = (struct search_result){entry, estimate, cost, result.min_latency};
        result.min_latency = min_latency_of(result.min_latency, estimate);
    }
    return result;
}

/* The first search ignores latency. Latency only raises costs, so a second search is needed only if
 * the winner turns out to be slow. */
static int pick(const struct picker *self, const struct pick_request *request)
{
    const struct weighted_list *list = (const struct weighted_list *)self;
    struct search_result found = search(list, request, FOREVER);
    if (found.best && cost_of(found.estimate, found.best->weight, found.min_latency) > found.cost)
        found = search(list, request, found.min_latency);
    if (!found.best)
        return PICK_NONE;
    atomic_store_explicit(request->cursor, found.best - list->items + 1, memory_order_relaxed);
    return found.best->index;
}

const struct picker_kind least_load_picker = {
    .name = "least_load",
    .build = weighted_list_build,
    .pick = pick,
};
