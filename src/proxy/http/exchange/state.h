/* The inside of an exchange, and its steps, a file to each. A step that cannot go on calls
 * exchange_end and returns; only exchange.c answers for that ending and cleans up. */
#pragma once

#include "http/grpc.h"
#include "observe/end_reason.h"
#include "proxy/dial.h"
#include "proxy/h1_upstream.h"
#include "proxy/http/exchange/exchange.h"

/* The most fields that identity.c adds to a request. */
#define IDENTITY_FIELDS 7

/* About a millisecond of work. */
#define COMPRESSED_PER_TURN 65536

/* Whom the exchange's timer is running for. */
enum wait {
    WAIT_NONE, /* the dial has timers of its own */
    WAIT_CLIENT_SENDS,
    WAIT_CLIENT_READS,
    WAIT_CLIENT_IS_THERE, /* it has closed its side, which may mean that it has left */
    WAIT_BACKEND_READS,
    WAIT_RESPONSE,
    WAIT_BACKEND_SENDS,
    WAIT_TUNNEL,
};

/* As much of the request's body as has been read, kept for sending and for sending again. */
struct held_body {
    struct text data;
    struct http_head *trailers;
    bool is_dropped;
};

/* The request on its way to one backend. */
struct attempt {
    struct channel *channel; /* of one of the next two */
    struct h1_upstream *h1;
    struct h2_stream *stream;
    nanos sent_at;
    nanos latency;
    bool is_sent;
    bool has_heard;           /* anything at all from the backend */
    bool owes_answer;         /* to the lease, until a call's status is known */
    bool needs_whole_request; /* even after a refusal, so that both connections stay open */
};

/* What earlier attempts have shown. */
struct retrying {
    unsigned rejoins; /* of trunks that turned out to be full */
    bool needs_fresh_link;
    bool was_refused;
};

/* What guard.c has found. The owner goes with the generation. */
struct api_key {
    const struct application *owner;
    const char *header;
    bool was_sought;
};

struct grpc_call {
    nanos deadline;
    enum grpc_status status;
    const struct health_config *load_terms; /* how to read a load from the trailers, or NULL */
};

/* Copied from the generation, which a long response outlives. */
struct exchange_settings {
    struct route_timeouts timeouts;
    nanos link_timeout;
    unsigned most_idle_links;
    uint64_t max_body;
};

struct exchange {
    struct http_session *session;
    struct channel *client;
    void (*on_end)(void *owner, enum end_reason why);
    void *owner;
    enum end_reason end_reason;

    struct generation_ref *generation; /* these three are NULL once the response has begun */
    const struct frontend *frontend;
    const struct route *route;
    struct exchange_settings settings;

    struct http_head head;
    struct request request;
    struct held_body held;
    struct slice route_name;
    struct slice request_id;
    struct slice scheme;
    struct slice client_subject;
    struct slice detail; /* why the request or the response was malformed */
    struct api_key key;
    const struct application *application; /* the key's owner, if the route needs a key */
    uint64_t tried_pools;                  /* a bit for each of a split's */
    struct attempt attempt;
    struct retrying retrying;
    struct grpc_call grpc;
    struct caching *caching; /* NULL on a route without a cache */
    const char *cache_result;
    struct compressor *compressor;

    unsigned status; /* once a final head has gone to the client */
    bool request_is_read : 1;
    bool response_is_written : 1;
    bool awaits_continue : 1;
    bool has_header_edits : 1;
    bool awaits_mirror : 1;
    bool is_subrequest : 1;
    bool uses_conn_auth : 1; /* by NTLM or Negotiate, so the answer is for this client alone */
    bool is_grpc : 1;        /* of gRPC */
    bool has_open_ended_response : 1; /* so that trailers can follow */
    bool has_progressed : 1;          /* since the timer was last set */
    enum wait wait;

    nanos started_at;
    nanos until_connected;
    nanos until_response;
    uint64_t bytes_in;
    uint64_t bytes_out;
    uint64_t body_bytes_in;
    uint64_t body_bytes_out;

    /* What is above starts as zero. What is below is large, and is set up by hand. */
    struct arena arena;
    struct timer timer;
    struct dial dial;
    struct admission admission;
};

static inline struct session *exchange_session(const struct exchange *exchange)
{
    return &exchange->session->base;
}

static inline struct worker_context *exchange_worker(const struct exchange *exchange)
{
    return exchange->session->base.worker;
}

static inline nanos exchange_age(const struct exchange *exchange)
{
    return worker_now(exchange_worker(exchange)) - exchange->started_at;
}

static inline bool exchange_is_active(const struct exchange *exchange)
{
    return exchange->end_reason == NOT_ENDED;
}

/* The first cause is the one that counts. */
static inline void exchange_end(struct exchange *exchange, enum end_reason why)
{
    if (exchange_is_active(exchange))
        exchange->end_reason = why;
}

/* The exceptions to that. A client that leaves with all of its answer has missed nothing, and a
 * stale copy can make good the origin's failure. */
static inline void exchange_complete(struct exchange *exchange)
{
    exchange->end_reason = COMPLETED_PROXIED;
}

static inline void exchange_resume(struct exchange *exchange)
{
    exchange->end_reason = NOT_ENDED;
}

/* Whether its ending is one to tell the client of, and the client is there to be told. */
static inline bool exchange_owes_word(const struct exchange *exchange)
{
    return end_reasons[exchange->end_reason].status != 0 &&
           !channel_state(exchange->client).is_broken;
}

static inline bool exchange_is_tunnel(const struct exchange *exchange)
{
    return exchange->status == 101;
}

static inline bool channel_has_room(const struct channel *channel)
{
    struct channel_state state = channel_state(channel);
    return !state.is_congested && !state.is_broken;
}

static inline struct channel *exchange_backend(const struct exchange *exchange)
{
    return exchange->attempt.channel;
}

static inline const struct pool_config *exchange_pool(const struct exchange *exchange)
{
    return dial_pool(&exchange->dial)->config;
}

static inline nanos exchange_body_timeout(const struct exchange *exchange)
{
    nanos own = exchange->route->config->timeouts.body;
    return own ? own : exchange->frontend->config->timeouts.body;
}

/* exchange.c: does all that can be done now, and may end the exchange. */
void exchange_advance(void *argument);

/* exchange.c: ends it for a request that breaks a rule, and says which in the logs. */
void exchange_refuse(struct exchange *exchange, enum end_reason why, struct http_fault fault);

/* identity.c: who the client is, and then telling the backend. */
void identify_client(struct exchange *exchange);
void add_forwarding_fields(struct exchange *exchange);

/* misdirected.c: ends the exchange if its TLS connection was made for another site. */
void refuse_if_misdirected(struct exchange *exchange);

/* guard.c: ends the exchange unless this client may make this request. */
void guard_request(struct exchange *exchange);

/* edit.c: the changes that the listener and the route ask for. */
void edit_request(struct exchange *exchange);
void edit_trailers(const struct exchange *exchange, struct http_head *trailers);
void edit_response(struct exchange *exchange, struct http_head *head);

/* answer.c: responses that are made here. A short link that is unknown returns false. */
bool answer_for_short_link(struct exchange *exchange);
void answer_for_route(struct exchange *exchange);
void answer_with_text(struct exchange *exchange, unsigned status, struct slice text);
void answer_for_ending(struct exchange *exchange);

/* split.c: the next pool to try, or NULL. */
const struct pool *split_next(struct exchange *exchange);

/* attempt.c: a connection to the backend that was granted. A cautious request cannot be sent again,
 * and following a trunk returns false while there is no news of it. */
void attempt_begin(struct exchange *exchange, bool cannot_resend);
bool attempt_follow_h2(struct exchange *exchange);
bool attempt_is_just_reused(const struct exchange *exchange);
const char *attempt_tls_failure(const struct attempt *attempt);
void attempt_drop(struct exchange *exchange);
void attempt_finish(struct exchange *exchange, bool is_whole);

/* call.c: gRPC. All but the first are only for a call. */
void grpc_call_recognise(struct exchange *exchange);
void grpc_call_pass_deadline(struct exchange *exchange);
bool grpc_call_defers_answer(struct exchange *exchange, const struct http_head *response);
void grpc_call_note_piece(struct exchange *exchange, const struct piece *piece);
void grpc_call_finish(struct exchange *exchange);

/* caching.c, keep.c and replay.c. All but the first are only for an exchange that has `caching`.
 * Taking a response returns false if the cache has dealt with it; the piece is then gone. */
void caching_begin(struct exchange *exchange);
void caching_follow(struct exchange *exchange);
bool cache_store_take_response(struct exchange *exchange, const struct piece *piece);
void cache_deliver_advance(struct exchange *exchange);
void caching_rescue(struct exchange *exchange);
void caching_finish(struct exchange *exchange);

/* compress.c. Asking whether it is wanted also says so in Vary. A piece's new data is in the
 * proxy's scratch. A copy that is kept goes to the cache with the last piece. */
void compress_consider(struct exchange *exchange, struct http_head *head);
bool compress_is_wanted(struct exchange *exchange, struct http_head *head);
void compress_label(struct exchange *exchange, struct http_head *head);
bool compress_begin(struct exchange *exchange, struct http_head *head);
bool compress_piece(struct exchange *exchange, struct piece *piece);
void compress_keep_copy(struct exchange *exchange, struct body *claimed, size_t longest);
void compress_finish(struct exchange *exchange);

/* forward.c: getting the request to a backend, as often as is safe. */
void forward_begin(struct exchange *exchange);
void forward_dial(struct exchange *exchange);
void forward_advance(struct exchange *exchange);

/* The attempt has failed before any response. Begins another, or ends the exchange for `why`. */
void forward_fail(struct exchange *exchange, enum end_reason why);

/* The backend has turned the request away unread, so that any request may go again. */
void forward_refused(struct exchange *exchange);

/* The backend has failed within its response. */
void forward_cut(struct exchange *exchange, enum end_reason why);

/* Judges a final response by its head. False if it is not to go to the client as it is. */
bool forward_accept(struct exchange *exchange, const struct piece *piece);

/* response.c: what a final head, or a call's trailers, say of the backend, and readying the head
 * for the client. */
void response_judge(struct exchange *exchange, struct http_head *response);
void response_judge_trailers(struct exchange *exchange, struct http_head *trailers);
void response_prepare(struct exchange *exchange, struct http_head *response);

/* transfer.c: moving both messages, and counting their bytes. */
void transfer_take_from_client(struct exchange *exchange, const struct piece *piece);
void transfer_to_client(struct exchange *exchange, const struct piece *piece);
void transfer_to_backend(struct exchange *exchange, const struct piece *piece);
void transfer_advance(struct exchange *exchange);

/* mirror.c: decides whether to copy the request, and does once it is whole. */
void mirror_consider(struct exchange *exchange);
void mirror_advance(struct exchange *exchange);

/* wait.c: which timeout applies now, and what its expiry means. */
void wait_update(struct exchange *exchange);
void wait_expire(struct exchange *exchange);

/* report.c: the counters, the access log and the samples. */
void report_exchange(struct exchange *exchange);
