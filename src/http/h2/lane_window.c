/* What has arrived of a lane's body, and the flow-control window that bounds it.
 *
 * A stream moves at most one window in a round trip. So the window follows the rate at which the
 * body is passed on: it widens for a fast reader of a distant peer, and never for a stalled one. */
#include <event2/buffer.h>

#include "http/h2/http2.h"

/* What may be added to the initial windows, in bytes. */
#define MOST_EXTRA_FOR_A_LANE (4 << 20)
#define MOST_EXTRA_FOR_A_CONNECTION (8 << 20)
#define MOST_EXTRA_FOR_A_LOOP (32 << 20)

/* A window holds what is read in this many round trips. */
#define ROUND_TRIPS_IN_A_WINDOW 4

/* Nearer than this, the initial window already carries over 60 MB a second. */
#define SHORTEST_ROUND_TRIP (2 * MILLISECOND)

#define BYTES_PER_REFILL 65536

/* Lets a client finish a small upload, if it looks for the response only then. */
#define WINDOW_AFTER_AN_ERROR (1 << 20)

static size_t backlog_length(const struct lane *lane)
{
    return lane->backlog ? evbuffer_get_length(lane->backlog) : 0;
}

size_t lane_unread(const struct lane *lane)
{
    return lane->received.length - lane->received_taken + backlog_length(lane);
}

/* What passes the initial window waits in a chain of buffers, which is freed as it is read. */
void lane_receive(struct lane *lane, struct slice data)
{
    if (backlog_length(lane) == 0 &&
        lane_unread(lane) + data.length <= http2_initial_window(lane->http2)) {
        text_add(&lane->received, data);
        return;
    }
    if (!lane->backlog)
        lane->backlog = evbuffer_new();
    if (!lane->backlog || evbuffer_add(lane->backlog, data.data, data.length) != 0)
        lane->received.failed = true;
}

static void set_extra(struct lane *lane, size_t extra)
{
    lane->http2->extra_window += extra - lane->window.extra;
    lane->http2->room->extra_window += extra - lane->window.extra;
    lane->window.extra = extra;
}

void lane_drop_received(struct lane *lane)
{
    text_free(&lane->received);
    lane->received_taken = 0;
    if (lane->backlog)
        evbuffer_free(lane->backlog);
    lane->backlog = NULL;
    set_extra(lane, 0);
}

/* The rate is measured over two round trips or more. Within one such period it can only rise. */
static size_t window_for_rate(struct lane *lane, size_t passed, size_t window)
{
    struct lane_window *state = &lane->window;
    nanos round_trip = lane->http2->round_trip;
    nanos now = http2_now(lane->http2);
    nanos elapsed = MAX(now - state->counted_since, round_trip);
    state->counted += passed;
    size_t wanted = (size_t)((double)state->counted * ROUND_TRIPS_IN_A_WINDOW * (double)round_trip /
                             (double)elapsed);
    if (elapsed < 2 * round_trip)
        return MAX(wanted, window);
    state->counted = passed;
    state->counted_since = now;
    return wanted;
}

/* What the peer may still send, and what it has sent that is not read yet. */
static size_t committed(const struct lane *lane)
{
    int32_t credit = nghttp2_session_get_stream_local_window_size(lane->http2->session, lane->id);
    return MAX(credit, 0) + lane_unread(lane);
}

static size_t most_extra(const struct lane *lane)
{
    const struct http2 *http2 = lane->http2;
    size_t spare = MIN(MOST_EXTRA_FOR_A_CONNECTION - http2->extra_window,
                       MOST_EXTRA_FOR_A_LOOP - http2->room->extra_window);
    return MIN(MOST_EXTRA_FOR_A_LANE, lane->window.extra + spare);
}

/* Credit cannot be taken back, so a window narrows only as the peer uses it. */
static void adapt_window(struct lane *lane, size_t passed)
{
    size_t initial = http2_initial_window(lane->http2);
    size_t wanted = window_for_rate(lane, passed, initial + lane->window.extra);
    size_t least = MAX(initial, committed(lane));
    set_extra(lane, MIN(MAX(wanted, least) - initial, most_extra(lane)));
}

/* An owner reads again only once it has passed on the last piece, so that piece counts now. */
void lane_drop_taken(struct lane *lane)
{
    struct text *received = &lane->received;
    size_t left = received->length - lane->received_taken;
    if (left == 0) {
        text_free(received);
    } else if (lane->received_taken > 0) {
        memmove(received->data, received->data + lane->received_taken, left);
        text_truncate(received, left);
    }
    size_t passed = lane->received_taken;
    lane->received_taken = 0;
    if (passed > 0 && lane->http2->round_trip >= SHORTEST_ROUND_TRIP && !lane->is_closed)
        adapt_window(lane, passed);
    struct evbuffer_iovec next;
    while (received->length < BYTES_PER_REFILL && !received->failed && backlog_length(lane) > 0 &&
           evbuffer_peek(lane->backlog, -1, NULL, &next, 1) > 0) {
        size_t length = MIN(next.iov_len, BYTES_PER_REFILL);
        text_add(received, (struct slice){next.iov_base, length});
        received->failed |= evbuffer_drain(lane->backlog, length) != 0;
    }
}

bool lane_reopen_window(struct lane *lane)
{
    struct http2 *http2 = lane->http2;
    if (lane->is_closed || lane->has_received_all) {
        set_extra(lane, MIN(lane->window.extra, lane_unread(lane)));
        return true;
    }
    size_t initial =
        nghttp2_session_get_local_settings(http2->session, NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE);
    size_t window = initial + lane->window.extra;
    size_t used = committed(lane);
    if (window < used + initial / 2)
        return true;
    http2_wake(http2);
    return nghttp2_submit_window_update(http2->session, 0, lane->id, (int32_t)(window - used)) == 0;
}

/* After a success curl 7.88 goes on sending but no longer reads, so it would wait for ever for any
 * window that did not come with the response. */
bool lane_open_window_to_drain(struct lane *lane)
{
    nghttp2_session *session = lane->http2->session;
    int32_t window =
        lane->has_written_success ? NGHTTP2_MAX_WINDOW_SIZE / 2 : WINDOW_AFTER_AN_ERROR;
    int32_t credit = MAX(0, nghttp2_session_get_stream_local_window_size(session, lane->id));
    if (credit < window && nghttp2_submit_window_update(session, 0, lane->id, window - credit) != 0)
        return false;
    return !lane->has_written_success ||
           nghttp2_session_set_local_window_size(session, 0, 0, window) == 0;
}
