/* The life of a lane. It is freed once it is both closed, by HTTP/2, and released, by its owner. */
#include <stdlib.h>

#include "http/h2/http2.h"

/* A lane is congested while this much waits for the peer's window or the socket. */
#define MOST_UNSENT 32768
#define MOST_UNSENT_INTERIMS 2

/* How long a client may go on sending a request after its whole response has left. */
#define DRAIN_TIME SECOND

static size_t splice_nothing(struct channel *from UNUSED, struct channel *to UNUSED,
                             bool leaves_last UNUSED)
{
    return 0;
}

/* The end of a request is no sign that the client has left, so `peer_ended` is never set. */
static struct channel_state state_of(const struct channel *channel)
{
    const struct lane *lane = (const struct lane *)channel;
    bool is_full = lane->unsent.length - lane->unsent_taken >= MOST_UNSENT ||
                   lane->unsent_interims >= MOST_UNSENT_INTERIMS;
    return (struct channel_state){
        .is_congested = is_full && !lane->is_closed,
        .is_broken = lane->is_closed && !(lane->has_sent_all && lane->has_received_all),
    };
}

static nanos time_stalled(const struct channel *channel)
{
    const struct lane *lane = (const struct lane *)channel;
    const struct stream *stream = &lane->http2->stream;
    nanos stalled = http2_now(lane->http2) - lane->moved_at;
    return stream_is_congested(stream) && lane->unsent.length > 0
               ? MIN(stalled, stream_time_stalled(stream))
               : stalled;
}

void lane_wake(struct lane *lane)
{
    if (!lane->is_released && !list_is_linked(&lane->due_link))
        list_append(&lane->http2->room->due_lanes, &lane->due_link);
}

static void yield(struct channel *channel)
{
    lane_wake((struct lane *)channel);
}

static const struct channel_kind lane_kind = {
    lane_read, lane_write, splice_nothing, state_of, time_stalled, yield,
};

struct lane *lane_open(struct http2 *http2)
{
    struct lane *lane = malloc(sizeof *lane);
    if (!lane)
        return NULL;
    *lane = (struct lane){.channel.kind = &lane_kind, .http2 = http2, .moved_at = http2_now(http2)};
    list_init(&lane->due_link);
    list_append(&http2->lanes, &lane->link);
    http2->held_lanes++;
    return lane;
}

static void free_if_done(struct lane *lane)
{
    if (!lane->is_released || (!lane->is_closed && lane->id != 0))
        return;
    if (lane->http2->filling == lane)
        lane->http2->filling = NULL;
    list_remove(&lane->link);
    text_free(&lane->blocks);
    text_free(&lane->unsent);
    text_free(&lane->unsent_trailers);
    free(lane);
}

void lane_note_closed(struct lane *lane, bool was_unprocessed)
{
    if (lane->is_closed)
        return;
    lane->is_closed = true;
    lane->http2->open_lanes -= lane->id != 0;
    lane->http2->draining_lanes -= lane->is_draining;
    lane->is_draining = false;
    bool has_heard = lane->has_read_head || lane->blocks.length > 0;
    if (was_unprocessed && !has_heard && !http2_faces_client(lane->http2))
        lane->fault = CHANNEL_REFUSED;
    lane_wake(lane);
    free_if_done(lane);
}

enum channel_status lane_refuse(struct lane *lane, enum channel_status fault,
                                struct http_fault broken_rule)
{
    if (!lane_has_fault(lane)) {
        lane->fault = fault;
        lane->broken_rule = broken_rule;
        lane_wake(lane);
    }
    return lane->fault;
}

/* Without memory for the frame, the peer can be told only by the end of the connection. */
void lane_reset(struct lane *lane, uint32_t error)
{
    struct http2 *http2 = lane->http2;
    if (lane->is_closed || lane->id == 0)
        return;
    if (nghttp2_submit_rst_stream(http2->session, 0, lane->id, error) != 0)
        stream_break(&http2->stream);
    http2_wake(http2);
}

/* RFC 9113, 8.1 lets a server reset the stream at once, but some clients, such as curl 7.88, then
 * lose the response. */
void lane_drain(struct lane *lane)
{
    struct http2 *http2 = lane->http2;
    if (lane->is_closed)
        return;
    lane->is_draining = true;
    lane->moved_at = http2_now(http2);
    if (http2->draining_lanes++ == 0)
        timer_start(&http2->drain_timer, DRAIN_TIME);
}

void lanes_end_draining(struct timer *drain_timer)
{
    struct http2 *http2 = CONTAINER_OF(drain_timer, struct http2, drain_timer);
    nanos next = FOREVER;
    LIST_EACH (node, &http2->lanes) {
        struct lane *lane = CONTAINER_OF(node, struct lane, link);
        if (!lane->is_draining)
            continue;
        nanos left = lane->moved_at + DRAIN_TIME - http2_now(http2);
        if (left > 0) {
            next = MIN(next, left);
            continue;
        }
        lane->is_draining = false;
        http2->draining_lanes--;
        lane_reset(lane, NGHTTP2_NO_ERROR);
    }
    timer_start(drain_timer, next);
}

void lane_release(struct lane *lane)
{
    struct http2 *http2 = lane->http2;
    bool faces_client = http2_faces_client(http2);
    lane_drop_received(lane);
    if (lane->fault == CHANNEL_MALFORMED)
        lane_reset(lane, NGHTTP2_PROTOCOL_ERROR);
    else if (!lane->has_written_all || (!faces_client && !lane->has_received_all))
        lane_reset(lane, faces_client ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL);
    else if (!lane->has_received_all && !lane->is_closed && !lane_open_window_to_drain(lane))
        lane_reset(lane, NGHTTP2_INTERNAL_ERROR);
    else if (lane->has_sent_all && !lane->has_received_all)
        lane_drain(lane);
    lane->is_released = true;
    lane->is_in_use = false;
    list_remove(&lane->due_link);
    http2->held_lanes--;
    http2_wake(http2);
    free_if_done(lane);
}
