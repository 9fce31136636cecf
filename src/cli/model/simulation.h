/* Poisson arrivals through the daemon's own pools to modelled backends, each with a few slots and a
 * queue. The same scenario and seed give the same outcome. */
#pragma once

#include "cli/model/model.h"

struct modelled_backend {
    double slowness; /* 1 for a sound one */
    double failure_rate;
};

struct scenario {
    size_t requests;
    double utilisation; /* of the backends that are neither backups nor failing */
    unsigned slots;
    nanos service_time; /* the mean, on a backend of average weight */
    double spread;      /* sigma of a lognormal; negative for exponential times */
    nanos report_delay; /* between the backends' reports of their load; FOREVER for none */
    double skew;        /* of a Zipf distribution over the keys */
    uint64_t seed;
    const struct modelled_backend *backends; /* in listed order */
};

struct simulation_result {
    double mean; /* seconds, like the next two, and NAN if nothing was served */
    double p50;
    double p99;
    double imbalance; /* the most that a backend got, over its share by weight */
    double error_rate;
};

/* `balancers` are copies of one pool, each in a model of its own. False without memory. */
bool simulation_run(const struct scenario *scenario, const struct pool *const *balancers,
                    size_t count, struct simulation_result *outcome);
