/* The interface between an exchange and the stages of its pipeline:
 *
 *     request -> steps -> one handler -> filters -> deliver -> log
 *
 * A stage is one file, and one row in stages.c. It keeps its own state, and sees the exchange only
 * through this header. Stages are compiled on the control thread and run on the client's worker. */
#pragma once

#include "observe/log_entry.h"
#include "proxy/frontend.h"
#include "proxy/session.h"
#include "upstream/request.h"

struct exchange;
struct pipeline_builder;

enum stage_result {
    STAGE_NEXT,  /* go on to the next stage */
    STAGE_WAIT,  /* run this stage again when the exchange is next woken */
    STAGE_ENDED, /* the exchange has ended; exchange_end and its like return this */
};

/* A step or a handler. A step checks or edits the request, and may refuse it. A handler produces
 * the response, or returns STAGE_NEXT to leave the request to the next handler. */
struct stage_kind {
    const char *name;

    /* Returns the stage's settings for one route, or NULL if the route does not use the stage. A
     * request may outlast a reload, so the settings must be copied into the builder's arena. */
    const void *(*compile)(struct pipeline_builder *builder);

    /* `*state` is NULL at first, and is the stage's to set. After STAGE_WAIT the stage is run on
     * every event of the exchange, whether or not its wait is over. */
    enum stage_result (*run)(struct exchange *exchange, const void *config, void **state);

    /* Cancels any wait and releases what the state holds. It is called if there is a state, when
     * the exchange ends and before any error page is sent. `entry` is NULL unless the request is
     * being logged; text put in it must be static or in the exchange's arena. May be NULL. */
    void (*finish)(struct exchange *exchange, void *state, struct log_entry *entry);

    /* Whether `run` calls exchange_route. The route's whole generation is then kept in memory until
     * the stage has run, so such a stage belongs before any that may wait for long. */
    bool needs_route;
};

/* What `compile` returns for a stage that is in use and has no settings to copy. */
#define NO_SETTINGS ""

/* One filter of one exchange. It is the first member of the filter's state, if there is any. */
struct filter {
    const struct filter_kind *kind;
    const void *config; /* from `compile` */
    struct filter *next;
};

/* A filter sees messages as they pass. It is either compiled into a route, or added to one exchange
 * by a stage. Every function may be NULL. */
struct filter_kind {
    const char *name;
    const void *(*compile)(struct pipeline_builder *builder); /* as for a stage */

    /* Sees the request's body, from the first piece that is read after the filter was added. */
    void (*on_request_piece)(struct filter *filter, struct exchange *exchange, struct piece *piece);

    /* Sees the head of the final response, whoever made it, and may change it. */
    void (*on_head)(struct filter *filter, struct exchange *exchange, struct http_head *head);

    /* Sees each piece of that response, and may change its data. Returns false without memory. */
    bool (*on_piece)(struct filter *filter, struct exchange *exchange, struct piece *piece);

    void (*finish)(struct filter *filter, struct exchange *exchange);

    /* Body bytes are spliced from socket to socket, unseen, unless a filter needs them. */
    bool needs_request_body;
    bool needs_response_body;
    bool needs_response_end; /* `on_piece` must be called before the last byte goes out */
};

/* The request and its surroundings. */

struct request_message *exchange_message(struct exchange *exchange);
struct request *exchange_request(struct exchange *exchange);
struct session *exchange_session(const struct exchange *exchange);
struct worker_context *exchange_worker(const struct exchange *exchange);
struct pipeline *exchange_pipeline(const struct exchange *exchange);

/* The request's route, with all of its generation. Only a stage that sets `needs_route` may call
 * this, and it may use the route only during its first `run`. */
const struct route *exchange_route(const struct exchange *exchange);

/* The generation in which to look up the pools of the pipeline's targets. */
struct generation_ref *exchange_generation(const struct exchange *exchange);

/* Memory that lasts until the exchange has been logged. If it runs out, the exchange ends with
 * REJECTED_RESOURCES before the next stage runs or a response begins. */
struct arena *exchange_arena(struct exchange *exchange);

/* The state of another stage, which must be in the pipeline. */
void **exchange_state_of(struct exchange *exchange, const struct stage_kind *kind);

/* Adds a filter with `size` bytes of zeroed state, or returns NULL when memory runs out. Filters
 * that are added before the response begins come before those of the route. */
void *exchange_add_filter(struct exchange *exchange, const struct filter_kind *kind, size_t size);

/* Waiting and ending. */

/* Runs the current stage again. This is how every wait ends. It may free the exchange, so call it
 * only from a callback of the loop, as the last thing that the callback does. `self` is the
 * exchange. */
void exchange_wake(void *self);

/* Asks to be woken after other connections have had their turn. */
void exchange_yield(struct exchange *exchange);

/* Only the first reason counts. If no response has begun, the client gets that reason's error. */
enum stage_result exchange_end(struct exchange *exchange, enum end_reason reason);

/* Ends the exchange because the request breaks a rule, and names the rule in the logs. */
enum stage_result exchange_reject(struct exchange *exchange, enum end_reason reason,
                                  struct http_fault fault);

/* Ends the exchange with a refusal that is no fault of the request's form. `detail` says why, in
 * the access log and on a page below 500, and may be NULL. */
enum stage_result exchange_refuse(struct exchange *exchange, enum end_reason reason,
                                  const char *detail);

/* Gives the error page one more field, such as Retry-After. */
void exchange_set_error_field(struct exchange *exchange, const char *name, struct slice value);

enum end_reason exchange_end_reason(const struct exchange *exchange);

/* The rule that the request broke, as in the log's `detail`. Empty if there is none. */
struct slice exchange_detail(const struct exchange *exchange);

static inline bool exchange_is_active(const struct exchange *exchange)
{
    return exchange_end_reason(exchange) == NOT_ENDED;
}

struct channel_state exchange_client_state(const struct exchange *exchange);

/* For handlers: the request's body. */

/* Returns true with the next piece of the body. What came with the head is in the message. */
bool exchange_read_body(struct exchange *exchange, struct piece *piece);

/* Call this before each STAGE_WAIT for more of the body, to time out a silent client. A timeout
 * of 0 means that the handler is not waiting for the body. */
void exchange_await_body(struct exchange *exchange, nanos timeout);

/* For handlers: the response. */

bool exchange_can_deliver(const struct exchange *exchange);

/* Passes a piece through the filters to the client. If the piece completes the exchange, call
 * exchange_end first: the client may send its next request as soon as it has the piece. */
void exchange_deliver(struct exchange *exchange, struct piece *piece);

/* Whether the next piece may have its data in a file. `head` is that piece's head, or NULL. The
 * filters are shown the head now, since they may then ask for the body. */
bool exchange_can_deliver_file(struct exchange *exchange, struct http_head *head);

/* While delivery is paused, the client looks congested to the handler. */
void exchange_pause_delivery(struct exchange *exchange, bool is_paused);

/* How many bytes to deliver before calling exchange_yield. */
size_t exchange_bytes_per_turn(const struct exchange *exchange);

/* A handler that has chosen the response's content coding itself tells the filters to keep it. */
void exchange_keep_coding(struct exchange *exchange);
bool exchange_keeps_coding(const struct exchange *exchange);

/* For handlers: the upstream request that works for this client. */

/* Makes the exchange the owner of an upstream request, which then wakes it and shows in its log. */
void exchange_attach_upstream(struct exchange *exchange, struct upstream_request *upstream);

/* Call this before finishing that request early, or giving it to another owner. */
void exchange_detach_upstream(struct exchange *exchange);

/* Call this instead if the request will work for this client under its new owner. It then shows in
 * the log as it is when it is finished, or at the next attach or detach if that comes first. */
void exchange_follow_upstream(struct exchange *exchange);

/* The backend that the request went to last, as in the log. Empty if there is none. */
struct slice exchange_backend_name(const struct exchange *exchange);

/* These splice body bytes between the client and that request, if no filter needs to see them. They
 * return how many bytes were moved. */
size_t exchange_splice_request(struct exchange *exchange);
size_t exchange_splice_response(struct exchange *exchange);

/* The client connection's private connections to backends, or NULL. */
const struct private_conns *exchange_private_conns(const struct exchange *exchange);
