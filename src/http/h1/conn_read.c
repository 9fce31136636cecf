/* Reads from an HTTP/1 connection, and parses the bytes into pieces. */
#include "http/h1/conn.h"
#include "http/h1/hop.h"
#include "http/target.h"

/* A head is read in small amounts, so that little of a large body is copied before splicing
 * starts. */
#define HEAD_READ_SIZE 16384
#define BODY_READ_SIZE 65536

/* An incomplete head longer than this is parsed again only when a line ends. Otherwise a head that
 * arrives byte by byte would take quadratic time. */
#define MAX_EAGER_PARSE 1024

static enum channel_status
parse(struct h1_conn *h1, struct slice *input, struct http_parsed *parsed,
      enum http_parse_status (*parser)(struct slice *, struct http_parsed *), struct piece *piece)
{
    if (input->length == 0 || (h1->awaits_line_end && input->length < HTTP_MAX_HEAD))
        return CHANNEL_BLOCKED;
    enum http_parse_status status = parser(input, parsed);
    h1->awaits_line_end = status == HTTP_INCOMPLETE && input->length > MAX_EAGER_PARSE;
    if (status > HTTP_INCOMPLETE)
        piece->fault = parsed->head.fault;
    return channel_status_for(status);
}

static bool check_request(struct h1_conn *h1, struct http_head *head)
{
    h1->is_http10 = head->minor_version == 0;
    h1->is_head_request = slice_is(head->method, "HEAD");
    if (h1->is_http10)
        http_head_remove_kinds(head, KIND(FIELD_EXPECT));
    return http_normalize_target(head, &h1->context->target);
}

static enum channel_status read_head(struct h1_conn *h1, struct slice *input, struct piece *piece)
{
    struct http_head *head = &h1->context->head.head;
    enum channel_status status =
        parse(h1, input, &h1->context->head,
              h1->faces_client ? http_parse_request : http_parse_response, piece);
    if (status != CHANNEL_PIECE)
        return status;
    struct http_hop hop;
    piece->head = head;
    if (!http_strip_hop(head, &hop) || (h1->faces_client && !check_request(h1, head))) {
        piece->fault = head->fault;
        return CHANNEL_MALFORMED;
    }
    h1->keeps_alive &= !head->is_framing_ambiguous;
    if (!h1->faces_client && head->status != 101 && head->status != 426)
        head->upgrade.length = 0;
    if (!h1->faces_client && head->status < 200) {
        if (head->status == 101)
            h1_become_tunnel(h1);
        return CHANNEL_PIECE;
    }

    if (!h1->faces_client && h1->is_head_request)
        head->framing = BODY_NONE;
    h1->asked_to_close = !hop.keeps_alive;
    h1->keeps_alive &= hop.keeps_alive && head->framing != BODY_UNTIL_CLOSE;
    h1->idle_seconds = hop.idle_seconds;
    h1->body = http_body_start(head);
    h1->is_bulk = head->framing == BODY_SIZED;
    h1->read_state = H1_BODY;
    return CHANNEL_PIECE;
}

static enum channel_status read_trailers(struct h1_conn *h1, struct slice *input,
                                         struct piece *piece)
{
    enum channel_status status =
        parse(h1, input, &h1->context->trailers,
              h1->faces_client ? http_parse_trailers : http_parse_response_trailers, piece);
    if (status == CHANNEL_PIECE) {
        h1->keeps_alive &= !h1->context->trailers.head.is_framing_ambiguous;
        http_strip_trailers(&h1->context->trailers.head);
        piece->trailers = &h1->context->trailers.head;
        piece->is_last = true;
    }
    return status;
}

/* Chunks are joined in place, so that one read leads to one write. */
static enum channel_status read_body(struct h1_conn *h1, struct slice *input, struct piece *piece)
{
    struct slice data;
    enum http_body_event event;
    while ((event = http_body_next(&h1->body, input, &data)) == BODY_DATA) {
        if (piece->data.length == 0)
            piece->data.data = data.data;
        else
            memmove((char *)piece->data.data + piece->data.length, data.data, data.length);
        piece->data.length += data.length;
    }
    h1->is_bulk |= piece->data.length >= CONN_SPLICE_THRESHOLD;
    h1->keeps_alive &= !h1->body.is_ambiguous;
    piece->is_last = event == BODY_END;
    if (event == BODY_MALFORMED)
        piece->fault = http_body_fault(&h1->body);
    enum channel_status status = event == BODY_MALFORMED  ? CHANNEL_MALFORMED
                                 : event == BODY_TRAILERS ? read_trailers(h1, input, piece)
                                                          : CHANNEL_BLOCKED;
    bool has_piece = piece->head || piece->data.length > 0 || piece->is_last;
    return status == CHANNEL_BLOCKED && has_piece ? CHANNEL_PIECE : status;
}

static enum channel_status parse_buffered(struct h1_conn *h1, struct piece *piece)
{
    struct slice input = read_buffer_bytes(&h1->input);
    enum channel_status status = CHANNEL_PIECE;
    if (h1->read_state == H1_HEAD)
        status = read_head(h1, &input, piece);
    if (status == CHANNEL_PIECE && h1->read_state == H1_BODY)
        status = read_body(h1, &input, piece);
    piece->wire_size += h1->input.length - input.length;
    read_buffer_consume(&h1->input, &h1->context->shared_input, input);
    return status;
}

static enum channel_status handle_eof(const struct h1_conn *h1, bool is_orderly,
                                      struct piece *piece)
{
    if (h1->read_state == H1_HEAD)
        return h1_has_partial_head(h1) ? CHANNEL_TRUNCATED : CHANNEL_CLOSED;
    piece->is_last = is_orderly && h1->body.framing == BODY_UNTIL_CLOSE;
    return piece->is_last ? CHANNEL_PIECE : CHANNEL_TRUNCATED;
}

static enum channel_status read_piece(struct h1_conn *h1, struct piece *piece)
{
    struct read_buffer *buffer = &h1->input;
    read_buffer_acquire(buffer, &h1->context->shared_input);
    enum channel_status status;
    while ((status = parse_buffered(h1, piece)) == CHANNEL_BLOCKED) {
        ssize_t length =
            read_buffer_fill(buffer, &h1->context->shared_input, &h1->conn,
                             h1->read_state == H1_HEAD ? HEAD_READ_SIZE : BODY_READ_SIZE);
        if (length == CONN_BLOCKED)
            break;
        if (length <= 0)
            return handle_eof(h1, length == CONN_EOF && !h1->conn.is_truncated, piece);
        if (h1->awaits_line_end && memchr(buffer->data + buffer->length - length, '\n', length))
            h1->awaits_line_end = false;
    }
    return status;
}

enum channel_status h1_read(struct channel *channel, struct piece *piece)
{
    struct h1_conn *h1 = (struct h1_conn *)channel;
    *piece = (struct piece){.data = SLICE("")};
    bool is_empty = h1->read_state == H1_HEAD && h1->input.length == 0 && !h1->conn.readable &&
                    !h1->input.is_lost;
    if (is_empty || h1->read_state == H1_DONE)
        return CHANNEL_BLOCKED;

    enum channel_status status = read_piece(h1, piece);
    if (status == CHANNEL_PIECE && piece->is_last) {
        h1->read_state = H1_DONE;
        if (!h1->faces_client) /* a client's reset still matters, to free the backend */
            conn_skip_reset_check(&h1->conn);
    }
    return status;
}

/* Some clients send a line ending after a body, which does not count as the start of a head. */
bool h1_has_partial_head(const struct h1_conn *h1)
{
    return slice_trim(read_buffer_bytes(&h1->input)).length > 0;
}
