/* Runs described traffic through a real pool on a simulated clock, and counts how it fared. */
#pragma once

#include <math.h>

#include "cli/model/simulation.h"
#include "pools.h"

#define MAX_PHASES 6
#define MAX_KINDS 4
#define MAX_BACKENDS 8
#define MS MILLISECOND

/* One kind of request. Its work is a multiple of the backend's service time. */
struct kind {
    double share;
    double work;
    nanos patience;
    nanos idle_time;
    enum priority priority;
};

struct phase {
    nanos length;
    double rate; /* a second */
    struct kind kinds[MAX_KINDS];
    unsigned burst; /* this many arrive at once when the phase begins */
    nanos ramp;     /* added to the idle time, little by little over the phase */
};

struct experiment {
    const char *settings;
    unsigned backend_count;
    unsigned max_connections;
    unsigned balancers; /* 0 for one */
    struct modelled_backend backends[MAX_BACKENDS];
    double sigma; /* of the lognormal spread of work and idle time */
    struct phase phases[MAX_PHASES];
    uint64_t seed;

    /* The results. */
    unsigned fates[MAX_PHASES][MAX_KINDS][FATE_GAVE_UP + 1];
    unsigned picks[MAX_PHASES][MAX_BACKENDS];
    nanos slowest[MAX_PHASES][FATE_GAVE_UP + 1];
    unsigned out_of_turn; /* requests that a plain rotation would have sent elsewhere */

    struct random random;
    size_t phase;
    nanos phase_began_at;
    unsigned burst_sent;
    uint64_t count;
};

/* An arrival's key holds its number, its phase and its kind. */
#define KEY_OF(number, phase, kind) (((number)*MAX_PHASES + (phase)) * MAX_KINDS + (kind))

static inline double draw(struct random *random)
{
    return fraction_of(random_next(random));
}

static inline double draw_spread(struct random *random, double sigma)
{
    double normal = sqrt(-2 * log(draw(random))) * cos(2 * M_PI * draw(random));
    return exp(sigma * normal - sigma * sigma / 2);
}

static inline const struct phase *next_time(struct experiment *experiment, nanos *at)
{
    for (; experiment->phase < MAX_PHASES && experiment->phases[experiment->phase].length > 0;
         experiment->phase++) {
        const struct phase *phase = &experiment->phases[experiment->phase];
        if (experiment->burst_sent++ >= phase->burst)
            *at += (nanos)(-log(draw(&experiment->random)) / fmax(phase->rate, 1e-3) * SECOND);
        if (*at < experiment->phase_began_at + phase->length)
            return phase;
        *at = experiment->phase_began_at += phase->length;
        experiment->burst_sent = 0;
    }
    return NULL;
}

static inline bool next_of_experiment(void *self, struct arrival *arrival)
{
    struct experiment *experiment = self;
    const struct phase *phase = next_time(experiment, &arrival->at);
    if (!phase)
        return false;
    const struct kind *kind = phase->kinds;
    for (double left = draw(&experiment->random) - kind->share;
         left > 0 && kind + 1 < phase->kinds + MAX_KINDS && kind[1].share > 0; left -= kind->share)
        kind++;
    arrival->work = kind->work * draw_spread(&experiment->random, experiment->sigma);
    double progress = (double)(arrival->at - experiment->phase_began_at) / (double)phase->length;
    arrival->idle_time = (nanos)(((double)kind->idle_time + progress * (double)phase->ramp) *
                                 draw_spread(&experiment->random, experiment->sigma));
    arrival->balancer = experiment->count % MAX(1, experiment->balancers);
    arrival->seed = experiment->count;
    arrival->patience = kind->patience;
    arrival->priority = kind->priority;
    arrival->key = KEY_OF(experiment->count++, experiment->phase, kind - phase->kinds);
    return true;
}

static inline void count_departure(void *self, const struct arrival *arrival,
                                   struct departure departure)
{
    struct experiment *experiment = self;
    size_t phase = arrival->key / MAX_KINDS % MAX_PHASES;
    nanos *slowest = &experiment->slowest[phase][departure.fate];
    experiment->fates[phase][arrival->key % MAX_KINDS][departure.fate]++;
    *slowest = MAX(*slowest, departure.latency);
    if (departure.backend != PICK_NONE)
        experiment->picks[phase][departure.backend]++;
    experiment->out_of_turn += departure.backend != (int)(arrival->key / MAX_KINDS / MAX_PHASES %
                                                          experiment->backend_count);
}

static inline struct experiment equal_backends(unsigned count, unsigned slots, nanos service_time,
                                               uint64_t seed)
{
    struct experiment experiment = {
        .settings = "overload: auto", .backend_count = count, .seed = seed};
    for (unsigned i = 0; i < count; i++)
        experiment.backends[i] =
            (struct modelled_backend){slots, .mean_time = (double)service_time};
    return experiment;
}

static inline void hide_late_answers(struct experiment *experiment, bool hides)
{
    for (unsigned i = 0; i < experiment->backend_count; i++)
        experiment->backends[i].hides_late_answers = hides;
}

static inline void run_experiment(struct experiment *experiment)
{
    struct model models[4];
    const struct pool *pools[LENGTH_OF(models)];
    size_t count = MAX(1, experiment->balancers);
    for (size_t i = 0; i < count; i++) {
        struct config *config = pool_config(experiment->settings,
                                            &"11111111"[MAX_BACKENDS - experiment->backend_count]);
        ARRAY_EACH (backend, config->pools.items[0].backends)
            backend->max_connections = experiment->max_connections;
        HOLDS(model_start(&models[i], config, 0));
        pools[i] = model_pool(&models[i], "only");
    }
    experiment->random.state = experiment->seed + 1000;
    HOLDS(
        simulation_run(&(struct simulation_plan){pools, count, experiment->backends, FOREVER,
                                                 next_of_experiment, count_departure, experiment}));
    for (size_t i = 0; i < count; i++) {
        HOLDS(pools[i]->state->waiting == 0 && pools[i]->state->picks == pools[i]->state->releases);
        model_finish(&models[i]);
    }
}

static inline unsigned count_in(const struct experiment *experiment, size_t phase, enum fate fate)
{
    unsigned count = 0;
    for (size_t kind = 0; kind < MAX_KINDS; kind++)
        count += experiment->fates[phase][kind][fate];
    return count;
}

static inline unsigned count_all(const struct experiment *experiment, enum fate fate)
{
    unsigned count = 0;
    for (size_t phase = 0; phase < MAX_PHASES; phase++)
        count += count_in(experiment, phase, fate);
    return count;
}

static inline double share_lost(const unsigned fates[FATE_GAVE_UP + 1])
{
    double lost = fates[FATE_FAILED] + fates[FATE_SHED] + fates[FATE_GAVE_UP];
    return lost / fmax(1, lost + fates[FATE_SERVED]);
}

/* The requests of a phase that were served, as a share of what the backends could serve. */
static inline double goodput_of(const struct experiment *experiment, size_t phase)
{
    double work = 0;
    double capacity = 0;
    for (size_t kind = 0; kind < MAX_KINDS; kind++)
        work += experiment->fates[phase][kind][FATE_SERVED] *
                experiment->phases[phase].kinds[kind].work;
    for (unsigned i = 0; i < experiment->backend_count; i++)
        capacity += experiment->backends[i].slots / experiment->backends[i].mean_time;
    return work / (capacity * (double)experiment->phases[phase].length);
}

static inline unsigned most_held_of(const struct experiment *experiment)
{
    unsigned most = 0;
    for (unsigned i = 0; i < experiment->backend_count; i++)
        most = MAX(most, experiment->backends[i].most_held);
    return most;
}
