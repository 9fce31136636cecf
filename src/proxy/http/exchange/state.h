/* The inside of an exchange. Only the files of this folder may include it. */
#pragma once

#include "http/grpc.h"
#include "proxy/http/exchange.h"
#include "proxy/http/pipeline.h"

/* What the client's timer is running for. A backend is timed by its upstream request. */
enum client_wait {
    CLIENT_WAIT_NONE,
    CLIENT_WAIT_FOR_BODY,
    CLIENT_WAIT_TO_WRITE,    /* the client is not reading the response */
    CLIENT_WAIT_HALF_CLOSED, /* the client has closed its side, and may have left */
    CLIENT_WAIT_TUNNEL,
};

/* What the exchange gathers for the access log. */
struct exchange_log {
    const struct http_head *request_head;  /* as it was sent; NULL unless there is an access log */
    const struct http_head *response_head; /* NULL unless the log's template names a header of it */
    struct slice request_memory;           /* where `request_head` lies, with its texts */
    nanos started_at;
    nanos until_connected;
    nanos until_response;
    uint64_t bytes_in;
    uint64_t bytes_out;
    uint64_t body_bytes_out;
    unsigned try_count;
    try_list tries;
    enum grpc_status grpc_status;
    struct slice pool;
    struct slice backend;
    struct slice detail; /* how the request or the response was malformed */
};

struct exchange {
    struct http_session *session;
    struct channel *client;
    void (*on_end)(void *owner, enum end_reason reason);
    void *owner;

    struct request_message message;
    struct upstream_request *upstream; /* the handler's, or NULL */
    struct upstream_request *followed; /* see exchange_follow_upstream; at most one is set */

    struct generation_ref *generation;
    const struct route *route; /* NULL once the exchange has left the route's generation */
    struct pipeline *pipeline; /* retained from then on; until then the generation keeps it */
    size_t cursor;             /* the index of the stage that is running */
    void **states;             /* one for each stage */
    struct filter *filters;
    struct filter **filters_end;

    enum end_reason end_reason;
    unsigned status; /* of the final response; 0 until its head has gone to the client */
    struct http_field error_field;

    enum client_wait wait;
    nanos body_timeout; /* 0 unless the handler is waiting for the request's body */

    bool has_route_filters;
    bool has_filtered_head;  /* the filters have already seen the head that is delivered next */
    bool needs_request_body; /* these three are true if they are true of any filter */
    bool needs_response_body;
    bool needs_response_end;
    bool keeps_coding;
    bool is_paused;
    bool response_is_chunked;
    bool response_is_written;
    bool has_progressed; /* since the timer was last set */

    struct exchange_log log;

    /* The fields above start as zero. */
    struct arena arena;
    struct timer timer;
};

static inline nanos exchange_now(const struct exchange *exchange)
{
    return worker_now(exchange->session->base.worker);
}

static inline bool exchange_is_tunnel(const struct exchange *exchange)
{
    return exchange->status == 101;
}

/* count.c. These count for both the listener and the route. */
void exchange_count(struct exchange *exchange, enum listener_counter counter);
void exchange_count_response(struct exchange *exchange);
bool exchange_has_failed(const struct exchange *exchange);
/* `entry` has what the stages put there as they finished. */
void exchange_note_failure(struct exchange *exchange, const struct log_entry *entry);

/* error.c: tells the client why the exchange failed, if that can still be done. */
void exchange_send_error(struct exchange *exchange);

/* grpc.c: recognises a gRPC call, and reads its deadline. */
void exchange_detect_grpc(struct exchange *exchange);

/* identity.c: works out the client's address, the scheme and the request's id. */
void exchange_identify_client(struct exchange *exchange);

/* identity.c: removes the fields that only a sign-in may set, from a head or from trailers. */
void exchange_drop_identity_headers(struct exchange *exchange, struct http_head *head);

/* log.c. Beginning returns false if the request is not one to record. */
struct log_record {
    struct log_entry entry;
    struct recent_slots slots;
    bool is_logged;
};

/* For the access log. Call the first before anything has changed the request's head, and the second
 * just before the response's head is written. */
void exchange_keep_request_head(struct exchange *exchange);
void exchange_keep_response_head(struct exchange *exchange, const struct http_head *head);

bool exchange_begin_log(struct exchange *exchange, struct log_record *record);
void exchange_end_log(struct exchange *exchange, struct log_record *record);

/* timeouts.c */
void exchange_update_timer(struct exchange *exchange);
void exchange_handle_timeout(struct exchange *exchange);

/* transfer.c: takes the piece that came with the request's head. */
void exchange_take_first_piece(struct exchange *exchange, const struct piece *first);
