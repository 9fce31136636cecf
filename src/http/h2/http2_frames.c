/* What nghttp2 reports of each frame, noted on its lane. */
#include "http/grpc.h"
#include "http/h2/block.h"
#include "http/h2/http2.h"

/* A frame of a message draws a window update or two, and from gRPC a ping. */
#define EARNED_BY_A_FRAME 3

/* A client that waits this long for us before it resets has run out of patience, and is no flood:
 * `max_streams` bounds how often it can. */
#define HONEST_WAIT (50 * MILLISECOND)

/* Interim heads that nobody reads add up. */
#define MOST_BLOCK_BYTES (3 * HTTP_LONGEST_HEAD)
#define FIRST_BLOCK_ROOM 500

static struct lane *lane_of(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static void refuse(struct lane *lane, enum channel_status fault, const char *rule)
{
    lane_refuse(lane, fault, (struct http_fault){rule, SLICE("")});
}

static int on_frame_begin(nghttp2_session *session, const nghttp2_frame_hd *frame, void *context)
{
    struct http2 *http2 = context;
    int32_t id = frame->stream_id;
    http2->is_reading_fields =
        frame->type == NGHTTP2_HEADERS || frame->type == NGHTTP2_CONTINUATION;
    if (frame->type != NGHTTP2_HEADERS || !http2_faces_client(http2))
        return 0;
    if (id > http2->ids.last) {
        stream_ids_note_new(&http2->ids, id);
        return 0;
    }
    if (lane_of(session, id) ||
        stream_ids_allow_late(&http2->ids, id, frame->flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    return nghttp2_session_terminate_session(session, NGHTTP2_PROTOCOL_ERROR)
               ? NGHTTP2_ERR_CALLBACK_FAILURE
               : 0;
}

static int on_block_begin(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    struct lane *lane = lane_of(session, frame->hd.stream_id);
    if (!lane && http2_faces_client(http2) && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        if (!(lane = lane_open(http2)))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        lane->id = http2->ids.accepted = frame->hd.stream_id;
        http2->open_lanes++;
        channel_attach(&lane->channel, http2->on_request, lane);
        nghttp2_session_set_stream_user_data(session, lane->id, lane);
        frame_meter_earn(&http2->meter, 1); /* it is paid for if it ends in a reset */
    }
    http2->filling = lane;
    if (!lane || lane_has_fault(lane)) /* whose field points into the blocks */
        return 0;
    if (!lane->blocks.data && !http2_faces_client(http2))
        frame_meter_earn(&http2->meter, 1); /* we asked for it */
    if (lane->blocks_whole == 0) {
        text_clear(&lane->blocks);
        lane->blocks_taken = 0;
    }
    lane->block_start = lane->blocks.length;
    text_reserve(&lane->blocks, FIRST_BLOCK_ROOM);
    return 0;
}

static void add_padded_message(struct lane *lane, struct http_field field)
{
    struct text message = {0};
    grpc_protect_message(field.value, &message);
    field.value = text_slice(&message);
    http_block_add_field(&lane->blocks, &field);
    lane->blocks.failed |= message.failed;
    text_free(&message);
}

static int on_field(nghttp2_session *session UNUSED, const nghttp2_frame *frame UNUSED,
                    const uint8_t *name, size_t name_length, const uint8_t *value,
                    size_t value_length, uint8_t flags, void *context)
{
    struct lane *lane = ((struct http2 *)context)->filling;
    if (!lane || lane_has_fault(lane))
        return 0;
    struct http_field field = {{(const char *)name, name_length},
                               {(const char *)value, value_length},
                               .is_never_indexed = flags & NGHTTP2_NV_FLAG_NO_INDEX};
    size_t length = lane->blocks.length + name_length + value_length;
    if (slice_is(field.name, ":status"))
        lane->is_interim_arriving = slice_starts_with(field.value, "1");
    if (length - lane->block_start > HTTP_LONGEST_HEAD || length > MOST_BLOCK_BYTES)
        refuse(lane, CHANNEL_HEAD_TOO_LARGE, "the fields take more than 64 KiB");
    else if (name_length == 0)
        refuse(lane, CHANNEL_MALFORMED, "a field has no name");
    else if (slice_is(field.name, "grpc-message") && http_is_padded(field.value) &&
             !http2_faces_client(lane->http2))
        add_padded_message(lane, field);
    else
        http_block_add_field(&lane->blocks, &field);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags UNUSED, int32_t id, const uint8_t *bytes,
                   size_t length, void *context UNUSED)
{
    struct lane *lane = lane_of(session, id);
    if (lane && !lane->is_released && !lane_has_fault(lane) && lane->has_received_head) {
        lane_receive(lane, (struct slice){(const char *)bytes, length});
        lane_wake(lane);
    }
    return nghttp2_session_consume_connection(session, length) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

/* A message is any interim heads, a head, any data, and perhaps trailers (RFC 9113, 8.1). */
static void note_message_frame(struct lane *lane, const nghttp2_frame *frame)
{
    lane->has_received_all = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (frame->hd.type == NGHTTP2_DATA) {
        if (!lane->has_received_head)
            refuse(lane, CHANNEL_MALFORMED, "data comes before the head");
    } else if (lane->has_received_head) {
        if (!lane->has_received_all)
            refuse(lane, CHANNEL_MALFORMED, "the trailers do not end the stream");
    } else if (!lane->is_interim_arriving || http2_faces_client(lane->http2)) {
        lane->has_received_head = true;
    } else if (lane->has_received_all) {
        refuse(lane, CHANNEL_MALFORMED, "an interim response ends the stream");
    }
    if (frame->hd.type == NGHTTP2_HEADERS && !lane_has_fault(lane)) {
        http_block_end(&lane->blocks);
        lane->blocks_whole++;
    }
    lane_wake(lane);
}

/* When a request ends after its response, curl 7.88 notices only once another frame arrives. This
 * one changes nothing and needs no answer. */
static bool nudge(nghttp2_session *session)
{
    return !nghttp2_is_fatal(nghttp2_submit_window_update(session, 0, 0, 1));
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    uint8_t type = frame->hd.type;
    struct lane *lane = type == NGHTTP2_HEADERS || type == NGHTTP2_DATA
                            ? lane_of(session, frame->hd.stream_id)
                            : NULL;
    if (lane)
        note_message_frame(lane, frame);
    if (lane && lane->has_sent_all && lane->has_received_all && http2_faces_client(http2) &&
        !nudge(session))
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (type == NGHTTP2_RST_STREAM && (lane = lane_of(session, frame->hd.stream_id)))
        lane->was_found_malformed = frame->rst_stream.error_code == NGHTTP2_PROTOCOL_ERROR;
    if (type == NGHTTP2_GOAWAY && frame->goaway.error_code == NGHTTP2_PROTOCOL_ERROR) {
        LIST_EACH (node, &http2->lanes)
            CONTAINER_OF(node, struct lane, link)->was_found_malformed = true;
    }
    http2->filling = NULL;
    http2->has_settings |= type == NGHTTP2_SETTINGS;
    if (type == NGHTTP2_SETTINGS && (frame->hd.flags & NGHTTP2_FLAG_ACK) &&
        http2->settings_sent_at != 0)
        http2->round_trip = http2_now(http2) - http2->settings_sent_at;
    http2->has_pong |= type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK);
    return 0;
}

static void note_sent(struct lane *lane, const nghttp2_frame *frame)
{
    frame_meter_earn(&lane->http2->meter, EARNED_BY_A_FRAME);
    lane->moved_at = lane->http2->moved_at = http2_now(lane->http2);
    if (lane->unsent_interims > 0) { /* which leave before any other frame of the lane */
        lane->unsent_interims--;
        lane_wake(lane);
    }
    lane->has_sent_head = true;
    lane->has_sent_all = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (lane->is_released && lane->has_sent_all && !lane->has_received_all)
        lane_drain(lane);
}

/* For a lane that is reset while it is still in use. */
static const char *rule_for_reset(uint32_t error)
{
    switch (error) {
    case NGHTTP2_FLOW_CONTROL_ERROR:
        return "the stream's flow-control window overflows";
    case NGHTTP2_STREAM_CLOSED:
        return "a frame follows the end of the stream";
    case NGHTTP2_INTERNAL_ERROR:
        return "the message could not be written to the stream";
    default:
        return "a frame of the stream is not valid";
    }
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    uint8_t type = frame->hd.type;
    struct lane *lane = lane_of(session, frame->hd.stream_id);
    if (lane && (type == NGHTTP2_HEADERS || type == NGHTTP2_DATA))
        note_sent(lane, frame);
    if (lane && type == NGHTTP2_RST_STREAM) {
        lane->has_sent_reset = true;
        refuse(lane, CHANNEL_MALFORMED, rule_for_reset(frame->rst_stream.error_code));
    }
    if (type == NGHTTP2_RST_STREAM && frame->rst_stream.error_code == NGHTTP2_PROTOCOL_ERROR)
        frame_meter_earn(&http2->meter, -1);
    if (type == NGHTTP2_SETTINGS && !(frame->hd.flags & NGHTTP2_FLAG_ACK))
        http2->settings_sent_at = http2_now(http2);
    if (type != NGHTTP2_GOAWAY)
        return 0;
    http2->has_failed |= frame->goaway.error_code != NGHTTP2_NO_ERROR;
    /* Only now, since nghttp2 would send a ping ahead of the warning. */
    bool is_warning = frame->goaway.last_stream_id == INT32_MAX;
    return is_warning && nghttp2_submit_ping(session, 0, NULL) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

/* A head that is too large to send would leave its lane open for ever. */
static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int error,
                             void *context UNUSED)
{
    struct lane *lane = lane_of(session, frame->hd.stream_id);
    if (lane && error == NGHTTP2_ERR_FRAME_SIZE_ERROR && frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        lane_reset(lane, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

/* A request that is reset before its owner has seen it no longer counts as a stream, so one read
 * could leave thousands of heads in memory until the end of the turn. */
static bool was_withdrawn(const struct lane *lane)
{
    return http2_faces_client(lane->http2) && !lane->is_in_use && !lane->is_released &&
           !lane->has_sent_reset;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t error, void *context)
{
    struct http2 *http2 = context;
    struct lane *lane = lane_of(session, id);
    if (!http2_faces_client(http2))
        frame_meter_earn(&http2->meter, 1); /* for its trailers or its reset */
    if (!lane)
        return 0;
    if (!lane->has_received_all)
        stream_ids_note_cut(&http2->ids, id);
    if (lane->is_in_use && http2_now(http2) - lane->moved_at >= HONEST_WAIT)
        frame_meter_earn(&http2->meter, 1);
    bool is_unwanted = was_withdrawn(lane);
    lane_note_closed(lane, error == NGHTTP2_REFUSED_STREAM);
    if (is_unwanted)
        lane_release(lane);
    return 0;
}

void http2_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_frame_begin);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_block_begin);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, lane_send_data);
}
