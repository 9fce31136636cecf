/* From bytes to pieces. */
#include "http/h1/conn.h"
#include "http/h1/hop.h"

/* Small for a head, so that little of a large body is copied before it can be spliced. */
#define READ_FOR_HEAD 16384
#define READ_FOR_BODY 65536

/* A longer head is parsed again only when it has a new line, or a trickle would cost its square. */
#define ALWAYS_PARSED 1024

static enum channel_status status_for(enum http_parse_status parsed)
{
    static const enum channel_status statuses[] = {
        [HTTP_COMPLETE] = CHANNEL_PIECE,
        [HTTP_INCOMPLETE] = CHANNEL_BLOCKED,
        [HTTP_MALFORMED] = CHANNEL_MALFORMED,
        [HTTP_TARGET_TOO_LONG] = CHANNEL_TARGET_TOO_LONG,
        [HTTP_HEAD_TOO_LARGE] = CHANNEL_HEAD_TOO_LARGE,
    };
    return statuses[parsed];
}

static enum channel_status
parse(struct h1_conn *h1, struct slice *input, struct http_parsed *parsed,
      enum http_parse_status (*parser)(struct slice *, struct http_parsed *), struct piece *piece)
{
    if (input->length == 0 || (h1->awaits_line_end && input->length < HTTP_LONGEST_HEAD))
        return CHANNEL_BLOCKED;
    enum http_parse_status status = parser(input, parsed);
    h1->awaits_line_end = status == HTTP_INCOMPLETE && input->length > ALWAYS_PARSED;
    if (status > HTTP_INCOMPLETE)
        piece->fault = parsed->head.fault;
    return status_for(status);
}

static bool note_request(struct h1_conn *h1, struct http_head *head)
{
    h1->is_old_version = head->minor_version == 0;
    h1->is_head_request = slice_is(head->method, "HEAD");
    if (h1->is_old_version)
        http_head_remove_kinds(head, KIND(FIELD_EXPECT));
    return http_settle_target(head, &h1->context->target);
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
    if (!http_strip_hop(head, &hop) || (h1->faces_client && !note_request(h1, head))) {
        piece->fault = head->fault;
        return CHANNEL_MALFORMED;
    }
    h1->keeps_alive &= !head->is_framing_in_doubt;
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
    h1->reading = H1_BODY;
    return CHANNEL_PIECE;
}

static enum channel_status read_trailers(struct h1_conn *h1, struct slice *input,
                                         struct piece *piece)
{
    enum channel_status status =
        parse(h1, input, &h1->context->trailers,
              h1->faces_client ? http_parse_trailers : http_parse_response_trailers, piece);
    if (status == CHANNEL_PIECE) {
        h1->keeps_alive &= !h1->context->trailers.head.is_framing_in_doubt;
        http_strip_trailers(&h1->context->trailers.head);
        piece->trailers = &h1->context->trailers.head;
        piece->is_last = true;
    }
    return status;
}

/* Chunks are joined where they lie, so that one read makes one write. */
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
    h1->keeps_alive &= !h1->body.is_in_doubt;
    piece->is_last = event == BODY_END;
    if (event == BODY_MALFORMED)
        piece->fault = http_body_fault(&h1->body);
    enum channel_status status = event == BODY_MALFORMED  ? CHANNEL_MALFORMED
                                 : event == BODY_TRAILERS ? read_trailers(h1, input, piece)
                                                          : CHANNEL_BLOCKED;
    bool has_news = piece->head || piece->data.length > 0 || piece->is_last;
    return status == CHANNEL_BLOCKED && has_news ? CHANNEL_PIECE : status;
}

static enum channel_status read_intake(struct h1_conn *h1, struct piece *piece)
{
    struct slice input = intake_bytes(&h1->intake);
    enum channel_status status = CHANNEL_PIECE;
    if (h1->reading == H1_HEAD)
        status = read_head(h1, &input, piece);
    if (status == CHANNEL_PIECE && h1->reading == H1_BODY)
        status = read_body(h1, &input, piece);
    piece->wire_size += h1->intake.length - input.length;
    intake_keep(&h1->intake, &h1->context->input, input);
    return status;
}

static enum channel_status judge_end(const struct h1_conn *h1, bool is_orderly, struct piece *piece)
{
    if (h1->reading == H1_HEAD)
        return http1_has_begun(h1) ? CHANNEL_CUT : CHANNEL_CLOSED;
    piece->is_last = is_orderly && h1->body.framing == BODY_UNTIL_CLOSE;
    return piece->is_last ? CHANNEL_PIECE : CHANNEL_CUT;
}

static enum channel_status read_piece(struct h1_conn *h1, struct piece *piece)
{
    struct intake *intake = &h1->intake;
    intake_load(intake, &h1->context->input);
    enum channel_status status;
    while ((status = read_intake(h1, piece)) == CHANNEL_BLOCKED) {
        ssize_t length = intake_fill(intake, &h1->context->input, &h1->conn,
                                     h1->reading == H1_HEAD ? READ_FOR_HEAD : READ_FOR_BODY);
        if (length == CONN_BLOCKED)
            break;
        if (length <= 0)
            return judge_end(h1, length == CONN_EOF && !h1->conn.is_truncated, piece);
        if (h1->awaits_line_end && memchr(intake->data + intake->length - length, '\n', length))
            h1->awaits_line_end = false;
    }
    return status;
}

enum channel_status h1_read(struct channel *channel, struct piece *piece)
{
    struct h1_conn *h1 = (struct h1_conn *)channel;
    *piece = (struct piece){.data = SLICE("")};
    bool is_dry = h1->reading == H1_HEAD && h1->intake.length == 0 && !h1->conn.readable &&
                  !h1->intake.is_lost;
    if (is_dry || h1->reading == H1_DONE)
        return CHANNEL_BLOCKED;

    enum channel_status status = read_piece(h1, piece);
    if (status == CHANNEL_PIECE && piece->is_last) {
        h1->reading = H1_DONE;
        if (!h1->faces_client) /* a client's reset still matters: it frees the backend */
            conn_skip_reset_check(&h1->conn);
    }
    return status;
}
