/* Creates HTTP/2 streams, and gives each the interface of a channel. */
#include <stdlib.h>
#include <sys/param.h>

#include "http/h2/conn.h"

/* A stream is congested while this much waits for the peer's window or the socket. */
#define MAX_UNSENT 32768
#define MAX_UNSENT_INTERIMS 2

static size_t splice_nothing(struct channel *from UNUSED, struct channel *to UNUSED,
                             bool leaves_last UNUSED)
{
    return 0;
}

/* The end of a request is no sign that the client has left, so `peer_ended` is never set. */
static struct channel_state state_of(const struct channel *channel)
{
    const struct h2_stream *stream = (const struct h2_stream *)channel;
    bool is_full = stream->unsent.length - stream->unsent_offset >= MAX_UNSENT ||
                   stream->unsent_interims >= MAX_UNSENT_INTERIMS;
    return (struct channel_state){
        .is_congested = is_full && !stream->is_closed,
        .is_broken = stream->is_closed && !(stream->has_sent_all && stream->has_received_all),
    };
}

static nanos time_stalled(const struct channel *channel)
{
    const struct h2_stream *stream = (const struct h2_stream *)channel;
    const struct conn *conn = &stream->h2->conn;
    nanos stalled = h2_now(stream->h2) - stream->progress_at;
    return conn_is_congested(conn) && stream->unsent.length > 0
               ? MIN(stalled, conn_time_stalled(conn))
               : stalled;
}

static void yield(struct channel *channel)
{
    h2_stream_wake((struct h2_stream *)channel);
}

static const struct channel_kind h2_stream_kind = {
    h2_stream_read, h2_stream_write, splice_nothing, state_of, time_stalled, yield,
};

struct h2_stream *h2_stream_open(struct h2_conn *h2)
{
    struct h2_stream *stream = malloc(sizeof *stream);
    if (!stream)
        return NULL;
    *stream =
        (struct h2_stream){.channel.kind = &h2_stream_kind, .h2 = h2, .progress_at = h2_now(h2)};
    list_init(&stream->due_link);
    list_append(&h2->streams, &stream->link);
    h2->held_streams++;
    return stream;
}
