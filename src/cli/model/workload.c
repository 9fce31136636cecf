#include "cli/model/workload.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/sample/roulette.h"
#include "cli/model/simulation.h"

#define KEYS 100000
#define MAX_SURGE_REQUESTS 5000000

struct workload {
    const struct scenario *scenario;
    const struct pool *pool;
    struct modelled_backend *backends;
    size_t balancer_count;
    struct random random;
    uint64_t *key_edges;
    double capacity; /* in requests a nanosecond */
    size_t arrived;
    size_t arrived_in_surge;
    nanos measured_from; /* FOREVER during the warm-up */
    nanos measured_until;

    ARRAY_OF(double) latencies;
    size_t max_latencies;
    uint64_t *picks; /* by backend */
    size_t fates[FATE_GAVE_UP + 1];
    size_t high_priority;
    size_t high_priority_lost;
    nanos last_measured_at;
    nanos last_lost_at; /* of those that were shed or gave up */
    bool has_failed;
};

static double draw_fraction(struct random *random)
{
    return fraction_of(random_next(random));
}

/* Draws the amount of work in one request. The mean is 1. */
static double draw_work(double sigma, struct random *random)
{
    double exponential = -log(draw_fraction(random));
    if (sigma < 0)
        return exponential;
    double normal = sqrt(2 * exponential) * cos(2 * M_PI * draw_fraction(random));
    return exp(sigma * normal - sigma * sigma / 2);
}

static uint64_t draw_key(const struct workload *workload, struct random *random)
{
    const struct pool *pool = workload->pool;
    uint64_t rank = roulette_spin(workload->key_edges, KEYS, random);
    uint64_t key = hash_pair(rank, workload->scenario->seed) >> 1;
    const struct key_range *range =
        &pool->backends.items[rank % pool->backends.count].config->range;
    return range->last == 0 ? key : range->first + key % (range->last - range->first + 1);
}

static void end_warm_up(struct workload *workload, nanos now)
{
    const struct scenario *scenario = workload->scenario;
    workload->measured_from = now;
    workload->measured_until = scenario->surge > 0 ? now + scenario->surge_time : FOREVER;
    for (size_t i = 0; i < workload->pool->backends.count; i++) {
        if (scenario->backends[i].freezes) {
            workload->backends[i].frozen_from = now;
            workload->backends[i].frozen_until = FOREVER / 2;
        }
    }
}

static bool is_measured(const struct workload *workload, nanos at)
{
    return at >= workload->measured_from && at < workload->measured_until;
}

static bool next_arrival(void *self, struct arrival *arrival)
{
    struct workload *workload = self;
    struct random *random = &workload->random;
    const struct scenario *scenario = workload->scenario;
    if (workload->arrived == scenario->requests / 5 && workload->measured_from == FOREVER)
        end_warm_up(workload, arrival->at);
    bool is_surge = scenario->surge > 0 && is_measured(workload, arrival->at);
    if (is_surge && ++workload->arrived_in_surge == MAX_SURGE_REQUESTS)
        workload->measured_until = arrival->at;
    if (!is_surge && workload->arrived++ == scenario->requests)
        return false;

    double rate = workload->capacity * (is_surge ? scenario->surge : scenario->utilisation);
    if (workload->arrived > 1)
        arrival->at += (nanos)(-log(draw_fraction(random)) / rate);
    arrival->balancer = random_below(random, workload->balancer_count);
    arrival->key = draw_key(workload, random);
    arrival->seed = random_next(random);
    arrival->luck = draw_fraction(random);
    arrival->work = draw_work(scenario->spread, random);
    arrival->patience = scenario->patience;
    bool is_high = scenario->high_priority > 0 && draw_fraction(random) < scenario->high_priority;
    arrival->priority = is_high ? PRIORITY_HIGH : PRIORITY_NORMAL;
    return !workload->has_failed;
}

static void add_latency(struct workload *workload, nanos latency)
{
    if (workload->latencies.count == workload->max_latencies) {
        size_t max = MAX(1024, 2 * workload->max_latencies);
        double *items = reallocarray(workload->latencies.items, max, sizeof *items);
        workload->has_failed |= !items;
        if (!items)
            return;
        workload->latencies.items = items;
        workload->max_latencies = max;
    }
    workload->latencies.items[workload->latencies.count++] = to_seconds(latency);
}

static void on_departure(void *self, const struct arrival *arrival, struct departure departure)
{
    struct workload *workload = self;
    if (departure.fate == FATE_SHED || departure.fate == FATE_GAVE_UP)
        workload->last_lost_at = MAX(workload->last_lost_at, arrival->at);
    if (!is_measured(workload, arrival->at))
        return;

    workload->fates[departure.fate]++;
    workload->last_measured_at = MAX(workload->last_measured_at, arrival->at);
    if (departure.backend != PICK_NONE)
        workload->picks[departure.backend]++;
    if (departure.fate == FATE_SERVED)
        add_latency(workload, departure.latency);
    if (arrival->priority == PRIORITY_HIGH) {
        workload->high_priority++;
        workload->high_priority_lost += departure.fate != FATE_SERVED;
    }
}

static unsigned weight_at(const struct pool *pool, size_t index)
{
    const struct backend_config *backend = pool->backends.items[index].config;
    return backend->backup ? 0 : backend->weight;
}

static double total_weight(const struct pool *pool)
{
    double total = 0;
    for (size_t i = 0; i < pool->backends.count; i++)
        total += weight_at(pool, i);
    return total;
}

/* Makes each backend's speed proportional to its weight, and adds up their capacity. */
static void build_backends(struct workload *workload)
{
    const struct scenario *scenario = workload->scenario;
    const struct pool *pool = workload->pool;
    double weighted = 0;
    for (size_t i = 0; i < pool->backends.count; i++)
        weighted += weight_at(pool, i) > 0;
    double average = fmax(1, total_weight(pool)) / fmax(1, weighted);

    for (size_t i = 0; i < pool->backends.count; i++) {
        const struct backend_scenario *own = &scenario->backends[i];
        double mean_time = (double)scenario->service_time * own->slowness * average /
                           MAX(1, pool->backends.items[i].config->weight);
        workload->backends[i] = (struct modelled_backend){scenario->slots, mean_time,
                                                          .failure_rate = own->failure_rate};
        if (weight_at(pool, i) > 0 && own->failure_rate < 1 && !own->freezes)
            workload->capacity += scenario->slots / mean_time;
    }
    if (workload->capacity == 0)
        workload->capacity = 1 / (double)scenario->service_time;
}

static void build_keys(struct workload *workload)
{
    uint64_t total = 0;
    for (size_t rank = 0; rank < KEYS; rank++)
        workload->key_edges[rank] = total +=
            (uint64_t)(1e13 / pow((double)rank + 1, workload->scenario->skew));
}

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void summarise_latency(struct workload *workload, struct workload_result *result)
{
    double *latencies = workload->latencies.items;
    size_t served = workload->latencies.count;
    if (served == 0) {
        result->mean = result->p50 = result->p99 = NAN;
        return;
    }
    qsort(latencies, served, sizeof *latencies, ascending);
    for (size_t i = 0; i < served; i++)
        result->mean += latencies[i] / (double)served;
    result->p50 = latencies[served / 2];
    result->p99 = latencies[served * 99 / 100];
}

static struct workload_result summarise(struct workload *workload)
{
    const struct pool *pool = workload->pool;
    const size_t *fates = workload->fates;
    size_t lost = fates[FATE_FAILED] + fates[FATE_SHED] + fates[FATE_GAVE_UP];
    double all = (double)MAX(1, fates[FATE_SERVED] + lost);
    double duration = (double)MAX(1, workload->last_measured_at - workload->measured_from);
    struct workload_result result = {
        .error_rate = (double)lost / all,
        .shed_rate = (double)fates[FATE_SHED] / all,
        .gave_up_rate = (double)fates[FATE_GAVE_UP] / all,
        .high_priority_error_rate =
            workload->high_priority == 0
                ? NAN
                : (double)workload->high_priority_lost / (double)workload->high_priority,
        .goodput = (double)fates[FATE_SERVED] / (duration * workload->capacity),
        .recovery = to_seconds(MAX(0, workload->last_lost_at - workload->measured_until)),
    };

    double total = total_weight(pool);
    for (size_t i = 0; i < pool->backends.count; i++) {
        result.most_held = MAX(result.most_held, workload->backends[i].most_held);
        if (weight_at(pool, i) > 0)
            result.imbalance = fmax(result.imbalance,
                                    (double)workload->picks[i] / all * total / weight_at(pool, i));
    }
    summarise_latency(workload, &result);
    return result;
}

bool workload_run(const struct scenario *scenario, const struct pool *const *balancers,
                  size_t count, struct workload_result *result)
{
    struct arena arena = {0};
    const struct pool *pool = balancers[0];
    struct workload workload = {
        scenario,
        pool,
        .backends = arena_allocate(&arena, pool->backends.count, sizeof *workload.backends),
        .key_edges = arena_allocate(&arena, KEYS, sizeof(uint64_t)),
        .picks = arena_allocate(&arena, pool->backends.count, sizeof(uint64_t)),
        .balancer_count = count,
        .random.state = scenario->seed,
        .measured_from = FOREVER,
    };
    bool ok = !arena.failed;
    if (ok) {
        build_backends(&workload);
        build_keys(&workload);
        ok = simulation_run(&(struct simulation_plan){balancers, count, workload.backends,
                                                      scenario->report_delay, next_arrival,
                                                      on_departure, &workload}) &&
             !workload.has_failed;
    }
    if (ok)
        *result = summarise(&workload);
    free(workload.latencies.items);
    arena_free(&arena);
    return ok;
}
