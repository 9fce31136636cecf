/* Turns what has arrived on an HTTP/2 stream into pieces. Reading reopens the stream's window. */
#include "http/h2/block.h"
#include "http/h2/conn.h"

static enum channel_status parse_block(struct h2_stream *stream, enum http_block_role role,
                                       struct http_parsed *parsed, struct piece *piece)
{
    struct slice rest = slice_from(text_slice(&stream->blocks), stream->blocks_consumed);
    enum http_parse_status status =
        http_block_parse(&rest, role, parsed, &stream->h2->context->cookies);
    piece->wire_size += stream->blocks.length - rest.length - stream->blocks_consumed;
    stream->blocks_consumed = stream->blocks.length - rest.length;
    stream->complete_blocks--;
    return status == HTTP_COMPLETE
               ? CHANNEL_PIECE
               : h2_stream_reject(stream, channel_status_for(status), parsed->head.fault);
}

static bool expects_a_length(struct slice method)
{
    return slice_is(method, "POST") || slice_is(method, "PUT") || slice_is(method, "PATCH");
}

static bool is_bodiless(const struct h2_stream *stream, const struct http_head *head)
{
    return head->status != 0 && (stream->is_head_request || !http_status_has_body(head->status));
}

/* HTTP/1 can carry trailers only after a body that has no stated length. */
static void choose_framing(const struct h2_stream *stream, struct http_head *head)
{
    bool has_trailers = stream->complete_blocks > 0;
    bool is_empty = stream->has_received_all && stream->received.length == 0 && !has_trailers;
    if (is_bodiless(stream, head))
        head->framing = BODY_NONE;
    else if (is_empty)
        head->framing =
            head->framing == BODY_SIZED || head->status != 0 || expects_a_length(head->method)
                ? BODY_SIZED
                : BODY_NONE;
    else if (head->framing != BODY_SIZED || has_trailers ||
             http_head_find(head, slice_of("trailer")))
        head->framing = BODY_CHUNKED;
}

static enum channel_status read_head(struct h2_stream *stream, struct piece *piece)
{
    bool is_request = h2_faces_client(stream->h2);
    struct http_parsed *parsed = &stream->h2->context->head;
    struct http_head *head = &parsed->head;
    enum channel_status status =
        parse_block(stream, is_request ? BLOCK_OF_REQUEST : BLOCK_OF_RESPONSE, parsed, piece);
    if (status != CHANNEL_PIECE)
        return status;
    piece->head = head;
    if (!is_request && head->status < 200) {
        head->framing = BODY_NONE;
        return CHANNEL_PIECE;
    }
    if (is_request)
        stream->is_head_request = slice_is(head->method, "HEAD");
    stream->body_left = is_bodiless(stream, head)     ? 0
                        : head->framing == BODY_SIZED ? head->content_length
                                                      : UINT64_MAX;
    choose_framing(stream, head);
    stream->is_sized = head->framing == BODY_SIZED;
    stream->has_read_head = true;
    return CHANNEL_PIECE;
}

/* The rule that the length of the body breaks so far, or NULL. */
static const char *length_rule_broken(const struct h2_stream *stream)
{
    if (stream->body_left == UINT64_MAX)
        return NULL;
    size_t unread = h2_stream_unread(stream);
    if (unread > stream->body_left)
        return "the body is longer than the head allows";
    return unread < stream->body_left && stream->has_received_all
               ? "the body is shorter than the value"
               : NULL;
}

/* The last byte of a body with a stated length is held back until the stream ends. Otherwise a
 * message that turns out to be malformed would already have been forwarded whole. */
static enum channel_status read_body(struct h2_stream *stream, struct piece *piece)
{
    const char *rule = length_rule_broken(stream);
    if (rule)
        return h2_stream_reject(stream, CHANNEL_MALFORMED,
                                (struct http_fault){rule, SLICE("content-length")});
    size_t length = stream->received.length;
    length -=
        stream->is_sized && length > 0 && length == stream->body_left && !stream->has_received_all;
    piece->data = (struct slice){text_string(&stream->received), length};
    piece->wire_size += length;
    stream->received_consumed = length;
    if (stream->body_left != UINT64_MAX)
        stream->body_left -= length;
    if ((length > 0 || stream->window.extra > 0) && !h2_stream_reopen_window(stream))
        return CHANNEL_TRUNCATED;
    piece->is_last = stream->has_read_all =
        stream->has_received_all && h2_stream_unread(stream) == 0;
    if (!piece->is_last || stream->complete_blocks == 0)
        return piece->head || length > 0 || piece->is_last ? CHANNEL_PIECE : CHANNEL_BLOCKED;
    piece->trailers = &stream->h2->context->trailers.head;
    enum http_block_role role =
        h2_faces_client(stream->h2) ? BLOCK_OF_REQUEST_TRAILERS : BLOCK_OF_RESPONSE_TRAILERS;
    return parse_block(stream, role, &stream->h2->context->trailers, piece);
}

static enum channel_status read_piece(struct h2_stream *stream, struct piece *piece)
{
    enum channel_status status = CHANNEL_BLOCKED;
    if (!stream->has_read_head && stream->complete_blocks > 0)
        status = read_head(stream, piece);
    if (stream->has_read_head)
        status = read_body(stream, piece);
    if (status != CHANNEL_BLOCKED || !stream->is_closed)
        return status;
    return stream->has_read_head || stream->blocks.length > 0 ? CHANNEL_TRUNCATED : CHANNEL_CLOSED;
}

enum channel_status h2_stream_read(struct channel *channel, struct piece *piece)
{
    struct h2_stream *stream = (struct h2_stream *)channel;
    *piece = (struct piece){.data = SLICE("")};
    if (stream->has_read_all)
        return CHANNEL_BLOCKED;
    if (h2_stream_has_fault(stream)) {
        piece->fault = stream->broken_rule;
        return stream->fault;
    }
    if (!stream->received.failed)
        h2_stream_drop_consumed(stream);
    if (stream->blocks.failed || stream->received.failed)
        return stream->fault = CHANNEL_TRUNCATED;
    enum channel_status status = read_piece(stream, piece);
    if (status != CHANNEL_BLOCKED)
        stream->fault = status;
    piece->fault = stream->broken_rule;
    return status;
}
