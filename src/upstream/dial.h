/* A dial gets one client a connected backend. It picks a backend, waits in the pool's queue if it
 * must, connects, and tries another backend if that fails. TCP relays and HTTP requests both use
 * it.
 *
 * It belongs to one worker. No function here calls back; the owner looks at `step` after each. */
#pragma once

#include "io/timer.h"
#include "observe/end_reason.h"
#include "observe/tries.h"
#include "upstream/client.h"
#include "upstream/pool/queue.h"
#include "upstream/reuse_key.h"

enum dial_step {
    DIAL_UNUSED,
    DIAL_WAITING, /* in a pool's queue */
    DIAL_GRANTED, /* there is a lease; the owner now connects, or reuses a connection */
    DIAL_CONNECTING,
    DIAL_AWAITING_SHARED, /* the owner waits for a connection that other requests share */
    DIAL_CONNECTED,       /* the owner must now report the outcome to the lease */
    DIAL_FAILED,          /* `failure` says why */
};

/* Where the file descriptor for the connection to the backend is accounted for. */
enum fd_reservation {
    RESERVATION_NONE,
    RESERVATION_SESSION, /* it is the spare that was set aside for the client */
    RESERVATION_GLOBAL,  /* it was reserved from the daemon's cap */
};

struct dial {
    enum dial_step step;
    enum fd_reservation reservation;
    enum end_reason failure;
    unsigned tries;                /* in all pools */
    bool may_mismatch_protocol;    /* the client chose a protocol that the backend need not speak */
    bool defers_keepalive;         /* the owner will turn TCP keep-alive on itself */
    bool h2_uses_spare_descriptor; /* see dial_reserve_for_h2 */
    bool is_abandoned;             /* the client has given up */
    struct upstream_context *context;
    struct upstream_client client;
    void (*on_change)(struct dial *dial); /* a timer or a grant has changed `step` */
    const struct pool *pool;              /* the owner keeps its generation alive */
    struct conn *conn;
    struct endpoint *last_endpoint; /* of an earlier try, for the access log */
    struct try_record try;          /* the one under way, without its names; zero between tries */
    try_list ended_tries;           /* in the request's arena */

    /* The fields above start as zero. */
    struct timer timer;
    struct selection selection;
};

/* Call dial_set_client next. `request` gives the pickers their keys. */
void dial_init(struct dial *dial, struct upstream_context *context, struct request *request,
               void (*on_change)(struct dial *dial));

/* The client may change at any step. Returns whether the dial had taken the former client's spare
 * descriptor, which the caller must then return. */
bool dial_set_client(struct dial *dial, struct upstream_client client);

/* Starts to look for a backend in this pool, with all of the pool's retries. */
void dial_find(struct dial *dial, const struct pool *pool);

/* Takes this backend, whatever its state, and will try no other. */
void dial_pin(struct dial *dial, const struct pool *pool, const struct backend *backend);

/* Takes another backend of the pool that granted `other` one, and will try no more. Returns false
 * if none has room. */
bool dial_find_other(struct dial *dial, const struct dial *other);

/* Releases what the dial holds, and takes the backend of `other` in its place. That backend may
 * still be connecting. */
void dial_take_over(struct dial *dial, struct dial *other);

/* Connects `conn` to the backend. The backend does not see the connection until the owner writes to
 * it or calls socket_send_ack. */
void dial_connect(struct dial *dial, struct conn *conn, void (*on_ready)(struct conn *));

/* Call this whenever that connection is ready. */
void dial_advance(struct dial *dial);

/* These two are the parts of dial_connect, for an owner that follows the connection itself. The
 * first returns an error number or 0. The second reports the failure and looks for another backend.
 */
int dial_open(struct dial *dial, struct conn *conn, void (*on_ready)(struct conn *),
              bool wants_http2);
void dial_fail(struct dial *dial, int error, const char *tls_failure);

/* Reserves a file descriptor for a shared HTTP/2 connection. If none is free, uses the one set
 * aside for this client. The client gets that back only if the connection is released together with
 * the request; otherwise one client could use it to keep any number of connections open. */
bool dial_reserve_for_h2(struct dial *dial, bool is_open);
void dial_end_h2_reservation(struct dial *dial, bool is_released);

/* Goes back to DIAL_GRANTED, for a new connection to the same backend. If the dial has moved to a
 * pool that no longer lists that backend, looks for another instead, without using up a retry. */
void dial_reconnect(struct dial *dial);

/* Whether a retry is allowed, and there may be a backend left for it. */
bool dial_has_retries(const struct dial *dial);

/* Releases the lease and looks for another backend. If there is none, the dial fails for `reason`.
 */
void dial_retry(struct dial *dial, enum end_reason reason);

/* Changes to another backend and returns true, if one can be had without waiting. */
bool dial_switch(struct dial *dial);

/* Releases all that the dial holds, at any step. It leaves `conn` alone. */
void dial_finish(struct dial *dial);

/* The pool and the backend that were last tried. Each is empty if there is none, and lasts until
 * the dial next changes. */
struct dial_names {
    struct slice pool;
    struct slice backend;
};

struct dial_names dial_names(const struct dial *dial);

/* dial_tries.c: the record of the tries. */

/* Says in words why the try that is under way has failed. */
void dial_note_error(struct dial *dial, const char *message);

/* Moves that try, which was made on `endpoint`, to the ended ones. */
void dial_end_try(struct dial *dial, const struct endpoint *endpoint);

/* Adds all the tries so far to `out`. One that is under way counts as ending now. */
void dial_copy_tries(const struct dial *dial, try_list *out, struct arena *arena);

/* What must match for an existing connection to serve this dial. */
struct reuse_key dial_reuse_key(const struct dial *dial);

/* dial_report.c: these report to the lease how the backend did. `message` describes a failure. */
void dial_report_response(struct dial *dial, enum lease_outcome outcome);
void dial_report_outcome(struct dial *dial, enum lease_outcome outcome, nanos latency,
                         const char *message);
void dial_report_failure(struct dial *dial, enum backend_counter cause, const char *message);
void dial_report_tls_failure(struct dial *dial, const char *reason);
void dial_report_connect_error(struct dial *dial, int error);

/* Reports that the client has given up, while it waited in a queue or for the backend's answer. */
void dial_report_abandonment(struct dial *dial);

/* Counts and logs a TLS failure that came after the outcome was reported. */
void log_backend_tls_failure(const struct lease *lease, unsigned worker, const char *reason);

static inline nanos dial_now(const struct dial *dial)
{
    return loop_now(dial->selection.loop);
}

/* The endpoint of the lease, or NULL. While the dial is in a queue, another thread may be writing
 * the lease, so it is not read. */
static inline const struct endpoint *dial_endpoint(const struct dial *dial)
{
    return dial->step == DIAL_WAITING ? NULL : dial->selection.lease.endpoint;
}

/* Whether the dial waits for a backend to have room, or did so for its latest try. */
static inline bool dial_has_queued(const struct dial *dial)
{
    enum selection_result waits_for = dial->selection.waits_for;
    return waits_for == SELECTION_WAITS_FOR_CAPACITY || waits_for == SELECTION_WAITS_FOR_LIMIT;
}

/* These two add to a counter of the backend that was granted. */
static inline void dial_add(const struct dial *dial, enum backend_counter counter, uint64_t amount)
{
    lease_count(&dial->selection.lease, dial->context->worker, counter, amount);
}

static inline void dial_count(const struct dial *dial, enum backend_counter counter)
{
    dial_add(dial, counter, 1);
}

/* The pool that granted the lease, which may be a fallback pool. A retry, or a wait in the queue,
 * is served from the newest generation, and the backend must be reached as that generation says.
 * The worker's generation and any newer one are sure to be in memory; otherwise the owner's is
 * used. */
static inline const struct pool *dial_pool(const struct dial *dial)
{
    const struct generation_ref *newest = dial->context->generation;
    return newest && dial->selection.grant.generation >= newest->number
               ? dial->selection.grant.pool
               : pool_containing(dial->pool, dial->selection.lease.endpoint);
}

/* An owner that reuses or shares connections moves the dial on with these two. */
static inline void dial_set_awaiting_shared(struct dial *dial)
{
    dial->step = DIAL_AWAITING_SHARED;
}

static inline void dial_set_connected(struct dial *dial)
{
    dial->step = DIAL_CONNECTED;
}

/* Hands the lease to an owner that outlives the dial, and must then release it. */
static inline struct lease dial_take_lease(struct dial *dial)
{
    struct lease lease = dial->selection.lease;
    dial->selection.lease = (struct lease){0};
    return lease;
}
