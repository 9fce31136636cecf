/* Moving both messages, each no faster than its receiver takes it. */
#include "http/date.h"
#include "proxy/fault.h"
#include "proxy/http/exchange/state.h"

#define MOST_HELD 65536
#define MOST_MIRRORED (1 << 20)

static void count_backend(const struct exchange *exchange, enum backend_counter counter,
                          size_t bytes)
{
    lease_count(&exchange->dial.selection.lease, exchange_worker(exchange)->index, counter, bytes);
}

static void count_from_client(struct exchange *exchange, size_t wire_size, size_t body_size)
{
    session_count(exchange_session(exchange), LISTENER_BYTES_IN, wire_size);
    exchange->bytes_in += wire_size;
    exchange->body_bytes_in += body_size;
    exchange->awaits_continue = false;
    exchange->has_progressed = true;
}

static void count_to_client(struct exchange *exchange, size_t wire_size, size_t body_size)
{
    session_count(exchange_session(exchange), LISTENER_BYTES_OUT, wire_size);
    exchange->bytes_out += wire_size;
    exchange->body_bytes_out += MIN(body_size, wire_size);
    exchange->has_progressed = true;
}

static void drop_held(struct held_body *held)
{
    text_free(&held->data);
    held->is_dropped = true;
}

static void hold(struct exchange *exchange, const struct piece *piece)
{
    struct held_body *held = &exchange->held;
    bool may_go_again =
        exchange->attempt.stream || http_method_is_idempotent(exchange->head.method);
    size_t most = exchange->awaits_mirror ? MOST_MIRRORED : may_go_again ? MOST_HELD : 0;
    if (exchange->attempt.is_sent && (most == 0 || held->data.length + piece->data.length > most)) {
        drop_held(held);
        return;
    }
    text_add(&held->data, piece->data);
    if (piece->trailers)
        held->trailers = http_head_copy(piece->trailers, &exchange->arena);
    if (held->data.failed || exchange->arena.failed)
        exchange_end(exchange, REJECTED_RESOURCES);
}

void transfer_take_from_client(struct exchange *exchange, const struct piece *piece)
{
    count_from_client(exchange, piece->wire_size, piece->data.length);
    exchange->request_is_read = piece->is_last;
    if (piece->trailers)
        edit_trailers(exchange, piece->trailers);
    if (exchange->body_bytes_in > exchange->settings.max_body)
        exchange_end(exchange, REJECTED_BODY_TOO_LARGE);
    else if (exchange_is_active(exchange) && !exchange->held.is_dropped)
        hold(exchange, piece);
    mirror_advance(exchange);
}

void transfer_to_backend(struct exchange *exchange, const struct piece *piece)
{
    count_backend(exchange, BACKEND_BYTES_OUT, channel_write(exchange_backend(exchange), piece));
}

static void begin_response(struct exchange *exchange, const struct http_head *head)
{
    unsigned status = head->status;
    struct session *session = exchange_session(exchange);
    exchange->status = status;
    exchange->has_open_ended_response = status == 200 && head->framing == BODY_CHUNKED;
    exchange->until_response = exchange_age(exchange);
    session_count(session, status_class_counter(LISTENER_1XX, status), 1);
    if (exchange->application)
        application_count(exchange->application, session->worker->index,
                          status_class_counter(APPLICATION_1XX, status));
    session_note_latency(session, exchange->until_response);
    drop_held(&exchange->held);
    mirror_advance(exchange);
    if (exchange_is_tunnel(exchange)) {
        exchange->request_is_read = false;
        exchange->settings.max_body = UINT64_MAX;
    }
}

static bool is_final(const struct http_head *head)
{
    return head->status >= 200 || head->status == 101;
}

/* A backend that has answered with success may still want the rest of the request. */
static bool is_upload_over(const struct exchange *exchange)
{
    struct channel_state backend = channel_state(exchange_backend(exchange));
    bool is_refused = exchange->status >= 300 && !exchange->attempt.needs_whole_request;
    return (exchange->request_is_read && !backend.is_congested) || backend.is_broken ||
           (!exchange_is_tunnel(exchange) &&
            (is_refused || exchange->is_grpc || backend.peer_ended));
}

/* A client that has its answer may ask again on another worker before this exchange is over. */
static void stop_counting_in_flight(struct exchange *exchange)
{
    if (!exchange_is_tunnel(exchange) && (!exchange->attempt.is_sent || is_upload_over(exchange)))
        permit_release(&exchange->admission.permit);
}

void transfer_to_client(struct exchange *exchange, const struct piece *piece)
{
    struct piece compressed;
    if (exchange->compressor && exchange_is_active(exchange)) {
        compressed = *piece;
        piece = &compressed;
        if (!compress_piece(exchange, &compressed)) {
            exchange_end(exchange, REJECTED_RESOURCES);
            return;
        }
    }
    if (piece->head && is_final(piece->head))
        begin_response(exchange, piece->head);
    if (piece->head && (piece->head->status == 100 || is_final(piece->head)))
        exchange->awaits_continue = false;
    exchange->response_is_written = piece->is_last;
    if (piece->is_last && exchange->admission.permit)
        stop_counting_in_flight(exchange);
    count_to_client(exchange, channel_write(exchange->client, piece), piece->data.length);
}

/* Each of these two moves one piece, and returns its size plus one, or 0 if it moved nothing. */
static size_t upload_once(struct exchange *exchange)
{
    struct channel *backend = exchange_backend(exchange);
    if (exchange->request_is_read || !channel_has_room(backend))
        return 0;
    size_t spliced =
        exchange->held.is_dropped ? channel_splice(exchange->client, backend, false) : 0;
    if (spliced > 0) {
        count_from_client(exchange, spliced, spliced);
        count_backend(exchange, BACKEND_BYTES_OUT, spliced);
        return spliced + 1;
    }
    struct piece piece;
    enum channel_status status = channel_read(exchange->client, &piece);
    if (status != CHANNEL_PIECE) {
        exchange_refuse(exchange, exchange_fault_for(status), piece.fault);
        if (piece.wire_size > 0)
            count_from_client(exchange, piece.wire_size, 0);
        return 0;
    }
    transfer_take_from_client(exchange, &piece);
    if (exchange_is_active(exchange))
        transfer_to_backend(exchange, &piece);
    return piece.wire_size + 1;
}

static void fail_response(struct exchange *exchange, enum channel_status status,
                          struct http_fault fault)
{
    if (status == CHANNEL_REFUSED) {
        forward_refused(exchange);
        return;
    }
    enum end_reason why = status == CHANNEL_CLOSED || status == CHANNEL_TRUNCATED
                              ? ABORTED_BACKEND_RESET
                              : ABORTED_BAD_RESPONSE;
    if (why == ABORTED_BAD_RESPONSE) {
        exchange->detail =
            ARENA_JOIN(&exchange->arena, slice_of(http_fault_describe(fault).string));
        fault_log_response(exchange_worker(exchange), exchange_endpoint(exchange)->backend, fault);
    }
    exchange->attempt.has_heard |= status != CHANNEL_CLOSED;
    if (exchange->status == 0)
        forward_fail(exchange, why);
    else
        forward_cut(exchange, why);
}

/* A switch that nobody asked for, or in the middle of a request, would let bytes past unjudged. */
static const char *objection_to_switch(const struct exchange *exchange,
                                       const struct http_head *response)
{
    if (exchange->head.upgrade.length == 0)
        return "the status is 101, but the request asked for no upgrade";
    if (response->upgrade.length == 0)
        return "the status is 101, but it names no protocol that can be tunnelled";
    return exchange->request_is_read ? NULL : "the status is 101 before the end of the request";
}

/* RFC 9110, 6.6.1. */
static void add_missing_date(struct exchange *exchange, struct http_head *response)
{
    if (response->status < 200 || (response->kinds & KIND(FIELD_DATE)) ||
        !http_head_reserve(response, 1, &exchange->arena))
        return;
    struct slice date = ARENA_JOIN(&exchange->arena, slice_of(http_date_format(time(NULL)).string));
    http_head_add(response, (struct http_field){SLICE("Date"), date, .kind = FIELD_DATE});
}

static size_t download_once(struct exchange *exchange)
{
    struct channel *backend = exchange_backend(exchange);
    if (exchange->response_is_written || !channel_has_room(exchange->client))
        return 0;
    bool must_see_end = exchange->admission.permit != NULL;
    size_t spliced = exchange->status != 0 && !exchange->compressor
                         ? channel_splice(backend, exchange->client, must_see_end)
                         : 0;
    if (spliced > 0) {
        count_backend(exchange, BACKEND_BYTES_IN, spliced);
        count_to_client(exchange, spliced, spliced);
        return spliced + 1;
    }
    struct piece piece;
    enum channel_status status = channel_read(backend, &piece);
    count_backend(exchange, BACKEND_BYTES_IN, piece.wire_size);
    if (status == CHANNEL_PIECE && piece.head && piece.head->status == 101) {
        piece.fault =
            (struct http_fault){objection_to_switch(exchange, piece.head), SLICE("Upgrade")};
        status = piece.fault.rule ? CHANNEL_MALFORMED : status;
    }
    if (status != CHANNEL_PIECE) {
        if (status != CHANNEL_BLOCKED)
            fail_response(exchange, status, piece.fault);
        return 0;
    }
    exchange->attempt.has_heard = true;
    if (piece.head && is_final(piece.head)) {
        add_missing_date(exchange, piece.head);
        if (!forward_accept(exchange, &piece))
            return 0;
        piece.awaits_request = exchange->attempt.needs_whole_request;
    }
    if (exchange->is_grpc)
        grpc_call_note_piece(exchange, &piece);
    if (exchange->status == 0 && exchange->arena.failed)
        exchange_end(exchange, REJECTED_RESOURCES);
    else
        transfer_to_client(exchange, &piece);
    return piece.wire_size + 1;
}

static void pump(struct exchange *exchange, size_t (*move_once)(struct exchange *))
{
    for (size_t moved = 0, size = 1; size > 0; moved += size) {
        if (!exchange_is_active(exchange) || !exchange->attempt.is_sent)
            return;
        if (moved >= (exchange->compressor ? COMPRESSED_PER_TURN : CONN_BYTES_PER_TURN)) {
            channel_yield(exchange->client);
            return;
        }
        size = move_once(exchange);
    }
}

void transfer_advance(struct exchange *exchange)
{
    bool was_tunnel = exchange_is_tunnel(exchange);
    pump(exchange, upload_once);
    pump(exchange, download_once);
    if (exchange_is_tunnel(exchange) && (!was_tunnel || channel_state(exchange->client).is_broken))
        pump(exchange, upload_once);
    if (!exchange->response_is_written || !exchange->attempt.is_sent)
        return;
    bool client_had_all =
        exchange->end_reason == ABORTED_CLIENT_LEFT && !exchange_is_tunnel(exchange);
    if (client_had_all || (exchange_is_active(exchange) && is_upload_over(exchange)))
        exchange_complete(exchange);
}
