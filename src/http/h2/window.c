/* Buffers the received body of an HTTP/2 stream, and sizes the flow-control window that bounds it.
 *
 * A stream can move at most one window per round trip. So the window follows the rate at which the
 * body is forwarded: it widens for a fast reader of a distant peer, and never for a stalled
 * reader. */
#include <event2/buffer.h>

#include "http/h2/conn.h"

/* What may be added to the initial windows, in bytes. */
#define MAX_EXTRA_PER_STREAM (4 << 20)
#define MAX_EXTRA_PER_CONNECTION (8 << 20)
#define MAX_EXTRA_PER_LOOP (32 << 20)

/* A window holds what is read in this many round trips. */
#define ROUND_TRIPS_PER_WINDOW 4

/* With a shorter round trip, the initial window already carries over 60 MB a second. */
#define MIN_ROUND_TRIP (2 * MILLISECOND)

#define BYTES_PER_REFILL 65536

/* After an error response, this window lets a client finish a small upload. Some clients read the
 * response only then. */
#define ERROR_DRAIN_WINDOW (1 << 20)

static size_t backlog_length(const struct h2_stream *stream)
{
    return stream->backlog ? evbuffer_get_length(stream->backlog) : 0;
}

size_t h2_stream_unread(const struct h2_stream *stream)
{
    return stream->received.length - stream->received_consumed + backlog_length(stream);
}

/* Data beyond the initial window goes into a chain of buffers, which are freed as they are read. */
void h2_stream_receive(struct h2_stream *stream, struct slice data)
{
    if (backlog_length(stream) == 0 &&
        h2_stream_unread(stream) + data.length <= h2_initial_window(stream->h2)) {
        text_add(&stream->received, data);
        return;
    }
    if (!stream->backlog)
        stream->backlog = evbuffer_new();
    if (!stream->backlog || evbuffer_add(stream->backlog, data.data, data.length) != 0)
        stream->received.failed = true;
}

static void set_extra(struct h2_stream *stream, size_t extra)
{
    stream->h2->extra_window += extra - stream->window.extra;
    stream->h2->context->extra_window += extra - stream->window.extra;
    stream->window.extra = extra;
}

void h2_stream_drop_received(struct h2_stream *stream)
{
    text_free(&stream->received);
    stream->received_consumed = 0;
    if (stream->backlog)
        evbuffer_free(stream->backlog);
    stream->backlog = NULL;
    set_extra(stream, 0);
}

/* Returns the window that suits the current read rate. The rate is measured over two round trips or
 * more, and the window can only grow until that period ends. */
static size_t window_for_rate(struct h2_stream *stream, size_t consumed, size_t window)
{
    struct h2_window *state = &stream->window;
    nanos round_trip = stream->h2->round_trip;
    nanos now = h2_now(stream->h2);
    nanos elapsed = MAX(now - state->counted_since, round_trip);
    state->counted += consumed;
    size_t wanted = (size_t)((double)state->counted * ROUND_TRIPS_PER_WINDOW * (double)round_trip /
                             (double)elapsed);
    if (elapsed < 2 * round_trip)
        return MAX(wanted, window);
    state->counted = consumed;
    state->counted_since = now;
    return wanted;
}

/* Returns the bytes that the peer may still send, plus those received but not yet read. */
static size_t committed(const struct h2_stream *stream)
{
    int32_t credit = nghttp2_session_get_stream_local_window_size(stream->h2->session, stream->id);
    return MAX(credit, 0) + h2_stream_unread(stream);
}

static size_t max_extra(const struct h2_stream *stream)
{
    const struct h2_conn *h2 = stream->h2;
    size_t spare = MIN(MAX_EXTRA_PER_CONNECTION - h2->extra_window,
                       MAX_EXTRA_PER_LOOP - h2->context->extra_window);
    return MIN(MAX_EXTRA_PER_STREAM, stream->window.extra + spare);
}

/* Credit cannot be taken back, so a window narrows only as the peer uses it. */
static void adapt_window(struct h2_stream *stream, size_t consumed)
{
    size_t initial = h2_initial_window(stream->h2);
    size_t wanted = window_for_rate(stream, consumed, initial + stream->window.extra);
    size_t min = MAX(initial, committed(stream));
    set_extra(stream, MIN(MAX(wanted, min) - initial, max_extra(stream)));
}

/* An owner reads again only after forwarding the previous piece, so that piece now counts towards
 * the read rate. */
void h2_stream_drop_consumed(struct h2_stream *stream)
{
    struct text *received = &stream->received;
    size_t left = received->length - stream->received_consumed;
    if (left == 0) {
        text_free(received);
    } else if (stream->received_consumed > 0) {
        memmove(received->data, received->data + stream->received_consumed, left);
        text_truncate(received, left);
    }
    size_t consumed = stream->received_consumed;
    stream->received_consumed = 0;
    if (consumed > 0 && stream->h2->round_trip >= MIN_ROUND_TRIP && !stream->is_closed)
        adapt_window(stream, consumed);
    struct evbuffer_iovec next;
    while (received->length < BYTES_PER_REFILL && !received->failed && backlog_length(stream) > 0 &&
           evbuffer_peek(stream->backlog, -1, NULL, &next, 1) > 0) {
        size_t length = MIN(next.iov_len, BYTES_PER_REFILL);
        text_add(received, (struct slice){next.iov_base, length});
        received->failed |= evbuffer_drain(stream->backlog, length) != 0;
    }
}

bool h2_stream_reopen_window(struct h2_stream *stream)
{
    struct h2_conn *h2 = stream->h2;
    if (stream->is_closed || stream->has_received_all) {
        set_extra(stream, MIN(stream->window.extra, h2_stream_unread(stream)));
        return true;
    }
    size_t initial =
        nghttp2_session_get_local_settings(h2->session, NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE);
    size_t window = initial + stream->window.extra;
    size_t used = committed(stream);
    if (window < used + initial / 2)
        return true;
    h2_wake(h2);
    return nghttp2_submit_window_update(h2->session, 0, stream->id, (int32_t)(window - used)) == 0;
}

/* After a 2xx response curl 7.88 keeps sending but stops reading, so it would never see a window
 * update sent later than the response. */
bool h2_stream_open_window_to_drain(struct h2_stream *stream)
{
    nghttp2_session *session = stream->h2->session;
    int32_t window = stream->has_written_success ? NGHTTP2_MAX_WINDOW_SIZE / 2 : ERROR_DRAIN_WINDOW;
    int32_t credit = MAX(0, nghttp2_session_get_stream_local_window_size(session, stream->id));
    if (credit < window &&
        nghttp2_submit_window_update(session, 0, stream->id, window - credit) != 0)
        return false;
    return !stream->has_written_success ||
           nghttp2_session_set_local_window_size(session, 0, 0, window) == 0;
}
