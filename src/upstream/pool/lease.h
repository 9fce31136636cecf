/* A lease is one client's use of the endpoint that was picked for it. Its outcome is reported at
 * most once, and it is released exactly once. A lease outlives any reload. One thread at a time may
 * use it. */
#pragma once

#include "upstream/pool/signature.h"
#include "upstream/pool/state.h"

struct lease {
    struct endpoint *endpoint; /* NULL when there is none */
    unsigned revocations;
    bool is_trial;     /* the endpoint was ejected, and this request tests it */
    bool tests_outage; /* the request has gone outside the tier of `compared` */
    /* An endpoint that keeps failing this request, and is judged by the outcome. */
    struct endpoint *compared;
};

enum lease_outcome {
    OUTCOME_SERVED,
    OUTCOME_APP_ERROR, /* the backend is there, but its application failed */
    OUTCOME_FAILED,    /* `reason` says how */
    OUTCOME_TIMED_OUT, /* as OUTCOME_FAILED, for a request that got no answer in time */
};

/* Reports the outcome of a request. If `signature` is NULL, the endpoint is not compared with its
 * peers. */
void lease_report_request(const struct lease *lease, const struct request_signature *signature,
                          enum lease_outcome outcome, nanos latency, const char *reason, nanos now);

/* Reports an outcome that no request has a bearing on, such as a failed connect. */
void lease_report(const struct lease *lease, enum lease_outcome outcome, nanos latency,
                  const char *reason, nanos now);

/* Leaves the lease empty. The lease may be empty already. */
void lease_release(struct lease *lease, nanos now);

/* Whether close_sessions requires the session or request on this lease to be closed. */
static inline bool lease_is_revoked(const struct lease *lease)
{
    return lease->endpoint && lease->revocations != lease->endpoint->revocations;
}

static inline void lease_count(const struct lease *lease, unsigned worker,
                               enum backend_counter counter, uint64_t amount)
{
    counters_add(&lease->endpoint->backend->counters, worker, counter, amount);
}
