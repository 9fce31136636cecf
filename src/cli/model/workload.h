/* The workload behind `simulate`: Poisson arrivals at a steady rate, perhaps with one surge, and
 * the figures that sum up how they fared. Only the main thread calls it. */
#pragma once

#include "upstream/pool/pool.h"

struct backend_scenario {
    double slowness; /* multiplies the service time; 1 is normal */
    double failure_rate;
    bool freezes; /* at the end of the warm-up */
};

struct scenario {
    size_t requests;    /* not counting those of the surge */
    double utilisation; /* load over capacity, not counting backups or failing backends */
    double surge;       /* the utilisation from the end of the warm-up; 0 for no surge */
    nanos surge_time;
    nanos patience;
    double high_priority; /* a share of the requests */
    unsigned slots;
    nanos service_time; /* the mean, on a backend of average weight */
    double spread;      /* sigma of a lognormal; negative for exponential times */
    nanos report_delay; /* time between the backends' load reports; FOREVER for none */
    double skew;        /* exponent of the keys' Zipf distribution */
    uint64_t seed;
    const struct backend_scenario *backends; /* in listed order */
};

/* With a surge, these cover the requests that arrive during it. Otherwise they cover all but the
 * first fifth, which is the warm-up. */
struct workload_result {
    double mean; /* mean, p50 and p99 are in seconds; NAN if nothing was served */
    double p50;
    double p99;
    double imbalance;  /* highest ratio of a backend's traffic to its share by weight */
    double error_rate; /* of all that were not served */
    double shed_rate;
    double gave_up_rate;
    double high_priority_error_rate; /* NAN if there were none */
    double goodput;                  /* requests served, as a share of the capacity */
    double recovery; /* seconds from the end of the surge to the last arrival that it cost */
    unsigned most_held;
};

/* `balancers` are copies of one pool, each in its own model. Returns false if memory runs out. */
bool workload_run(const struct scenario *scenario, const struct pool *const *balancers,
                  size_t count, struct workload_result *result);
