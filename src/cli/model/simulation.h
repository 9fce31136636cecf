/* The discrete-event simulation behind `simulate`. Requests arrive as a Poisson process and go
 * through the daemon's real pools to modelled backends, each with a few slots and a queue. The same
 * scenario and seed give the same result. Only the main thread calls it. */
#pragma once

#include "cli/model/model.h"

struct modelled_backend {
    double slowness; /* multiplies the service time; 1 is normal */
    double failure_rate;
};

struct scenario {
    size_t requests;
    double utilisation; /* load over capacity, not counting backups or failing backends */
    unsigned slots;
    nanos service_time; /* the mean, on a backend of average weight */
    double spread;      /* sigma of a lognormal; negative for exponential times */
    nanos report_delay; /* time between the backends' load reports; FOREVER for none */
    double skew;        /* exponent of the keys' Zipf distribution */
    uint64_t seed;
    const struct modelled_backend *backends; /* in listed order */
};

struct simulation_result {
    double mean; /* mean, p50 and p99 are in seconds; NAN if nothing was served */
    double p50;
    double p99;
    double imbalance; /* highest ratio of a backend's traffic to its share by weight */
    double error_rate;
};

/* `balancers` are copies of one pool, each in its own model. Returns false if memory runs out. */
bool simulation_run(const struct scenario *scenario, const struct pool *const *balancers,
                    size_t count, struct simulation_result *outcome);
