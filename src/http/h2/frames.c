/* nghttp2's callbacks, which record each frame's effect on its stream and connection. */
#include "http/grpc.h"
#include "http/h2/block.h"
#include "http/h2/conn.h"

/* Each message frame that is sent may be answered by a window update or two, and by gRPC's ping. */
#define CREDIT_PER_FRAME_SENT 3

/* A reset after the client has waited this long is a real cancellation, and is not charged as part
 * of a flood. `max_streams` limits how often a client can do that. */
#define MIN_TIME_BEFORE_RESET (50 * MILLISECOND)

/* Limits all of a stream's unread blocks together, since interim heads can pile up. */
#define MAX_BLOCK_BYTES (3 * HTTP_MAX_HEAD)
#define INITIAL_BLOCK_CAPACITY 500

static struct h2_stream *stream_of(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static void reject(struct h2_stream *stream, enum channel_status fault, const char *rule)
{
    h2_stream_reject(stream, fault, (struct http_fault){rule, SLICE("")});
}

static int on_frame_begin(nghttp2_session *session, const nghttp2_frame_hd *frame, void *context)
{
    struct h2_conn *h2 = context;
    int32_t id = frame->stream_id;
    h2->is_reading_fields = frame->type == NGHTTP2_HEADERS || frame->type == NGHTTP2_CONTINUATION;
    if (frame->type != NGHTTP2_HEADERS || !h2_faces_client(h2))
        return 0;
    if (id > h2->ids.last) {
        stream_ids_add(&h2->ids, id);
        return 0;
    }
    if (stream_of(session, id) ||
        stream_ids_allow_late(&h2->ids, id, frame->flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    return nghttp2_session_terminate_session(session, NGHTTP2_PROTOCOL_ERROR)
               ? NGHTTP2_ERR_CALLBACK_FAILURE
               : 0;
}

static int on_block_begin(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct h2_conn *h2 = context;
    struct h2_stream *stream = stream_of(session, frame->hd.stream_id);
    if (!stream && h2_faces_client(h2) && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        if (!(stream = h2_stream_open(h2)))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        stream->id = h2->ids.accepted = frame->hd.stream_id;
        h2->open_streams++;
        channel_attach(&stream->channel, h2->on_request, stream);
        nghttp2_session_set_stream_user_data(session, stream->id, stream);
        frame_meter_credit(&h2->meter, 1); /* refunds the HEADERS frame; a reset is still charged */
    }
    h2->header_stream = stream;
    if (!stream || h2_stream_has_fault(stream)) /* a fault's field name points into `blocks` */
        return 0;
    if (!stream->blocks.data && !h2_faces_client(h2))
        frame_meter_credit(&h2->meter, 1); /* refunds the first head of a response */
    if (stream->complete_blocks == 0) {
        text_clear(&stream->blocks);
        stream->blocks_consumed = 0;
    }
    stream->block_start = stream->blocks.length;
    text_reserve(&stream->blocks, INITIAL_BLOCK_CAPACITY);
    return 0;
}

static void add_padded_message(struct h2_stream *stream, struct http_field field)
{
    struct text message = {0};
    grpc_escape_message(field.value, &message);
    field.value = text_slice(&message);
    http_block_add_field(&stream->blocks, &field);
    stream->blocks.failed |= message.failed;
    text_free(&message);
}

static int on_field(nghttp2_session *session UNUSED, const nghttp2_frame *frame UNUSED,
                    const uint8_t *name, size_t name_length, const uint8_t *value,
                    size_t value_length, uint8_t flags, void *context)
{
    struct h2_stream *stream = ((struct h2_conn *)context)->header_stream;
    if (!stream || h2_stream_has_fault(stream))
        return 0;
    struct http_field field = {{(const char *)name, name_length},
                               {(const char *)value, value_length},
                               .is_never_indexed = flags & NGHTTP2_NV_FLAG_NO_INDEX};
    size_t length = stream->blocks.length + name_length + value_length;
    if (slice_is(field.name, ":status"))
        stream->is_interim_arriving = slice_starts_with(field.value, "1");
    if (length - stream->block_start > HTTP_MAX_HEAD || length > MAX_BLOCK_BYTES)
        reject(stream, CHANNEL_HEAD_TOO_LARGE, "the fields take more than 64 KiB");
    else if (name_length == 0)
        reject(stream, CHANNEL_MALFORMED, "a field has no name");
    else if (slice_is(field.name, "grpc-message") && http_is_padded(field.value) &&
             !h2_faces_client(stream->h2))
        add_padded_message(stream, field);
    else
        http_block_add_field(&stream->blocks, &field);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags UNUSED, int32_t id, const uint8_t *bytes,
                   size_t length, void *context UNUSED)
{
    struct h2_stream *stream = stream_of(session, id);
    if (stream && !stream->is_released && !h2_stream_has_fault(stream) &&
        stream->has_received_head) {
        h2_stream_receive(stream, (struct slice){(const char *)bytes, length});
        h2_stream_wake(stream);
    }
    return nghttp2_session_consume_connection(session, length) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

/* A message is any interim heads, a head, any data, and perhaps trailers (RFC 9113, 8.1). */
static void handle_message_frame(struct h2_stream *stream, const nghttp2_frame *frame)
{
    stream->has_received_all = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (frame->hd.type == NGHTTP2_DATA) {
        if (!stream->has_received_head)
            reject(stream, CHANNEL_MALFORMED, "data comes before the head");
    } else if (stream->has_received_head) {
        if (!stream->has_received_all)
            reject(stream, CHANNEL_MALFORMED, "the trailers do not end the stream");
    } else if (!stream->is_interim_arriving || h2_faces_client(stream->h2)) {
        stream->has_received_head = true;
    } else if (stream->has_received_all) {
        reject(stream, CHANNEL_MALFORMED, "an interim response ends the stream");
    }
    if (frame->hd.type == NGHTTP2_HEADERS && !h2_stream_has_fault(stream)) {
        http_block_end(&stream->blocks);
        stream->complete_blocks++;
    }
    h2_stream_wake(stream);
}

/* When a request ends after its response, curl 7.88 notices only once another frame arrives. A
 * window update of one byte is harmless and needs no answer. */
static bool send_window_update(nghttp2_session *session)
{
    return !nghttp2_is_fatal(nghttp2_submit_window_update(session, 0, 0, 1));
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct h2_conn *h2 = context;
    uint8_t type = frame->hd.type;
    struct h2_stream *stream = type == NGHTTP2_HEADERS || type == NGHTTP2_DATA
                                   ? stream_of(session, frame->hd.stream_id)
                                   : NULL;
    if (stream)
        handle_message_frame(stream, frame);
    if (stream && stream->has_sent_all && stream->has_received_all && h2_faces_client(h2) &&
        !send_window_update(session))
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (type == NGHTTP2_RST_STREAM && (stream = stream_of(session, frame->hd.stream_id)))
        stream->was_found_malformed = frame->rst_stream.error_code == NGHTTP2_PROTOCOL_ERROR;
    if (type == NGHTTP2_GOAWAY && frame->goaway.error_code == NGHTTP2_PROTOCOL_ERROR) {
        LIST_EACH (node, &h2->streams)
            CONTAINER_OF(node, struct h2_stream, link)->was_found_malformed = true;
    }
    h2->header_stream = NULL;
    h2->has_settings |= type == NGHTTP2_SETTINGS;
    if (type == NGHTTP2_SETTINGS && (frame->hd.flags & NGHTTP2_FLAG_ACK) &&
        h2->settings_sent_at != 0)
        h2->round_trip = h2_now(h2) - h2->settings_sent_at;
    h2->has_ping_ack |= type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK);
    return 0;
}

static void handle_sent_frame(struct h2_stream *stream, const nghttp2_frame *frame)
{
    frame_meter_credit(&stream->h2->meter, CREDIT_PER_FRAME_SENT);
    stream->progress_at = stream->h2->progress_at = h2_now(stream->h2);
    if (stream->unsent_interims > 0) { /* interim heads are sent before the stream's other frames */
        stream->unsent_interims--;
        h2_stream_wake(stream);
    }
    stream->has_sent_head = true;
    stream->has_sent_all = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (stream->is_released && stream->has_sent_all && !stream->has_received_all)
        h2_stream_drain(stream);
}

/* Returns the fault to report when a stream is reset while it is still in use. */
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
    struct h2_conn *h2 = context;
    uint8_t type = frame->hd.type;
    struct h2_stream *stream = stream_of(session, frame->hd.stream_id);
    if (stream && (type == NGHTTP2_HEADERS || type == NGHTTP2_DATA))
        handle_sent_frame(stream, frame);
    if (stream && type == NGHTTP2_RST_STREAM) {
        stream->has_sent_reset = true;
        reject(stream, CHANNEL_MALFORMED, rule_for_reset(frame->rst_stream.error_code));
    }
    if (type == NGHTTP2_RST_STREAM && frame->rst_stream.error_code == NGHTTP2_PROTOCOL_ERROR)
        frame_meter_credit(&h2->meter, -1);
    if (type == NGHTTP2_SETTINGS && !(frame->hd.flags & NGHTTP2_FLAG_ACK))
        h2->settings_sent_at = h2_now(h2);
    if (type != NGHTTP2_GOAWAY)
        return 0;
    h2->has_failed |= frame->goaway.error_code != NGHTTP2_NO_ERROR;
    /* The ping is submitted only now, because nghttp2 would send it ahead of the shutdown
     * notice. */
    bool is_shutdown_notice = frame->goaway.last_stream_id == INT32_MAX;
    return is_shutdown_notice && nghttp2_submit_ping(session, 0, NULL)
               ? NGHTTP2_ERR_CALLBACK_FAILURE
               : 0;
}

/* Resets a stream whose head is too large to send, which would otherwise stay open for ever. */
static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int error,
                             void *context UNUSED)
{
    struct h2_stream *stream = stream_of(session, frame->hd.stream_id);
    if (stream && error == NGHTTP2_ERR_FRAME_SIZE_ERROR &&
        frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

/* A request that is reset before its owner has seen it must be freed at once. It no longer counts
 * towards `max_streams`, so one read could leave thousands of heads in memory until the turn
 * ends. */
static bool was_cancelled_unseen(const struct h2_stream *stream)
{
    return h2_faces_client(stream->h2) && !stream->is_in_use && !stream->is_released &&
           !stream->has_sent_reset;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t error, void *context)
{
    struct h2_conn *h2 = context;
    struct h2_stream *stream = stream_of(session, id);
    if (!h2_faces_client(h2))
        frame_meter_credit(&h2->meter, 1); /* refunds the stream's trailers or reset */
    if (!stream)
        return 0;
    if (!stream->has_received_all)
        stream_ids_set_aborted(&h2->ids, id);
    if (stream->is_in_use && h2_now(h2) - stream->progress_at >= MIN_TIME_BEFORE_RESET)
        frame_meter_credit(&h2->meter, 1);
    bool is_cancelled = was_cancelled_unseen(stream);
    h2_stream_set_closed(stream, error == NGHTTP2_REFUSED_STREAM);
    if (is_cancelled)
        h2_stream_release(stream);
    return 0;
}

void h2_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_frame_begin);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_block_begin);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, h2_stream_send_data);
}
