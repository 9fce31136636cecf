/* Reads, writes and closes an HTTP/2 connection, and calls the owners at the end of each turn. */
#include "http/h2/conn.h"

/* The connection's window is reopened at once, so that a stalled stream blocks no other. */
#define CONNECTION_WINDOW (16 << 20)

/* nghttp2 1.65 dropped the priorities of RFC 7540, by which streams shared a connection. */
#define FIRST_VERSION_WITHOUT_WEIGHTS 0x014100

#define BYTES_PER_WRITE 65536
#define READS_PER_TURN 4

/* The frame meter charges for frames before nghttp2 reports which of them were useful. So input is
 * metered in parts that can use at most half of the maximum credit. */
#define BYTES_PER_METERING ((size_t)MAX_FRAME_CREDIT / 2 * FRAME_HEAD_SIZE)

/* The limit on queued frames, beyond two for each stream. Only a peer that provokes replies and
 * does not read them can reach it. */
#define MAX_QUEUED_FRAMES 2000

/* The frame meter replaces these limits, which only some versions of nghttp2 have. They would end a
 * connection for legitimate cancellations, and for data in transit when evenkeel cancels. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern void nghttp2_option_set_stream_reset_rate_limit(nghttp2_option *, uint64_t, uint64_t)
    __attribute__((weak));
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern void nghttp2_option_set_glitch_rate_limit(nghttp2_option *, uint64_t, uint64_t)
    __attribute__((weak));

void h2_abort(struct h2_conn *h2)
{
    nghttp2_session_del(h2->session);
    h2->session = NULL;
    h2->failed_on_fields = h2->has_failed && h2->is_reading_fields;
    if (h2->failed_on_fields && h2->header_stream && !h2_faces_client(h2))
        h2_stream_reject(
            h2->header_stream, CHANNEL_HEAD_TOO_LARGE,
            (struct http_fault){"the fields are too large, or wrongly compressed", SLICE("")});
    LIST_EACH (node, &h2->streams) {
        struct h2_stream *stream = CONTAINER_OF(node, struct h2_stream, link);
        h2_stream_set_closed(stream, !stream->has_sent_head);
    }
    h2_wake(h2);
}

static void fail(struct h2_conn *h2)
{
    h2->has_failed = true;
    h2_abort(h2);
}

/* Sends one batch of frames, and returns whether more may be waiting. A failure ends the
 * session. */
static bool write_frames(struct h2_conn *h2)
{
    struct text *out = &h2->context->output;
    text_clear(out);
    const uint8_t *frame;
    ssize_t length;
    while ((length = nghttp2_session_mem_send(h2->session, &frame)) > 0) {
        text_add(out, (struct slice){(const char *)frame, length});
        if (out->length >= BYTES_PER_WRITE)
            break;
    }
    bool ends_round =
        h2->has_yielded_streams && length == 0 && !nghttp2_session_want_write(h2->session);
    if (length < 0 || out->failed || (ends_round && !h2_streams_begin_round(h2))) {
        conn_fail(&h2->conn);
        fail(h2);
        return false;
    }
    if (out->length > 0)
        conn_write(&h2->conn, text_slice(out));
    return length > 0 || nghttp2_session_want_write(h2->session);
}

static void flush(struct h2_conn *h2)
{
    struct conn *conn = &h2->conn;
    if (h2_is_finished(h2))
        return;
    if (!conn_is_congested(conn) && !conn->write_failed && write_frames(h2) &&
        h2->context->output.length > 0)
        h2_wake(h2);
    if (h2_is_finished(h2))
        return;
    if (nghttp2_session_get_outbound_queue_size(h2->session) >
        MAX_QUEUED_FRAMES + 2 * (size_t)h2->open_streams)
        fail(h2);
    else if (!nghttp2_session_want_read(h2->session) && !nghttp2_session_want_write(h2->session))
        h2_abort(h2);
    else if (conn->write_failed)
        conn_yield(conn); /* to read any remaining bytes, and then the close */
}

static void reject_flood(struct h2_conn *h2)
{
    nghttp2_session_terminate_session(h2->session, NGHTTP2_ENHANCE_YOUR_CALM);
    if (!conn_is_congested(&h2->conn))
        write_frames(h2);
    fail(h2);
}

/* Once nghttp2 has returned an error, its session may only be deleted, so no GOAWAY can be sent. */
void h2_receive(struct h2_conn *h2, struct slice bytes)
{
    h2->received_at = h2_now(h2);
    while (bytes.length > 0 && !h2_is_finished(h2)) {
        struct slice part = {bytes.data, MIN(bytes.length, BYTES_PER_METERING)};
        if (!frame_meter_check(&h2->meter, part, h2->received_at))
            reject_flood(h2);
        else if (nghttp2_session_mem_recv(h2->session, (const uint8_t *)part.data, part.length) < 0)
            fail(h2);
        bytes = slice_from(bytes, part.length);
    }
}

void h2_on_ready(struct conn *conn)
{
    struct h2_conn *h2 = CONTAINER_OF(conn, struct h2_conn, conn);
    h2_wake(h2);
    for (unsigned reads = 0; !h2_is_finished(h2) && conn->readable; reads++) {
        if (reads == READS_PER_TURN) {
            conn_yield(conn);
            return;
        }
        ssize_t length = conn_read(conn, conn->context->scratch, CONN_SCRATCH_SIZE);
        if (length > 0)
            h2_receive(h2, (struct slice){conn->context->scratch, length});
        else if (length != CONN_BLOCKED)
            h2_abort(h2);
    }
}

static void move_list(struct list *from, struct list *to)
{
    list_append(from, to);
    list_remove(from);
}

static bool run_pending(struct loop_hook *hook)
{
    struct h2_context *context = CONTAINER_OF(hook, struct h2_context, hook);
    struct list due;
    for (move_list(&context->due_streams, &due); !list_is_empty(&due);) {
        struct h2_stream *stream = CONTAINER_OF(due.next, struct h2_stream, due_link);
        list_remove(&stream->due_link);
        stream->channel.on_ready(stream->channel.owner);
    }
    for (move_list(&context->due_connections, &due); !list_is_empty(&due);) {
        struct h2_conn *h2 = CONTAINER_OF(due.next, struct h2_conn, due_link);
        list_remove(&h2->due_link);
        if (conn_is_open(&h2->conn) && !h2->is_output_paused)
            flush(h2);
        h2->on_change(h2);
    }
    return !list_is_empty(&context->due_streams) || !list_is_empty(&context->due_connections) ||
           !list_is_empty(&context->conns->to_revisit);
}

bool h2_context_init(struct h2_context *context, struct conn_context *conns)
{
    context->conns = conns;
    context->needs_round_robin = nghttp2_version(FIRST_VERSION_WITHOUT_WEIGHTS) != NULL;
    context->hook.run = run_pending;
    list_init(&context->due_streams);
    list_init(&context->due_connections);
    list_append(&conns->loop->hooks, &context->hook.link);
    if (nghttp2_session_callbacks_new(&context->callbacks) != 0 ||
        nghttp2_option_new(&context->options) != 0)
        return false;
    h2_set_callbacks(context->callbacks);
    nghttp2_option_set_no_auto_window_update(context->options, 1);
    nghttp2_option_set_no_http_messaging(context->options, 1); /* see block_parse.c */
    nghttp2_option_set_no_closed_streams(context->options, 1);
    nghttp2_option_set_max_send_header_block_length(context->options, 2 * HTTP_MAX_HEAD);
    if (nghttp2_option_set_stream_reset_rate_limit)
        nghttp2_option_set_stream_reset_rate_limit(context->options, INT32_MAX, INT32_MAX);
    if (nghttp2_option_set_glitch_rate_limit)
        nghttp2_option_set_glitch_rate_limit(context->options, INT32_MAX, INT32_MAX);
    return true;
}

void h2_context_finish(struct h2_context *context)
{
    nghttp2_session_callbacks_del(context->callbacks);
    nghttp2_option_del(context->options);
    text_free(&context->output);
    text_free(&context->cookies);
}

bool h2_init(struct h2_conn *h2, struct h2_context *context, void (*on_change)(struct h2_conn *),
             void (*on_request)(void *stream), unsigned max_streams)
{
    *h2 = (struct h2_conn){.context = context, .on_change = on_change, .on_request = on_request};
    h2->meter = frame_meter_start(on_request != NULL, h2_now(h2));
    list_init(&h2->due_link);
    list_init(&h2->streams);
    timer_init(&h2->drain_timer, context->conns->loop, h2_streams_end_draining);
    const nghttp2_settings_entry settings[] = {
        {on_request ? NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS : NGHTTP2_SETTINGS_ENABLE_PUSH,
         max_streams},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, h2_initial_window(h2)},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_MAX_HEAD},
    };
    nghttp2_session *session;
    if ((on_request ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
            &session, context->callbacks, h2, context->options))
        return false;
    h2->session = session;
    return nghttp2_submit_settings(session, 0, settings, LENGTH_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(session, 0, 0, CONNECTION_WINDOW) == 0;
}

void h2_send_shutdown_notice(struct h2_conn *h2)
{
    if (h2_is_finished(h2))
        return;
    if (nghttp2_submit_shutdown_notice(h2->session) != 0)
        fail(h2);
    h2_wake(h2);
}

void h2_send_goaway(struct h2_conn *h2)
{
    if (h2_is_finished(h2))
        return;
    int32_t last = nghttp2_session_get_last_proc_stream_id(h2->session);
    if (nghttp2_submit_goaway(h2->session, 0, last, NGHTTP2_NO_ERROR, NULL, 0) != 0)
        fail(h2);
    h2_wake(h2);
}

void h2_close(struct h2_conn *h2, bool with_reset)
{
    if (!with_reset && h2->has_settings && !h2_is_finished(h2) &&
        nghttp2_session_terminate_session(h2->session, NGHTTP2_NO_ERROR) == 0)
        flush(h2);
    h2_abort(h2);
    timer_stop(&h2->drain_timer);
    list_remove(&h2->due_link);
    (with_reset ? conn_reset : conn_close)(&h2->conn);
}

unsigned h2_max_streams(const struct h2_conn *h2)
{
    if (h2_is_finished(h2) || !nghttp2_session_check_request_allowed(h2->session))
        return 0;
    return nghttp2_session_get_remote_settings(h2->session,
                                               NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}
