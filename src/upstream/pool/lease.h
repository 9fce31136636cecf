/* A lease is one client's use of the endpoint that was picked for it. Its outcome is reported at
 * most once, and it is released exactly once. A lease outlives any reload. One thread at a time may
 * use it. */
#pragma once

#include "upstream/pool/signature.h"
#include "upstream/pool/state.h"

struct lease {
    struct endpoint *endpoint; /* NULL when there is none */
    /* An endpoint that keeps failing this request, and is judged by the outcome. */
    struct endpoint *compared;
    nanos sent_at;    /* when it was granted, or when the client last added to its request */
    nanos queued_for; /* how long the client had waited before the grant */
    uint32_t number;  /* of the pick, counted for each endpoint */
    unsigned backlog; /* the endpoint's, just after the pick */
    unsigned revocations;
    enum priority priority : 8;
    bool is_trial : 1;     /* the endpoint was ejected, and this request tests it */
    bool tests_outage : 1; /* the request has gone outside the tier of `compared` */
    bool is_followed : 1;  /* by overload control */
    bool is_tied : 1;      /* a key, a cookie or authentication chose the backend */
    bool is_capped : 1;    /* the backend has max_connections */
    bool is_answered : 1;  /* the backend has begun its response, or has failed */
    bool is_abandoned : 1; /* nobody waits for the answer any more */
    bool is_orphaned : 1;  /* see lease_orphan */
    bool is_vacated : 1;   /* see lease_vacate */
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

/* These two tell overload control that the backend has begun its response, or has failed the
 * request in some other way than by silence. Only the first such call counts. */
void lease_record_answer(struct lease *lease, nanos now);
void lease_record_failure(struct lease *lease);

/* Tells overload control that the client has given up, unless the request is answered. Returns true
 * if the endpoint seems to answer nothing at all. The caller then reports OUTCOME_TIMED_OUT, with
 * ABANDONED_REASON. */
bool lease_abandon(struct lease *lease, nanos now);

#define ABANDONED_REASON "no answer before the client gave up"

/* Some clients close their side as soon as they have sent a request, and still want the answer. One
 * that closes it after it has been kept waiting for this long has given up. */
#define MIN_PATIENCE (10 * MILLISECOND)

static inline bool lease_has_kept_waiting(const struct lease *lease, nanos now)
{
    return lease->endpoint && lease->queued_for + (now - lease->sent_at) >= MIN_PATIENCE;
}

/* Marks a lease that is kept after its client has gone, because the backend may still be working.
 * Such leases may fill the backend's max_connections once more, so that a backend which never
 * answers them is not left idle. */
void lease_orphan(struct lease *lease, nanos now);

/* How much longer a backend presumably works on a request that it was told to cancel. */
nanos lease_presumed_work(const struct lease *lease);

/* Gives the lease's slot to the next client. The lease can still be used, and must be released. */
void lease_vacate(struct lease *lease, nanos now);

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
