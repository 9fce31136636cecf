#include "http/h1/conn.h"

static const struct channel_kind h1_kind;

static size_t splice_body(struct channel *from, struct channel *to, bool leaves_last)
{
    struct h1_conn *source = (struct h1_conn *)from;
    struct h1_conn *sink = (struct h1_conn *)to;
    if (!source->is_bulk || to->kind != &h1_kind || source->read_state != H1_BODY ||
        source->input.length > 0 || source->body.framing == BODY_CHUNKED ||
        sink->write_state != H1_BODY || sink->written_framing != source->body.framing)
        return 0;
    bool is_sized = source->body.framing == BODY_SIZED;
    uint64_t max = is_sized ? source->body.remaining : UINT64_MAX;
    if (leaves_last && max > 0)
        max--;
    size_t moved = max >= CONN_SPLICE_THRESHOLD ? conn_splice(&source->conn, &sink->conn, max) : 0;
    source->body.remaining -= is_sized ? moved : 0;
    source->is_bulk = is_sized || moved == 0 || moved >= CONN_SPLICE_THRESHOLD;
    return moved;
}

static struct channel_state state_of(const struct channel *channel)
{
    const struct conn *conn = &((const struct h1_conn *)channel)->conn;
    return (struct channel_state){conn_is_congested(conn), conn->write_failed, conn->peer_ended};
}

static nanos time_stalled(const struct channel *channel)
{
    return conn_time_stalled(&((const struct h1_conn *)channel)->conn);
}

static void yield(struct channel *channel)
{
    conn_yield(&((struct h1_conn *)channel)->conn);
}

static const struct channel_kind h1_kind = {
    h1_read, h1_write, splice_body, state_of, time_stalled, yield,
};

void h1_init(struct h1_conn *h1, struct h1_context *context, bool faces_client)
{
    *h1 = (struct h1_conn){.channel.kind = &h1_kind,
                           .context = context,
                           .faces_client = faces_client,
                           .keeps_alive = true};
}

void h1_on_ready(struct conn *conn)
{
    struct channel *channel = &CONTAINER_OF(conn, struct h1_conn, conn)->channel;
    channel->on_ready(channel->owner);
}

void h1_close(struct h1_conn *h1, bool with_reset)
{
    read_buffer_free(&h1->input, &h1->context->shared_input);
    if (with_reset)
        conn_reset(&h1->conn);
    else
        conn_close(&h1->conn);
}

bool h1_next_exchange(struct h1_conn *h1)
{
    if (h1->read_state != H1_DONE || h1->write_state != H1_DONE || !h1->keeps_alive ||
        h1->conn.write_failed)
        return false;
    h1->read_state = h1->write_state = H1_HEAD;
    h1->is_head_request = false;
    return true;
}

void h1_context_free(struct h1_context *context)
{
    text_free(&context->output);
    text_free(&context->target);
}
