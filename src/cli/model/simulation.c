#include "cli/model/simulation.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/sample/roulette.h"
#include "io/timer.h"
#include "upstream/pool/load.h"

#define KEYS 100000
#define TIME_TO_FAIL (100 * MICROSECOND)

struct simulated_backend {
    nanos *free_at; /* when each slot is next free */
    double mean_time;
    unsigned in_system;
    uint64_t picks;
};

/* Each event is a timer on the loop `clock`. That loop never runs: the simulation sets its time and
 * fires its timers. */
struct simulation {
    const struct scenario *scenario;
    const struct pool *const *balancers;
    size_t balancer_count;
    struct loop clock;
    struct random random;
    struct simulated_backend *backends;
    uint64_t *key_edges;
    double arrivals_per_nanosecond;
    struct timer arrival;
    struct timer report;
    struct simulated_request *requests;
    size_t arrived;
    struct list waiting;
    ARRAY_OF(double) latencies;
    size_t errors;
    struct arena arena;
};

struct simulated_request {
    struct timer timer;
    struct list link;
    const struct pool *balancer;
    uint64_t key;
    nanos arrived_at;
    nanos sent_at;
    struct lease lease;
    struct simulated_backend *backend;
    bool fails;
};

static struct simulation *simulation_of(const struct timer *timer)
{
    return CONTAINER_OF(timer->loop, struct simulation, clock);
}

static double draw_fraction(struct simulation *simulation)
{
    return fraction_of(random_next(&simulation->random));
}

/* Draws the amount of work in one request. The mean is 1. */
static double draw_work(struct simulation *simulation)
{
    double sigma = simulation->scenario->spread;
    double exponential = -log(draw_fraction(simulation));
    if (sigma < 0)
        return exponential;
    double normal = sqrt(2 * exponential) * cos(2 * M_PI * draw_fraction(simulation));
    return exp(sigma * normal - sigma * sigma / 2);
}

/* The first fifth of the requests are a warm-up, and are left out of the results. */
static bool is_measured(const struct simulation *simulation,
                        const struct simulated_request *request)
{
    return (size_t)(request - simulation->requests) >= simulation->scenario->requests / 5;
}

static void serve(struct simulation *simulation, struct simulated_request *request, size_t index)
{
    nanos now = loop_now(&simulation->clock);
    struct simulated_backend *backend = request->backend = &simulation->backends[index];
    backend->in_system++;
    backend->picks += is_measured(simulation, request);
    request->sent_at = now;
    request->fails = draw_fraction(simulation) < simulation->scenario->backends[index].failure_rate;
    nanos *soonest = backend->free_at;
    for (unsigned slot = 1; slot < simulation->scenario->slots; slot++)
        soonest = backend->free_at[slot] < *soonest ? &backend->free_at[slot] : soonest;
    if (!request->fails)
        *soonest = MAX(*soonest, now) + (nanos)(draw_work(simulation) * backend->mean_time);
    timer_start(&request->timer, request->fails ? TIME_TO_FAIL : *soonest - now);
}

/* Sends the request to a backend, or fails it. Returns false if it must wait for a free backend. */
static bool dispatch(struct simulation *simulation, struct simulated_request *request)
{
    if (loop_now(&simulation->clock) - request->arrived_at >
        request->balancer->config->timeouts.queue) {
        simulation->errors += is_measured(simulation, request);
        return true;
    }
    char key[24];
    struct selection selection;
    selection_init(&selection, NULL, NULL, random_next(&simulation->random));
    selection.key = (struct slice){key, snprintf(key, sizeof key, "%" PRIu64, request->key)};
    enum selection_result result =
        selection_submit(&selection, request->balancer, loop_now(&simulation->clock));
    if (selection_must_wait(result)) {
        selection_leave_queue(&selection);
        return false;
    }
    request->lease = selection.lease;
    if (result == SELECTION_GRANTED)
        serve(simulation, request, selection.lease.endpoint->backend->id - 1);
    else
        simulation->errors += is_measured(simulation, request);
    return true;
}

static void on_answer(struct timer *timer)
{
    struct simulation *simulation = simulation_of(timer);
    struct simulated_request *request = CONTAINER_OF(timer, struct simulated_request, timer);
    nanos now = loop_now(timer->loop);
    request->backend->in_system--;
    lease_report(&request->lease, request->fails ? OUTCOME_FAILED : OUTCOME_SERVED,
                 now - request->sent_at, "status 503", now);
    lease_release(&request->lease, now);
    if (is_measured(simulation, request) && request->fails)
        simulation->errors++;
    else if (is_measured(simulation, request))
        simulation->latencies.items[simulation->latencies.count++] =
            to_seconds(now - request->arrived_at);
    LIST_EACH (node, &simulation->waiting) {
        if (!dispatch(simulation, CONTAINER_OF(node, struct simulated_request, link)))
            break;
        list_remove(node);
    }
}

static uint64_t draw_key(struct simulation *simulation, const struct pool *pool)
{
    uint64_t rank = roulette_spin(simulation->key_edges, KEYS, &simulation->random);
    uint64_t key = hash_pair(rank, simulation->scenario->seed) >> 1;
    const struct key_range *range =
        &pool->backends.items[rank % pool->backends.count].config->range;
    return range->last == 0 ? key : range->first + key % (range->last - range->first + 1);
}

static void on_arrival(struct timer *timer)
{
    struct simulation *simulation = simulation_of(timer);
    struct simulated_request *request = &simulation->requests[simulation->arrived++];
    request->balancer =
        simulation->balancers[random_below(&simulation->random, simulation->balancer_count)];
    request->key = draw_key(simulation, request->balancer);
    request->arrived_at = loop_now(timer->loop);
    timer_init(&request->timer, timer->loop, on_answer);
    if (!dispatch(simulation, request))
        list_append(&simulation->waiting, &request->link);
    if (simulation->arrived < simulation->scenario->requests)
        timer_start(timer,
                    (nanos)(-log(draw_fraction(simulation)) / simulation->arrivals_per_nanosecond));
    else
        timer_stop(&simulation->report);
}

/* Gives every balancer the same load reports. The balancers learn nothing newer until the next
 * round. */
static void on_report(struct timer *timer)
{
    struct simulation *simulation = simulation_of(timer);
    struct health_config health = {.interval = simulation->scenario->report_delay};
    for (size_t b = 0; b < simulation->balancer_count; b++) {
        const struct pool *pool = simulation->balancers[b];
        for (size_t i = 0; i < pool->backends.count; i++) {
            load_record_report(pool->backends.items[i].endpoint, &health,
                               simulation->backends[i].in_system, loop_now(timer->loop));
            load_update_average(pool->state, loop_now(timer->loop));
        }
    }
    timer_start(timer, health.interval);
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

/* Makes each backend's speed proportional to its weight, and sets the arrival rate from their total
 * capacity. */
static void build_backends(struct simulation *simulation)
{
    const struct scenario *scenario = simulation->scenario;
    const struct pool *pool = simulation->balancers[0];
    double weighted = 0;
    for (size_t i = 0; i < pool->backends.count; i++)
        weighted += weight_at(pool, i) > 0;
    double average = fmax(1, total_weight(pool)) / fmax(1, weighted);
    double capacity = 0;
    for (size_t i = 0; i < pool->backends.count; i++) {
        struct simulated_backend *backend = &simulation->backends[i];
        backend->free_at = arena_allocate(&simulation->arena, scenario->slots, sizeof(nanos));
        backend->mean_time = (double)scenario->service_time * scenario->backends[i].slowness *
                             average / MAX(1, pool->backends.items[i].config->weight);
        if (weight_at(pool, i) > 0 && scenario->backends[i].failure_rate < 1)
            capacity += scenario->slots / backend->mean_time;
    }
    simulation->arrivals_per_nanosecond =
        scenario->utilisation * (capacity > 0 ? capacity : 1 / (double)scenario->service_time);
}

static bool set_up(struct simulation *simulation)
{
    const struct scenario *scenario = simulation->scenario;
    struct arena *arena = &simulation->arena;
    simulation->backends = arena_allocate(arena, simulation->balancers[0]->backends.count,
                                          sizeof(struct simulated_backend));
    simulation->requests =
        arena_allocate(arena, scenario->requests, sizeof(struct simulated_request));
    simulation->key_edges = arena_allocate(arena, KEYS, sizeof(uint64_t));
    if (!ARENA_ARRAY(arena, simulation->latencies, scenario->requests) || arena->failed)
        return false;
    uint64_t total = 0;
    for (size_t rank = 0; rank < KEYS; rank++)
        simulation->key_edges[rank] = total +=
            (uint64_t)(1e13 / pow((double)rank + 1, scenario->skew));
    build_backends(simulation);
    list_init(&simulation->waiting);
    timer_init(&simulation->arrival, &simulation->clock, on_arrival);
    timer_init(&simulation->report, &simulation->clock, on_report);
    timer_start(&simulation->arrival, 0);
    timer_start(&simulation->report, scenario->report_delay);
    return !arena->failed;
}

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static struct simulation_result summarise(struct simulation *simulation)
{
    const struct pool *pool = simulation->balancers[0];
    double *latencies = simulation->latencies.items;
    size_t served = simulation->latencies.count;
    double measured = (double)MAX(1, served + simulation->errors);
    struct simulation_result outcome = {NAN, NAN, NAN,
                                        .error_rate = (double)simulation->errors / measured};
    double total = total_weight(pool);
    for (size_t i = 0; i < pool->backends.count; i++) {
        if (weight_at(pool, i) > 0)
            outcome.imbalance = fmax(outcome.imbalance, (double)simulation->backends[i].picks /
                                                            measured * total / weight_at(pool, i));
    }
    if (served == 0)
        return outcome;
    qsort(latencies, served, sizeof *latencies, ascending);
    outcome.mean = 0;
    for (size_t i = 0; i < served; i++)
        outcome.mean += latencies[i] / (double)served;
    outcome.p50 = latencies[served / 2];
    outcome.p99 = latencies[served * 99 / 100];
    return outcome;
}

bool simulation_run(const struct scenario *scenario, const struct pool *const *balancers,
                    size_t count, struct simulation_result *outcome)
{
    struct simulation simulation = {scenario, balancers, count, .clock.turn_time = HOUR,
                                    .random.state = scenario->seed};
    bool is_ready = set_up(&simulation);
    while (is_ready && timers_next(&simulation.clock) != FOREVER) {
        simulation.clock.turn_time = timers_next(&simulation.clock);
        timers_run(&simulation.clock);
    }
    if (is_ready)
        *outcome = summarise(&simulation);
    arena_free(&simulation.arena);
    return is_ready;
}
