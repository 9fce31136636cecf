/* An upstream request gets one HTTP request answered by a backend. It picks the backend, connects
 * or reuses a connection, sends the request, retries when that is safe, and times the backend out.
 * It needs no client: forwarding, cache fills, mirrors, purge notices and fetches each own one.
 *
 * It belongs to one worker. It calls `on_ready` whenever something may have changed, and never from
 * within the functions below. The owner then takes a turn:
 *
 *     upstream_request_advance(upstream);
 *     while (upstream_request_read(upstream, &piece))
 *         use(&piece);
 *     if (upstream->end_reason == NOT_ENDED)
 *         upstream_request_wait(upstream, true);
 */
#pragma once

#include "upstream/message.h"
#include "upstream/private_conns.h"
#include "upstream/protocol.h"
#include "upstream/target.h"

/* What the backend's timer is running for. */
enum backend_wait {
    BACKEND_WAIT_NONE,
    BACKEND_WAIT_TO_WRITE, /* the backend is not reading the request */
    BACKEND_WAIT_FOR_HEAD,
    BACKEND_WAIT_FOR_BODY,
};

/* The settings of the pool that was picked. They are copied, because a long response does not keep
 * its generation alive. */
struct pool_settings {
    nanos response_timeout;
    nanos stream_timeout;
    nanos idle_timeout;
    unsigned max_idle;
    const struct health_config *load; /* how to read a load from gRPC trailers, or NULL */
};

struct upstream_request {
    /* The owner reads these. */
    enum end_reason end_reason; /* COMPLETED_PROXIED once both messages are through */
    unsigned status;            /* of the final response; 0 until that has been read */
    bool has_whole_response;
    bool uses_conn_auth; /* the response is for one client alone; see conn_auth.h */
    bool is_started;

    /* The owner may set these before the start. */
    bool only_picks;        /* stop once an endpoint is picked, and connect to nothing */
    bool never_diverts;     /* keep to the pool of a split that the request is meant for */
    bool awaits_generation; /* call `on_ready` whenever the worker reviews its requests */
    bool is_traced;         /* each try is a span, which the backend is told in traceparent */

    /* Anyone may set these, to look at the request once more as it is finished. */
    void (*on_finish)(void *follower);
    void *follower;

    /* The rest is private to this folder. */
    void (*on_ready)(void *owner);
    void *owner;
    struct request_message *message;
    struct private_conns **private_conns;
    struct pool_choice choice; /* holds a reference to its generation, unless that is NULL */
    struct pool_settings settings;
    struct attempt attempt;
    enum backend_wait wait;
    nanos connected_at;
    uint64_t body_left;  /* of the response; UINT64_MAX if its length is not known */
    struct hedge *hedge; /* NULL unless the request may yet be answered by a second backend */
    struct slice detail;
    unsigned full_connections; /* shared connections that turned out to be full */
    bool is_pinned;
    bool is_finished;
    bool has_seen_half_close;
    bool is_hedge; /* this is the copy of another request */
    bool needs_new_connection;
    bool was_refused;
    bool has_grpc_status;
    bool has_progressed; /* since the timer was last set */

    /* The fields above start as zero. Those below are large, and are set up one by one. */
    struct list link;
    struct timer timer;
    struct dial dial;
};

/* The message and the target must outlive the request. The target's pools are looked up in
 * `generation`. Call upstream_request_set_owner next. */
void upstream_request_init(struct upstream_request *upstream, struct upstream_context *context,
                           struct request_message *message, struct upstream_target *target,
                           struct generation_ref *generation);

struct upstream_owner {
    void (*on_ready)(void *self);
    void *self;
    struct upstream_client client;
    struct private_conns **private_conns;
};

/* The owner may change while the request is under way. The return value says whether the request
 * had taken the former client's spare descriptor, which the former owner must then return. */
bool upstream_request_set_owner(struct upstream_request *upstream, struct upstream_owner owner);

/* Begins to look for a backend. */
void upstream_request_start(struct upstream_request *upstream);

/* Begins with this backend, whatever its state, and will try no other. */
void upstream_request_start_at(struct upstream_request *upstream, const struct pool *pool,
                               const struct backend *backend);

/* Does all that can be done now to connect and to send the head, with the body that has arrived. A
 * body in a spool is sent as the backend takes it. */
void upstream_request_advance(struct upstream_request *upstream);

/* Whether the rest of the request's body can be written now. */
static inline bool upstream_request_can_write(const struct upstream_request *upstream)
{
    return upstream->attempt.is_sent && upstream->end_reason == NOT_ENDED &&
           channel_can_write(upstream->attempt.channel);
}

/* For a request that has been sent: whether the end of its body has been written too. */
static inline bool upstream_request_is_written(const struct upstream_request *upstream)
{
    return upstream->message->body.is_complete && !upstream->attempt.is_replaying;
}

void upstream_request_write(struct upstream_request *upstream, const struct piece *piece);

/* Returns true with the next piece of the response. A response that leads to a retry is never
 * shown. The piece is valid until the next read on any channel of the worker. */
bool upstream_request_read(struct upstream_request *upstream, struct piece *piece);

/* These move body bytes between the backend and a client without copying them, where that is
 * possible, and return how many they moved. With `leaves_last`, the last byte is left to be read.
 */
size_t upstream_request_splice_from(struct upstream_request *upstream, struct channel *client);
size_t upstream_request_splice_to(struct upstream_request *upstream, struct channel *client,
                                  bool leaves_last);

/* Ends the owner's turn, and runs the timer for the backend. An owner that cannot take more of the
 * response passes false, so that its own delay does not count against the backend. */
void upstream_request_wait(struct upstream_request *upstream, bool is_reading);

/* Says that the client has given up, which is evidence about the backend or the queue. */
void upstream_request_abandon(struct upstream_request *upstream);

/* Whether the request is not yet sent, and has had to wait for a backend to have room. */
static inline bool upstream_request_has_queued(const struct upstream_request *upstream)
{
    return !upstream->attempt.is_sent && dial_has_queued(&upstream->dial);
}

/* Says that the client has closed its side, and so may have given up. If
 * upstream_request_has_queued, the request then ends, and is never sent. */
void upstream_request_on_half_close(struct upstream_request *upstream);

/* Asks for another turn after others have had theirs, for an owner that stops reading early. */
static inline void upstream_request_yield(struct upstream_request *upstream)
{
    if (upstream->attempt.is_sent)
        channel_yield(upstream->attempt.channel);
}

/* Whether a backend has been sent the request, and has not yet begun its final response. */
static inline bool upstream_request_awaits_head(const struct upstream_request *upstream)
{
    return upstream->attempt.is_sent && upstream->status == 0;
}

/* How long the client may take to send more of the body, or 0 if the request is not held up by it.
 */
nanos upstream_request_body_timeout(const struct upstream_request *upstream);

/* For a request that has been sent: how long the backend has taken nothing that was written. */
static inline nanos upstream_request_time_stalled(const struct upstream_request *upstream)
{
    return channel_time_stalled(upstream->attempt.channel);
}

/* The endpoint that has been picked, or NULL while there is none. */
static inline const struct endpoint *
upstream_request_endpoint(const struct upstream_request *upstream)
{
    return dial_endpoint(&upstream->dial);
}

/* Adds the pool's sticky cookie, if it needs one. Call it as soon as the final head has been read.
 */
void upstream_request_set_cookie(const struct upstream_request *upstream,
                                 struct http_head *response);

/* What the access log says of the request. The text lasts until the request next changes. */
struct upstream_summary {
    struct dial_names names;
    unsigned tries;
    nanos connected_at;  /* 0 if the request was never sent */
    struct slice detail; /* how the response was malformed */
};

static inline struct upstream_summary
upstream_request_summary(const struct upstream_request *upstream)
{
    return (struct upstream_summary){dial_names(&upstream->dial), upstream->dial.tries,
                                     upstream->connected_at, upstream->detail};
}

/* Adds the tries so far to `out`, with their texts in `arena`. */
void upstream_request_copy_tries(struct upstream_request *upstream, try_list *out,
                                 struct arena *arena);

/* The first reason given is the one that counts. */
static inline void upstream_request_end(struct upstream_request *upstream, enum end_reason reason)
{
    if (upstream->end_reason == NOT_ENDED)
        upstream->end_reason = reason;
}

/* Frees all that the request holds, at any stage, and keeps its connection for reuse if it can. A
 * second call does nothing. */
void upstream_request_finish(struct upstream_request *upstream);

/* For the worker, after a reload or a change of health. Moves every request to the newest
 * generation, and ends those whose backend is to have its connections closed. */
void upstream_requests_review(struct upstream_context *context);

/* For the worker, as the daemon exits. */
void upstream_requests_abort(struct upstream_context *context);
