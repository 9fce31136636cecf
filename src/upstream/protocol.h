/* How an upstream request gets a channel to the backend that it has picked. Each protocol that a
 * pool can speak implements this interface in a file of its own. For one worker's thread. */
#pragma once

#include "http/channel.h"
#include "upstream/dial.h"
#include "upstream/message.h"

/* One try of a request, on one connection. */
struct attempt {
    const struct upstream_protocol *protocol;
    struct channel *channel;         /* NULL between attempts */
    struct request_message *message; /* for `open` to read */
    enum end_reason refusal;         /* `open` sets it if the protocol cannot carry the request */
    nanos sent_at;
    nanos latency;            /* until the head of a gRPC response */
    bool is_replaying;        /* some of a body that is in a spool has yet to be written */
    bool is_reused;           /* the connection had been idle, so the backend may be closing it */
    bool is_sent;             /* the head of the request has been written */
    bool has_heard;           /* the backend has sent something */
    bool owes_outcome;        /* the lease is waiting for the gRPC status */
    bool needs_whole_request; /* the rest of the request must be sent even after an error status */
};

enum reuse {
    REUSE_ANY,
    REUSE_IF_RECENT, /* the request cannot be resent, so avoid a connection that may be closing */
    REUSE_NONE,
};

/* Where and for how long a connection may be kept for the next request. */
struct keep_alive {
    struct idle_pool *idle_pool;
    unsigned max_idle;
    nanos timeout;
};

struct upstream_protocol {
    /* Whether a backend can refuse a request unread, after which any method is safe to resend. */
    bool can_refuse_requests;

    /* Whether a backend can go on working after a response, and close the connection much later
     * without having read the next request. */
    bool works_after_response;

    /* Takes a connection from `idle_pool`, which is NULL if memory ran out, or starts a new one.
     * Moves the dial on, to a later step or to another backend. Returns false only if it could do
     * neither, for lack of memory or because of a `refusal`. */
    bool (*open)(struct attempt *attempt, struct dial *dial, struct idle_pool *idle_pool,
                 enum reuse reuse);

    /* Gives the channel up. `keep` is NULL unless the response was complete. */
    void (*close)(struct attempt *attempt, struct dial *dial, const struct keep_alive *keep);

    /* What went wrong with TLS, or NULL. */
    const char *(*tls_failure)(const struct attempt *attempt);

    /* The rest may be NULL. */

    /* For DIAL_AWAITING_SHARED. Returns EINPROGRESS while the shared connection is being made, then
     * 0, or EBUSY if it has no capacity for this request, or the reason why it failed. */
    int (*connect_result)(const struct attempt *attempt);

    /* Whether the request itself may have caused the failure, so the backend is not to blame. */
    bool (*excuses_backend)(const struct attempt *attempt);

    /* Whether the connection can carry another request after this response. */
    bool (*stays_open)(const struct attempt *attempt);

    /* Tells the backend that the client has left, but leaves the channel able to read an answer.
     * `close` is then called with no dial. */
    void (*half_close)(const struct attempt *attempt);

    /* The backend closed a reused connection just as the request was sent. */
    void (*on_idle_close)(const struct attempt *attempt);

    /* The backend has not answered the request for a long time. */
    void (*on_silence)(const struct attempt *attempt);
};

extern const struct upstream_protocol upstream_http1, upstream_http2, upstream_fastcgi;
