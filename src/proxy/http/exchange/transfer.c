/* Everything that is read from the client or written to it passes through this file, which runs the
 * filters and counts the bytes. */
#include "proxy/http/exchange/state.h"

/* About a millisecond of work for a filter that compresses. */
#define FILTERED_BYTES_PER_TURN 65536

enum end_reason exchange_fault_for(enum channel_status status)
{
    static const enum end_reason faults[] = {
        [CHANNEL_PIECE] = NOT_ENDED,
        [CHANNEL_BLOCKED] = NOT_ENDED,
        [CHANNEL_CLOSED] = ABORTED_CLIENT_LEFT,
        [CHANNEL_TRUNCATED] = ABORTED_CLIENT_LEFT,
        [CHANNEL_REFUSED] = ABORTED_CLIENT_LEFT,
        [CHANNEL_MALFORMED] = REJECTED_BAD_REQUEST,
        [CHANNEL_TARGET_TOO_LONG] = REJECTED_TARGET_TOO_LONG,
        [CHANNEL_HEAD_TOO_LARGE] = REJECTED_HEAD_TOO_LARGE,
    };
    return faults[status];
}

static void count_received(struct exchange *exchange, size_t wire_size, size_t body_size)
{
    session_count(exchange_session(exchange), LISTENER_BYTES_IN, wire_size);
    exchange->log.bytes_in += wire_size;
    exchange->message.body.received += body_size;
    exchange->message.body.awaits_continue = false;
    exchange->has_progressed = true;
}

static void count_sent(struct exchange *exchange, size_t wire_size, size_t body_size)
{
    session_count(exchange_session(exchange), LISTENER_BYTES_OUT, wire_size);
    exchange->log.bytes_out += wire_size;
    exchange->log.body_bytes_out += MIN(body_size, wire_size);
    exchange->has_progressed = true;
}

static void take_piece(struct exchange *exchange, const struct piece *piece)
{
    count_received(exchange, piece->wire_size, piece->data.length);
    exchange->message.body.is_complete = piece->is_last;
    if (piece->trailers) { /* some servers merge trailers into the headers */
        http_head_remove_kinds(piece->trailers,
                               KIND(FIELD_CGI_VARIABLE) | KIND(FIELD_AUTHORIZATION));
        exchange_drop_identity_headers(exchange, piece->trailers);
    }
}

void exchange_take_first_piece(struct exchange *exchange, const struct piece *first)
{
    struct request_message *message = &exchange->message;
    take_piece(exchange, first);
    if (exchange_is_active(exchange) && !request_body_add(&message->body, first, &exchange->arena))
        exchange_end(exchange, REJECTED_RESOURCES);
}

static void handle_read_error(struct exchange *exchange, enum channel_status status,
                              const struct piece *piece)
{
    enum end_reason reason = exchange_fault_for(status);
    /* A client that leaves once it has the whole response has missed nothing. */
    if (reason == ABORTED_CLIENT_LEFT && exchange->response_is_written &&
        !exchange_is_tunnel(exchange))
        reason = COMPLETED_PROXIED;
    exchange_reject(exchange, reason, piece->fault);
}

bool exchange_read_body(struct exchange *exchange, struct piece *piece)
{
    enum channel_status status = channel_read(exchange->client, piece);
    if (status != CHANNEL_PIECE) {
        if (piece->wire_size > 0)
            count_received(exchange, piece->wire_size, 0);
        if (status != CHANNEL_BLOCKED)
            handle_read_error(exchange, status, piece);
        return false;
    }

    take_piece(exchange, piece);
    for (struct filter *filter = exchange->filters; filter; filter = filter->next) {
        if (filter->kind->on_request_piece && !exchange_is_tunnel(exchange))
            filter->kind->on_request_piece(filter, exchange, piece);
    }
    return exchange_is_active(exchange);
}

size_t exchange_splice_request(struct exchange *exchange)
{
    size_t size = exchange->needs_request_body
                      ? 0
                      : upstream_request_splice_from(exchange->upstream, exchange->client);
    if (size > 0)
        count_received(exchange, size, size);
    return size;
}

size_t exchange_splice_response(struct exchange *exchange)
{
    size_t size = exchange->needs_response_body
                      ? 0
                      : upstream_request_splice_to(exchange->upstream, exchange->client,
                                                   exchange->needs_response_end);
    if (size > 0)
        count_sent(exchange, size, size);
    return size;
}

bool exchange_can_deliver(const struct exchange *exchange)
{
    return exchange_is_active(exchange) && !exchange->is_paused &&
           channel_can_write(exchange->client);
}

size_t exchange_bytes_per_turn(const struct exchange *exchange)
{
    return exchange->needs_response_body ? FILTERED_BYTES_PER_TURN : CONN_BYTES_PER_TURN;
}

static void add_route_filters(struct exchange *exchange)
{
    if (exchange->has_route_filters)
        return;
    exchange->has_route_filters = true;
    ARRAY_EACH (compiled, exchange->pipeline->filters) {
        struct filter *filter = exchange_add_filter(exchange, compiled->kind, sizeof *filter);
        if (filter)
            filter->config = compiled->config;
    }
}

static void filter_head(struct exchange *exchange, struct http_head *head)
{
    add_route_filters(exchange);
    for (struct filter *filter = exchange->filters; filter; filter = filter->next) {
        if (filter->kind->on_head)
            filter->kind->on_head(filter, exchange, head);
    }
}

bool exchange_can_deliver_file(struct exchange *exchange, struct http_head *head)
{
    struct session *session = exchange_session(exchange);
    if (exchange_request(exchange)->head->is_http2 || session->kind->info(session).conn->tls)
        return false;
    if (head)
        filter_head(exchange, head);
    exchange->has_filtered_head = head != NULL;
    return !exchange->needs_response_body;
}

/* Returns false if memory ran out. A filter may add more filters, which see the same piece. */
static bool run_filters(struct exchange *exchange, struct piece *piece)
{
    if (piece->head && !exchange->has_filtered_head)
        filter_head(exchange, piece->head);
    exchange->has_filtered_head = false;
    if (piece->head && exchange->arena.failed)
        return false;
    for (struct filter *filter = exchange->filters; filter; filter = filter->next) {
        if (filter->kind->on_piece && !filter->kind->on_piece(filter, exchange, piece))
            return false;
    }
    return true;
}

static void begin_response(struct exchange *exchange, const struct http_head *head)
{
    exchange->status = head->status;
    if (exchange_worker(exchange)->access_log)
        exchange_keep_response_head(exchange, head);
    exchange->response_is_chunked = head->framing == BODY_CHUNKED;
    exchange->log.until_response = exchange_now(exchange) - exchange->log.started_at;
    exchange_count_response(exchange);
    if (exchange_is_tunnel(exchange)) /* the client now sends bytes until it closes */
        exchange->message.body.is_complete = false;
}

void exchange_deliver(struct exchange *exchange, struct piece *piece)
{
    bool is_final = piece_has_final_head(piece);
    bool is_interim = piece->head && !is_final;
    /* An error page is sent even if a filter could not finish with it. */
    if (!is_interim && !run_filters(exchange, piece) &&
        !end_reason_is_error(exchange->end_reason)) {
        exchange->end_reason = REJECTED_RESOURCES;
        return;
    }

    if (is_final)
        begin_response(exchange, piece->head);
    if (is_final || (is_interim && piece->head->status == 100))
        exchange->message.body.awaits_continue = false;
    exchange->response_is_written = piece->is_last;
    count_sent(exchange, channel_write(exchange->client, piece), piece->data.length);
}
