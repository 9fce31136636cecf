/* Getting one client a connected backend: claim, wait, connect, and try another on failure. No call
 * here calls back; the owner looks at `step` after each. */
#pragma once

#include "io/timer.h"
#include "proxy/reuse_key.h"
#include "proxy/session.h"
#include "upstream/pool/selection.h"

enum dial_step {
    DIAL_UNUSED,
    DIAL_WAITING,
    DIAL_GRANTED, /* the owner connects, unless it has a connection to the lease's server */
    DIAL_CONNECTING,
    DIAL_AWAITING_SHARED, /* the owner waits for a connection that others share */
    DIAL_CONNECTED,       /* the lease is the owner's to answer */
    DIAL_FAILED,          /* `failure` says why */
};

/* What pays for the descriptor of a connection to the backend. */
enum fd_reservation {
    RESERVATION_NONE,
    RESERVATION_SESSION, /* the session's */
    RESERVATION_GLOBAL,  /* from the daemon's gate */
};

struct dial {
    enum dial_step step;
    enum fd_reservation reservation;
    enum end_reason failure;
    unsigned tries;                /* in all pools */
    nanos granted_at;              /* of the latest try */
    bool may_mismatch_protocol;    /* the client chose a protocol that the backend need not speak */
    bool defers_keepalive;         /* the owner will turn it on */
    bool h2_uses_spare_descriptor; /* the session's spare, for a trunk's loan */
    struct session *session;
    void (*on_change)(struct dial *dial); /* a timer or a grant has moved it */
    const struct pool *pool;              /* the owner keeps its generation alive */
    struct conn *conn;
    struct endpoint *last_endpoint;
    struct timer timer; /* what is above starts as zero; from here on dial_init must set it */
    struct selection selection;
};

static inline nanos dial_now(const struct dial *dial)
{
    return loop_now(dial->selection.loop);
}

static inline void dial_count(const struct dial *dial, enum backend_counter counter)
{
    lease_count(&dial->selection.lease, dial->session->worker->index, counter, 1);
}

/* The one that granted the lease, which may be a fallback. */
static inline const struct pool *dial_pool(const struct dial *dial)
{
    return pool_containing(dial->pool, dial->selection.lease.endpoint);
}

struct reuse_key dial_reuse_key(const struct dial *dial);

void dial_init(struct dial *dial, struct session *session, struct request *request,
               void (*on_change)(struct dial *dial));

/* Starts in this pool, with all of its retries. */
void dial_find(struct dial *dial, const struct pool *pool);

/* Takes this backend, whatever its state, and will try no other. */
void dial_pin(struct dial *dial, const struct pool *pool, const struct backend *backend);

/* Opens `stream`. The server does not see the connection until the owner writes to it or calls
 * socket_release_ack. */
void dial_connect(struct dial *dial, struct conn *conn, void (*on_ready)(struct conn *));

/* The parts of that, for an owner that follows the connection itself. The first returns an error
 * number or 0; the second blames the backend if it is to blame, and looks for another. */
int dial_open(struct dial *dial, struct conn *conn, void (*on_ready)(struct conn *),
              bool wants_http2);
void dial_fail(struct dial *dial, int error, const char *tls_failure);

/* A loan that the trunk repays. If the gate has none to give, the client's spare is pledged. It is
 * lost if the loan outlasts the request, or one client could pledge it over and over. */
bool dial_reserve_for_h2(struct dial *dial, bool is_open);
void dial_end_h2_reservation(struct dial *dial, bool is_released);

/* For an owner that reuses or shares connections: it waits for one, has one, or has lost one and
 * will find another to the same backend. */
static inline void dial_set_awaiting_shared(struct dial *dial)
{
    dial->step = DIAL_AWAITING_SHARED;
}

static inline void dial_set_connected(struct dial *dial)
{
    dial->step = DIAL_CONNECTED;
}

static inline void dial_reconnect(struct dial *dial)
{
    dial->step = DIAL_GRANTED;
}

/* For an owner that outlives the dial, and must then release it. */
static inline struct lease dial_take_lease(struct dial *dial)
{
    struct lease lease = dial->selection.lease;
    dial->selection.lease = (struct lease){0};
    return lease;
}

/* For when the stream is ready. */
void dial_advance(struct dial *dial);

/* blame.c. Answers the lease: the backend answered, or it failed for this cause. */
void dial_report_response(struct dial *dial, enum lease_outcome outcome);
void dial_report_failure(struct dial *dial, enum backend_counter cause, const char *message);
void dial_report_tls_failure(struct dial *dial, const char *reason);
void dial_report_outcome(struct dial *dial, enum lease_outcome outcome, nanos latency,
                         const char *message);

/* Counts and logs it, for a lease that is already answered. */
void log_backend_tls_failure(const struct lease *lease, unsigned worker, const char *reason);

/* Whether a retry is allowed, and there may be a backend left for it. */
static inline bool dial_has_retries(const struct dial *dial)
{
    const struct pool *pool = dial->pool;
    return dial->selection.tries <= pool->config->retries &&
           (dial->selection.tries < pool->backends.count || pool->fallback);
}

/* Gives the lease back and looks for another. If there is none, the dial fails for `why`. */
void dial_retry(struct dial *dial, enum end_reason reason);

/* Trades the lease for another only if one can be had at once. */
bool dial_switch(struct dial *dial);

/* Ends any wait, and adds the backend and the tries to the entry. */
void dial_stop_and_describe(struct dial *dial, struct log_entry *entry);

/* At any step. Gives back the lease, and can be used again. */
void dial_release(struct dial *dial);

/* An unused dial takes the place of one that is connected, which is then unused. */
void dial_take_over(struct dial *dial, struct dial *other);

/* At any step. Gives back the lease, and leaves the stream alone. */
void dial_finish(struct dial *dial);
