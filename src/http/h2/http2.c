/* The connection: bytes in, bytes out, and its end. */
#include "http/h2/http2.h"

/* A connection's own window is reopened at once, so that a stalled lane holds up no other. */
#define WINDOW_OF_A_CONNECTION (16 << 20)

/* nghttp2 1.65 dropped the priorities of RFC 7540, by which streams shared a connection. */
#define FIRST_VERSION_WITHOUT_WEIGHTS 0x014100

#define BYTES_PER_WRITE 65536
#define READS_PER_TURN 4

/* The meter charges for frames before nghttp2 shows which were real work, so it sees at most half
 * of an allowance at a time. */
#define BYTES_PER_METERING ((size_t)FRAME_ALLOWANCE / 2 * FRAME_HEAD_SIZE)

/* Beyond two for each lane, frames wait only for a peer that asks and does not read. */
#define MOST_FRAMES_WAITING 2000

/* The frame meter replaces these limits, which only some versions of nghttp2 have. They would end
 * a connection for honest cancels, and for the data that is on its way when we cancel. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern void nghttp2_option_set_stream_reset_rate_limit(nghttp2_option *, uint64_t, uint64_t)
    __attribute__((weak));
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern void nghttp2_option_set_glitch_rate_limit(nghttp2_option *, uint64_t, uint64_t)
    __attribute__((weak));

void http2_wake(struct http2 *http2)
{
    if (!list_is_linked(&http2->due_link))
        list_append(&http2->room->due_connections, &http2->due_link);
}

void http2_abandon(struct http2 *http2)
{
    nghttp2_session_del(http2->session);
    http2->session = NULL;
    http2->failed_on_fields = http2->has_failed && http2->is_reading_fields;
    if (http2->failed_on_fields && http2->filling && !http2_faces_client(http2))
        lane_refuse(
            http2->filling, CHANNEL_HEAD_TOO_LARGE,
            (struct http_fault){"the fields are too large, or wrongly compressed", SLICE("")});
    LIST_EACH (node, &http2->lanes) {
        struct lane *lane = CONTAINER_OF(node, struct lane, link);
        lane_note_closed(lane, !lane->has_sent_head);
    }
    http2_wake(http2);
}

static void fail(struct http2 *http2)
{
    http2->has_failed = true;
    http2_abandon(http2);
}

/* Returns whether it stopped for the size, so that there may be more. It may end the session. */
static bool write_frames(struct http2 *http2)
{
    struct text *out = &http2->room->output;
    text_clear(out);
    const uint8_t *frame;
    ssize_t length;
    while ((length = nghttp2_session_mem_send(http2->session, &frame)) > 0) {
        text_add(out, (struct slice){(const char *)frame, length});
        if (out->length >= BYTES_PER_WRITE)
            break;
    }
    bool ends_round =
        http2->has_yielded_lanes && length == 0 && !nghttp2_session_want_write(http2->session);
    if (length < 0 || out->failed || (ends_round && !lanes_begin_round(http2))) {
        stream_break(&http2->stream);
        fail(http2);
        return false;
    }
    if (out->length > 0)
        stream_write(&http2->stream, text_slice(out));
    return length > 0 || nghttp2_session_want_write(http2->session);
}

static void flush(struct http2 *http2)
{
    struct stream *stream = &http2->stream;
    if (http2_is_over(http2))
        return;
    if (!stream_is_congested(stream) && !stream->is_deaf && write_frames(http2) &&
        http2->room->output.length > 0)
        http2_wake(http2);
    if (http2_is_over(http2))
        return;
    if (nghttp2_session_get_outbound_queue_size(http2->session) >
        MOST_FRAMES_WAITING + 2 * (size_t)http2->open_lanes)
        fail(http2);
    else if (!nghttp2_session_want_read(http2->session) &&
             !nghttp2_session_want_write(http2->session))
        http2_abandon(http2);
    else if (stream->is_deaf)
        stream_yield(stream); /* to read what is left, and the end */
}

static void refuse_flood(struct http2 *http2)
{
    nghttp2_session_terminate_session(http2->session, NGHTTP2_ENHANCE_YOUR_CALM);
    if (!stream_is_congested(&http2->stream))
        write_frames(http2);
    fail(http2);
}

/* Once nghttp2 has returned an error, its session may only be deleted, so no GOAWAY can be sent. */
void http2_take(struct http2 *http2, struct slice bytes)
{
    http2->heard_at = http2_now(http2);
    while (bytes.length > 0 && !http2_is_over(http2)) {
        struct slice part = {bytes.data, MIN(bytes.length, BYTES_PER_METERING)};
        if (!frame_meter_passes(&http2->meter, part, http2->heard_at))
            refuse_flood(http2);
        else if (nghttp2_session_mem_recv(http2->session, (const uint8_t *)part.data, part.length) <
                 0)
            fail(http2);
        bytes = slice_from(bytes, part.length);
    }
}

void http2_on_ready(struct stream *stream)
{
    struct http2 *http2 = CONTAINER_OF(stream, struct http2, stream);
    http2_wake(http2);
    for (unsigned reads = 0; !http2_is_over(http2) && stream->readable; reads++) {
        if (reads == READS_PER_TURN) {
            stream_yield(stream);
            return;
        }
        ssize_t length = stream_read(stream, stream->home->scratch, STREAM_SCRATCH_SIZE);
        if (length > 0)
            http2_take(http2, (struct slice){stream->home->scratch, length});
        else if (length != STREAM_BLOCKED)
            http2_abandon(http2);
    }
}

static void take_all(struct list *from, struct list *to)
{
    list_append(from, to);
    list_remove(from);
}

static bool do_what_is_due(struct chore *chore)
{
    struct http2_room *room = CONTAINER_OF(chore, struct http2_room, chore);
    struct list due;
    for (take_all(&room->due_lanes, &due); !list_is_empty(&due);) {
        struct lane *lane = CONTAINER_OF(due.next, struct lane, due_link);
        list_remove(&lane->due_link);
        lane->channel.on_ready(lane->channel.owner);
    }
    for (take_all(&room->due_connections, &due); !list_is_empty(&due);) {
        struct http2 *http2 = CONTAINER_OF(due.next, struct http2, due_link);
        list_remove(&http2->due_link);
        if (stream_is_open(&http2->stream) && !http2->is_held_back)
            flush(http2);
        http2->on_change(http2);
    }
    return !list_is_empty(&room->due_lanes) || !list_is_empty(&room->due_connections) ||
           !list_is_empty(&room->streams->to_revisit);
}

bool http2_room_init(struct http2_room *room, struct streams *streams)
{
    room->streams = streams;
    room->needs_round_robin = nghttp2_version(FIRST_VERSION_WITHOUT_WEIGHTS) != NULL;
    room->chore.run = do_what_is_due;
    list_init(&room->due_lanes);
    list_init(&room->due_connections);
    list_append(&streams->loop->chores, &room->chore.link);
    if (nghttp2_session_callbacks_new(&room->callbacks) != 0 ||
        nghttp2_option_new(&room->options) != 0)
        return false;
    http2_set_callbacks(room->callbacks);
    nghttp2_option_set_no_auto_window_update(room->options, 1);
    nghttp2_option_set_no_http_messaging(room->options, 1); /* see http/block_parse.c */
    nghttp2_option_set_no_closed_streams(room->options, 1);
    nghttp2_option_set_max_send_header_block_length(room->options, 2 * HTTP_LONGEST_HEAD);
    if (nghttp2_option_set_stream_reset_rate_limit)
        nghttp2_option_set_stream_reset_rate_limit(room->options, INT32_MAX, INT32_MAX);
    if (nghttp2_option_set_glitch_rate_limit)
        nghttp2_option_set_glitch_rate_limit(room->options, INT32_MAX, INT32_MAX);
    return true;
}

void http2_room_finish(struct http2_room *room)
{
    nghttp2_session_callbacks_del(room->callbacks);
    nghttp2_option_del(room->options);
    text_free(&room->output);
    text_free(&room->cookies);
}

bool http2_init(struct http2 *http2, struct http2_room *room, void (*on_change)(struct http2 *),
                void (*on_request)(void *lane), unsigned most_lanes)
{
    *http2 = (struct http2){.room = room, .on_change = on_change, .on_request = on_request};
    http2->meter = frame_meter_start(on_request != NULL, http2_now(http2));
    list_init(&http2->due_link);
    list_init(&http2->lanes);
    timer_init(&http2->drain_timer, room->streams->loop, lanes_end_draining);
    const nghttp2_settings_entry settings[] = {
        {on_request ? NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS : NGHTTP2_SETTINGS_ENABLE_PUSH,
         most_lanes},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, http2_initial_window(http2)},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_LONGEST_HEAD},
    };
    nghttp2_session *session;
    if ((on_request ? nghttp2_session_server_new2
                    : nghttp2_session_client_new2)(&session, room->callbacks, http2, room->options))
        return false;
    http2->session = session;
    return nghttp2_submit_settings(session, 0, settings, LENGTH_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(session, 0, 0, WINDOW_OF_A_CONNECTION) == 0;
}

void http2_warn_of_end(struct http2 *http2)
{
    if (http2_is_over(http2))
        return;
    if (nghttp2_submit_shutdown_notice(http2->session) != 0)
        fail(http2);
    http2_wake(http2);
}

void http2_go_away(struct http2 *http2)
{
    if (http2_is_over(http2))
        return;
    int32_t last = nghttp2_session_get_last_proc_stream_id(http2->session);
    if (nghttp2_submit_goaway(http2->session, 0, last, NGHTTP2_NO_ERROR, NULL, 0) != 0)
        fail(http2);
    http2_wake(http2);
}

void http2_close(struct http2 *http2, bool with_reset)
{
    if (!with_reset && http2->has_settings && !http2_is_over(http2) &&
        nghttp2_session_terminate_session(http2->session, NGHTTP2_NO_ERROR) == 0)
        flush(http2);
    http2_abandon(http2);
    timer_stop(&http2->drain_timer);
    list_remove(&http2->due_link);
    (with_reset ? stream_reset : stream_close)(&http2->stream);
}

unsigned http2_most_lanes(const struct http2 *http2)
{
    if (http2_is_over(http2) || !nghttp2_session_check_request_allowed(http2->session))
        return 0;
    return nghttp2_session_get_remote_settings(http2->session,
                                               NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}
