/* A pick is a loan. It is answered at most once, when it is known whether the backend served, and
 * released exactly once, at the end. A lease outlives any reload. Any one thread may use it. */
#pragma once

#include "upstream/pool/signature.h"
#include "upstream/pool/state.h"

struct lease {
    struct endpoint *endpoint; /* NULL when there is none */
    unsigned revocations;
    bool is_trial;             /* of a backend that real traffic had taken out */
    bool tests_outage;         /* the request has gone outside the tier of `compared` */
    struct endpoint *compared; /* which keeps failing this request, and is judged by the answer */
};

enum lease_outcome {
    OUTCOME_SERVED,
    OUTCOME_APP_ERROR, /* the backend is there, but its application failed */
    OUTCOME_FAILED,    /* `words` say how */
};

/* `work` is NULL if the request has no bearing on the outcome, as for a connect. */
void lease_report_request(const struct lease *lease, const struct request_signature *signature,
                          enum lease_outcome outcome, nanos latency, const char *reason, nanos now);

static inline void lease_report(const struct lease *lease, enum lease_outcome outcome,
                                nanos latency, const char *reason, nanos now)
{
    lease_report_request(lease, NULL, outcome, latency, reason, now);
}

/* Accepts an empty lease, and leaves one. */
void lease_release(struct lease *lease, nanos now);

/* Whether close_sessions wants the work on this lease cut. */
static inline bool lease_is_revoked(const struct lease *lease)
{
    return lease->endpoint && lease->revocations != lease->endpoint->revocations;
}

static inline void lease_count(const struct lease *lease, unsigned worker,
                               enum backend_counter counter, uint64_t amount)
{
    counters_add(&lease->endpoint->backend->counters, worker, counter, amount);
}
