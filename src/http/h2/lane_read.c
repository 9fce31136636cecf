/* From what has arrived on a lane to pieces. Reading is what reopens the lane's window. */
#include "http/h2/block.h"
#include "http/h2/http2.h"

static enum channel_status status_for(enum http_parse_status parsed)
{
    return parsed == HTTP_TARGET_TOO_LONG  ? CHANNEL_TARGET_TOO_LONG
           : parsed == HTTP_HEAD_TOO_LARGE ? CHANNEL_HEAD_TOO_LARGE
                                           : CHANNEL_MALFORMED;
}

static enum channel_status take_block(struct lane *lane, enum http_block_role role,
                                      struct http_parsed *parsed, struct piece *piece)
{
    struct slice rest = slice_from(text_slice(&lane->blocks), lane->blocks_taken);
    enum http_parse_status status =
        http_block_parse(&rest, role, parsed, &lane->http2->room->cookies);
    piece->wire_size += lane->blocks.length - rest.length - lane->blocks_taken;
    lane->blocks_taken = lane->blocks.length - rest.length;
    lane->blocks_whole--;
    return status == HTTP_COMPLETE ? CHANNEL_PIECE
                                   : lane_refuse(lane, status_for(status), parsed->head.fault);
}

static bool expects_a_length(struct slice method)
{
    return slice_is(method, "POST") || slice_is(method, "PUT") || slice_is(method, "PATCH");
}

static bool is_bodiless(const struct lane *lane, const struct http_head *head)
{
    return head->status != 0 && (lane->is_head_request || !http_status_has_body(head->status));
}

/* HTTP/1 can carry trailers only after a body that has no stated length. */
static void settle_framing(const struct lane *lane, struct http_head *head)
{
    bool has_trailers = lane->blocks_whole > 0;
    bool is_empty = lane->has_received_all && lane->received.length == 0 && !has_trailers;
    if (is_bodiless(lane, head))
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

static enum channel_status read_head(struct lane *lane, struct piece *piece)
{
    bool is_request = http2_faces_client(lane->http2);
    struct http_parsed *parsed = &lane->http2->room->head;
    struct http_head *head = &parsed->head;
    enum channel_status status =
        take_block(lane, is_request ? BLOCK_OF_REQUEST : BLOCK_OF_RESPONSE, parsed, piece);
    if (status != CHANNEL_PIECE)
        return status;
    piece->head = head;
    if (!is_request && head->status < 200) {
        head->framing = BODY_NONE;
        return CHANNEL_PIECE;
    }
    if (is_request)
        lane->is_head_request = slice_is(head->method, "HEAD");
    lane->body_left = is_bodiless(lane, head)       ? 0
                      : head->framing == BODY_SIZED ? head->content_length
                                                    : UINT64_MAX;
    settle_framing(lane, head);
    lane->is_sized = head->framing == BODY_SIZED;
    lane->has_read_head = true;
    return CHANNEL_PIECE;
}

/* The rule that the length of the body breaks so far, or NULL. */
static const char *length_rule_broken(const struct lane *lane)
{
    if (lane->body_left == UINT64_MAX)
        return NULL;
    size_t unread = lane_unread(lane);
    if (unread > lane->body_left)
        return "the body is longer than the head allows";
    return unread < lane->body_left && lane->has_received_all ? "the body is shorter than the value"
                                                              : NULL;
}

/* A sized body's last byte waits for the end of the lane, or a message that turns out to be
 * malformed would already have been passed on whole. */
static enum channel_status read_body(struct lane *lane, struct piece *piece)
{
    const char *rule = length_rule_broken(lane);
    if (rule)
        return lane_refuse(lane, CHANNEL_MALFORMED,
                           (struct http_fault){rule, SLICE("content-length")});
    size_t length = lane->received.length;
    length -= lane->is_sized && length > 0 && length == lane->body_left && !lane->has_received_all;
    piece->data = (struct slice){text_string(&lane->received), length};
    piece->wire_size += length;
    lane->received_taken = length;
    if (lane->body_left != UINT64_MAX)
        lane->body_left -= length;
    if ((length > 0 || lane->window.extra > 0) && !lane_reopen_window(lane))
        return CHANNEL_CUT;
    piece->is_last = lane->has_read_all = lane->has_received_all && lane_unread(lane) == 0;
    if (!piece->is_last || lane->blocks_whole == 0)
        return piece->head || length > 0 || piece->is_last ? CHANNEL_PIECE : CHANNEL_BLOCKED;
    piece->trailers = &lane->http2->room->trailers.head;
    enum http_block_role role =
        http2_faces_client(lane->http2) ? BLOCK_OF_REQUEST_TRAILERS : BLOCK_OF_RESPONSE_TRAILERS;
    return take_block(lane, role, &lane->http2->room->trailers, piece);
}

static enum channel_status read_piece(struct lane *lane, struct piece *piece)
{
    enum channel_status status = CHANNEL_BLOCKED;
    if (!lane->has_read_head && lane->blocks_whole > 0)
        status = read_head(lane, piece);
    if (lane->has_read_head)
        status = read_body(lane, piece);
    if (status != CHANNEL_BLOCKED || !lane->is_closed)
        return status;
    return lane->has_read_head || lane->blocks.length > 0 ? CHANNEL_CUT : CHANNEL_CLOSED;
}

enum channel_status lane_read(struct channel *channel, struct piece *piece)
{
    struct lane *lane = (struct lane *)channel;
    *piece = (struct piece){.data = SLICE("")};
    if (lane->has_read_all)
        return CHANNEL_BLOCKED;
    if (lane_has_fault(lane)) {
        piece->fault = lane->broken_rule;
        return lane->fault;
    }
    if (!lane->received.failed)
        lane_drop_taken(lane);
    if (lane->blocks.failed || lane->received.failed)
        return lane->fault = CHANNEL_CUT;
    enum channel_status status = read_piece(lane, piece);
    if (status != CHANNEL_BLOCKED)
        lane->fault = status;
    piece->fault = lane->broken_rule;
    return status;
}
