/* From bytes to pieces. */
#include "http/h1/hop.h"
#include "http/h1/http1.h"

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
parse(struct http1 *http1, struct slice *input, struct http_parsed *parsed,
      enum http_parse_status (*parser)(struct slice *, struct http_parsed *), struct piece *piece)
{
    if (input->length == 0 || (http1->awaits_line_end && input->length < HTTP_LONGEST_HEAD))
        return CHANNEL_BLOCKED;
    enum http_parse_status status = parser(input, parsed);
    http1->awaits_line_end = status == HTTP_INCOMPLETE && input->length > ALWAYS_PARSED;
    if (status > HTTP_INCOMPLETE)
        piece->fault = parsed->head.fault;
    return status_for(status);
}

static bool note_request(struct http1 *http1, struct http_head *head)
{
    http1->is_old_version = head->minor_version == 0;
    http1->is_head_request = slice_is(head->method, "HEAD");
    if (http1->is_old_version)
        http_head_remove_kinds(head, KIND(FIELD_EXPECT));
    return http_settle_target(head, &http1->room->target);
}

static enum channel_status read_head(struct http1 *http1, struct slice *input, struct piece *piece)
{
    struct http_head *head = &http1->room->head.head;
    enum channel_status status =
        parse(http1, input, &http1->room->head,
              http1->faces_client ? http_parse_request : http_parse_response, piece);
    if (status != CHANNEL_PIECE)
        return status;
    struct http_hop hop;
    piece->head = head;
    if (!http_strip_hop(head, &hop) || (http1->faces_client && !note_request(http1, head))) {
        piece->fault = head->fault;
        return CHANNEL_MALFORMED;
    }
    http1->keeps_alive &= !head->is_framing_in_doubt;
    if (!http1->faces_client && head->status != 101 && head->status != 426)
        head->upgrade.length = 0;
    if (!http1->faces_client && head->status < 200) {
        if (head->status == 101)
            http1_become_tunnel(http1);
        return CHANNEL_PIECE;
    }

    if (!http1->faces_client && http1->is_head_request)
        head->framing = BODY_NONE;
    http1->asked_to_close = !hop.keeps_alive;
    http1->keeps_alive &= hop.keeps_alive && head->framing != BODY_UNTIL_CLOSE;
    http1->idle_seconds = hop.idle_seconds;
    http1->body = http_body_start(head);
    http1->is_bulk = head->framing == BODY_SIZED;
    http1->reading = HTTP1_BODY;
    return CHANNEL_PIECE;
}

static enum channel_status read_trailers(struct http1 *http1, struct slice *input,
                                         struct piece *piece)
{
    enum channel_status status =
        parse(http1, input, &http1->room->trailers,
              http1->faces_client ? http_parse_trailers : http_parse_response_trailers, piece);
    if (status == CHANNEL_PIECE) {
        http1->keeps_alive &= !http1->room->trailers.head.is_framing_in_doubt;
        http_strip_trailers(&http1->room->trailers.head);
        piece->trailers = &http1->room->trailers.head;
        piece->is_last = true;
    }
    return status;
}

/* Chunks are joined where they lie, so that one read makes one write. */
static enum channel_status read_body(struct http1 *http1, struct slice *input, struct piece *piece)
{
    struct slice data;
    enum http_body_event event;
    while ((event = http_body_next(&http1->body, input, &data)) == BODY_DATA) {
        if (piece->data.length == 0)
            piece->data.data = data.data;
        else
            memmove((char *)piece->data.data + piece->data.length, data.data, data.length);
        piece->data.length += data.length;
    }
    http1->is_bulk |= piece->data.length >= STREAM_BULK;
    http1->keeps_alive &= !http1->body.is_in_doubt;
    piece->is_last = event == BODY_END;
    if (event == BODY_MALFORMED)
        piece->fault = http_body_fault(&http1->body);
    enum channel_status status = event == BODY_MALFORMED  ? CHANNEL_MALFORMED
                                 : event == BODY_TRAILERS ? read_trailers(http1, input, piece)
                                                          : CHANNEL_BLOCKED;
    bool has_news = piece->head || piece->data.length > 0 || piece->is_last;
    return status == CHANNEL_BLOCKED && has_news ? CHANNEL_PIECE : status;
}

static enum channel_status read_intake(struct http1 *http1, struct piece *piece)
{
    struct slice input = intake_bytes(&http1->intake);
    enum channel_status status = CHANNEL_PIECE;
    if (http1->reading == HTTP1_HEAD)
        status = read_head(http1, &input, piece);
    if (status == CHANNEL_PIECE && http1->reading == HTTP1_BODY)
        status = read_body(http1, &input, piece);
    piece->wire_size += http1->intake.length - input.length;
    intake_keep(&http1->intake, &http1->room->input, input);
    return status;
}

static enum channel_status judge_end(const struct http1 *http1, bool is_orderly,
                                     struct piece *piece)
{
    if (http1->reading == HTTP1_HEAD)
        return http1_has_begun(http1) ? CHANNEL_CUT : CHANNEL_CLOSED;
    piece->is_last = is_orderly && http1->body.framing == BODY_UNTIL_CLOSE;
    return piece->is_last ? CHANNEL_PIECE : CHANNEL_CUT;
}

static enum channel_status read_piece(struct http1 *http1, struct piece *piece)
{
    struct intake *intake = &http1->intake;
    intake_load(intake, &http1->room->input);
    enum channel_status status;
    while ((status = read_intake(http1, piece)) == CHANNEL_BLOCKED) {
        ssize_t length = intake_fill(intake, &http1->room->input, &http1->stream,
                                     http1->reading == HTTP1_HEAD ? READ_FOR_HEAD : READ_FOR_BODY);
        if (length == STREAM_BLOCKED)
            break;
        if (length <= 0)
            return judge_end(http1, length == STREAM_ENDED && !http1->stream.is_truncated, piece);
        if (http1->awaits_line_end && memchr(intake->data + intake->length - length, '\n', length))
            http1->awaits_line_end = false;
    }
    return status;
}

enum channel_status http1_read(struct channel *channel, struct piece *piece)
{
    struct http1 *http1 = (struct http1 *)channel;
    *piece = (struct piece){.data = SLICE("")};
    bool is_dry = http1->reading == HTTP1_HEAD && http1->intake.length == 0 &&
                  !http1->stream.readable && !http1->intake.is_lost;
    if (is_dry || http1->reading == HTTP1_DONE)
        return CHANNEL_BLOCKED;

    enum channel_status status = read_piece(http1, piece);
    if (status == CHANNEL_PIECE && piece->is_last) {
        http1->reading = HTTP1_DONE;
        if (!http1->faces_client) /* a client's reset still matters: it frees the backend */
            stream_settle(&http1->stream);
    }
    return status;
}
