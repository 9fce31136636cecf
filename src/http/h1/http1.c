#include "http/h1/http1.h"

static const struct channel_kind http1_kind;

static size_t splice_body(struct channel *from, struct channel *to, bool leaves_last)
{
    struct http1 *source = (struct http1 *)from;
    struct http1 *sink = (struct http1 *)to;
    if (!source->is_bulk || to->kind != &http1_kind || source->reading != HTTP1_BODY ||
        source->intake.length > 0 || source->body.framing == BODY_CHUNKED ||
        sink->writing != HTTP1_BODY || sink->written_framing != source->body.framing)
        return 0;
    bool is_sized = source->body.framing == BODY_SIZED;
    uint64_t most = is_sized ? source->body.remaining : UINT64_MAX;
    if (leaves_last && most > 0)
        most--;
    size_t moved = most >= STREAM_BULK ? stream_splice(&source->stream, &sink->stream, most) : 0;
    source->body.remaining -= is_sized ? moved : 0;
    source->is_bulk = is_sized || moved == 0 || moved >= STREAM_BULK;
    return moved;
}

static struct channel_state state_of(const struct channel *channel)
{
    const struct stream *stream = &((const struct http1 *)channel)->stream;
    return (struct channel_state){stream_is_congested(stream), stream->is_deaf, stream->peer_ended};
}

static nanos time_stalled(const struct channel *channel)
{
    return stream_time_stalled(&((const struct http1 *)channel)->stream);
}

static void yield(struct channel *channel)
{
    stream_yield(&((struct http1 *)channel)->stream);
}

static const struct channel_kind http1_kind = {
    http1_read, http1_write, splice_body, state_of, time_stalled, yield,
};

void http1_init(struct http1 *http1, struct http1_room *room, bool faces_client)
{
    *http1 = (struct http1){.channel.kind = &http1_kind,
                            .room = room,
                            .faces_client = faces_client,
                            .keeps_alive = true};
}

void http1_on_ready(struct stream *stream)
{
    struct channel *channel = &CONTAINER_OF(stream, struct http1, stream)->channel;
    channel->on_ready(channel->owner);
}

void http1_close(struct http1 *http1, bool with_reset)
{
    intake_free(&http1->intake, &http1->room->input);
    if (with_reset)
        stream_reset(&http1->stream);
    else
        stream_close(&http1->stream);
}

bool http1_start_over(struct http1 *http1)
{
    if (http1->reading != HTTP1_DONE || http1->writing != HTTP1_DONE || !http1->keeps_alive ||
        http1->stream.is_deaf)
        return false;
    http1->reading = http1->writing = HTTP1_HEAD;
    http1->is_head_request = false;
    return true;
}

/* Some clients send a line end after a body. */
bool http1_has_begun(const struct http1 *http1)
{
    return slice_trim(intake_bytes(&http1->intake)).length > 0;
}

void http1_become_tunnel(struct http1 *http1)
{
    http1->reading = http1->writing = HTTP1_BODY;
    http1->written_framing = BODY_UNTIL_CLOSE;
    http1->body = (struct http_body){.framing = BODY_UNTIL_CLOSE};
    http1->keeps_alive = false;
}

void http1_room_free(struct http1_room *room)
{
    text_free(&room->output);
    text_free(&room->target);
}
