#include "upstream/pool/share.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/sample/top.h"

#define MIN_SLOW_START_FACTOR 0.02
#define MAX_SCALED_WEIGHT 1000

double share_factor(const struct pool *pool, const struct endpoint *endpoint, nanos now)
{
    nanos ramp = pool->config->slow_start;
    nanos since = ramp != FOREVER ? endpoint->slow_start_at : 0;
    double factor = MIN(endpoint->percent, 100) / 100.0;
    if (since != 0 && now - since < ramp)
        factor *= fmax(MIN_SLOW_START_FACTOR, (double)(now - since) / (double)ramp);
    return factor;
}

static unsigned weight_of(const struct pool *pool, const struct backend *backend)
{
    unsigned weight = backend->config->weight;
    return picker_weight(pool->config->balance, weight);
}

unsigned share_bound(const struct pool *pool, int tier, const struct backend *backend)
{
    const struct pool_state *state = pool->state;
    uint64_t picks = state->picks; /* read first, so that a race can only lower the bound */
    double in_flight = fmax(0, (double)(int64_t)(picks - state->releases)) + 1;
    double share = (double)weight_of(pool, backend) / MAX(1, state->serving_weights[tier]);
    return (unsigned)fmin(ceil(pool->config->bounded_load * in_flight * share - 1e-9), 1e9);
}

static double chance_of_inclusion(double rate, unsigned weight)
{
    return -expm1(-rate * weight);
}

/* Finds the rate at which the candidates' chances of inclusion add up to the size of the subset. */
static double inclusion_rate(const struct candidate *candidates, size_t count, unsigned subset)
{
    double low = 0;
    double high = 64;
    for (int step = 0; step < 48; step++) {
        double middle = (low + high) / 2;
        double expected = 0;
        for (size_t i = 0; i < count; i++)
            expected += chance_of_inclusion(middle, candidates[i].weight);
        *(expected < subset ? &low : &high) = middle;
    }
    return high;
}

/* Without this, a weight would count twice: in choosing the subset, and again in every pick. */
static void compensate_weights(struct candidate *candidates, size_t count, unsigned subset)
{
    double rate = inclusion_rate(candidates, count, subset);
    unsigned max_weight = 1;
    for (size_t i = 0; i < count; i++)
        max_weight = MAX(max_weight, candidates[i].weight);
    double scale = MIN(MAX_SCALED_WEIGHT, 20 * max_weight) * chance_of_inclusion(rate, max_weight) /
                   max_weight;
    for (struct candidate *each = candidates; each < candidates + count; each++) {
        if (each->weight > 0)
            each->weight =
                MAX(1, lround(scale * each->weight / chance_of_inclusion(rate, each->weight)));
    }
}

bool share_rank(struct backend *backends, struct candidate *candidates, size_t count,
                unsigned subset, uint64_t seed)
{
    struct top top = {calloc(count + 1, sizeof *top.items), .capacity = count};
    struct {
        struct backend backend;
        struct candidate candidate;
    } *listed = calloc(count + 1, sizeof *listed);
    bool has_memory = top.items && listed;
    for (size_t i = 0; has_memory && i < count; i++) {
        double u = fraction_of(hash_seeded(slice_of(candidates[i].name), seed));
        size_t slot = top_offer(&top, weighted_score(u, candidates[i].weight));
        listed[slot].backend = backends[i];
        listed[slot].candidate = candidates[i];
    }
    if (has_memory) {
        top_sort(&top);
        for (size_t rank = 0; rank < count; rank++) {
            backends[rank] = listed[top.items[rank].slot].backend;
            candidates[rank] = listed[top.items[rank].slot].candidate;
        }
        compensate_weights(candidates, count, subset);
    }
    free(top.items);
    free(listed);
    return has_memory;
}

/* A backend that awaits its first check keeps its place in the subset, so that a daemon which is
 * starting does not spread its traffic over the whole pool. */
static size_t subset_end_of(const struct tier *tier, unsigned subset)
{
    size_t subset_end = 0;
    for (unsigned found = 0; found < subset && subset_end < tier->count; subset_end++)
        found += backend_is_serving(&tier->items[subset_end]) ||
                 tier->items[subset_end].endpoint->verdict == VERDICT_CHECKING;
    return subset_end;
}

void share_recount(struct pool_state *state)
{
    const struct pool *pool = state->current;
    if (pool && pool->config->subset > 0)
        state->subset_end = subset_end_of(&pool->tiers[TIER_MAIN], pool->config->subset);
    for (int tier = 0; pool && pool->config->bounded_load > 0 && tier < TIER_COUNT; tier++) {
        unsigned total = 0;
        ARRAY_EACH (backend, pool->tiers[tier])
            total += backend_is_serving(backend) ? weight_of(pool, backend) : 0;
        state->serving_weights[tier] = total;
    }
}
