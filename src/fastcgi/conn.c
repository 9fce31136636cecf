#include "fastcgi/conn.h"

#include <inttypes.h>
#include <stdio.h>

#define READ_SIZE 65536

static struct fastcgi_conn *conn_of(const struct channel *channel)
{
    return CONTAINER_OF(channel, struct fastcgi_conn, channel);
}

static void end_params(struct fastcgi_conn *fastcgi, const struct piece *piece)
{
    const struct http_head *head = piece->head;
    if (head->framing != BODY_NONE) {
        char length[24];
        snprintf(length, sizeof length, "%" PRIu64,
                 head->framing == BODY_SIZED ? head->content_length : piece->data.length);
        fastcgi_write_param(&fastcgi->writer, slice_of("CONTENT_LENGTH"), slice_of(length));
    }
    fastcgi_end_params(&fastcgi->writer);
    fastcgi->response.is_for_head_request = slice_is(head->method, "HEAD");
    fastcgi->owes_continue =
        (head->kinds & KIND(FIELD_EXPECT)) && !piece->is_last && piece->data.length == 0;
}

static size_t write_piece(struct channel *channel, const struct piece *piece)
{
    struct fastcgi_conn *fastcgi = conn_of(channel);
    struct text *out = &fastcgi->writer.out;
    if (piece->head)
        end_params(fastcgi, piece);
    fastcgi_write_stdin(&fastcgi->writer, piece->data, piece->is_last);
    fastcgi->is_request_written = piece->is_last;

    size_t size = out->length;
    if (out->failed)
        conn_fail(&fastcgi->conn);
    else
        conn_write(&fastcgi->conn, text_slice(out));
    if (fastcgi->keeps_conn)
        text_clear(out);
    else
        text_free(out);
    return size;
}

/* CGI has no interim responses, so the channel itself invites the body. */
static enum channel_status make_continue(struct fastcgi_conn *fastcgi, struct piece *piece)
{
    struct http_parsed *parsed = &fastcgi->context->head;
    parsed->head = (struct http_head){.status = 100,
                                      .reason = SLICE("Continue"),
                                      .minor_version = 1,
                                      .fields.items = parsed->fields};
    piece->head = &parsed->head;
    fastcgi->owes_continue = false;
    return CHANNEL_PIECE;
}

static enum channel_status parse(struct fastcgi_conn *fastcgi, size_t added, struct piece *piece)
{
    struct h1_context *context = fastcgi->context;
    struct slice input = read_buffer_bytes(&fastcgi->input);
    enum channel_status status =
        fastcgi_response_parse(&fastcgi->response, &input, added, &context->head, piece);
    fastcgi->input.length = input.length;
    read_buffer_consume(&fastcgi->input, &context->shared_input, input);
    piece->wire_size = added;
    return status;
}

/* Reads at most once, so that records which make no piece cannot keep the loop from other work. */
static enum channel_status read_piece(struct channel *channel, struct piece *piece)
{
    struct fastcgi_conn *fastcgi = conn_of(channel);
    struct shared_read_buffer *shared = &fastcgi->context->shared_input;
    const struct fastcgi_response *response = &fastcgi->response;
    *piece = (struct piece){.data = SLICE("")};
    if (fastcgi->owes_continue)
        return make_continue(fastcgi, piece);
    bool is_over = fastcgi_response_is_over(response);
    if (response->is_complete || (!is_over && !fastcgi->conn.readable && !fastcgi->input.is_lost))
        return CHANNEL_BLOCKED;

    read_buffer_acquire(&fastcgi->input, shared);
    if (is_over)
        return parse(fastcgi, 0, piece);
    ssize_t length = read_buffer_fill(&fastcgi->input, shared, &fastcgi->conn, READ_SIZE);
    if (length == CONN_BLOCKED)
        return CHANNEL_BLOCKED;
    if (length <= 0)
        return response->has_output ? CHANNEL_TRUNCATED : CHANNEL_CLOSED;
    if (!fastcgi->has_heard && fastcgi->on_first_bytes)
        fastcgi->on_first_bytes(fastcgi);
    fastcgi->has_heard = true;

    enum channel_status status = parse(fastcgi, length, piece);
    if (response->is_complete)
        conn_skip_reset_check(&fastcgi->conn);
    else if (status == CHANNEL_BLOCKED && fastcgi->conn.readable)
        conn_yield(&fastcgi->conn);
    return status;
}

static size_t splice_nothing(struct channel *from UNUSED, struct channel *to UNUSED,
                             bool leaves_last UNUSED)
{
    return 0;
}

static struct channel_state state_of(const struct channel *channel)
{
    const struct fastcgi_conn *fastcgi = conn_of(channel);
    const struct conn *conn = &fastcgi->conn;
    return (struct channel_state){conn_is_congested(conn), conn->write_failed,
                                  conn->peer_ended || fastcgi->response.has_ended};
}

static nanos time_stalled(const struct channel *channel)
{
    return conn_time_stalled(&conn_of(channel)->conn);
}

static void yield(struct channel *channel)
{
    conn_yield(&conn_of(channel)->conn);
}

static const struct channel_kind fastcgi_kind = {
    .read = read_piece,
    .write = write_piece,
    .splice = splice_nothing,
    .state = state_of,
    .time_stalled = time_stalled,
    .yield = yield,
};

void fastcgi_init(struct fastcgi_conn *fastcgi, struct h1_context *context)
{
    *fastcgi = (struct fastcgi_conn){.channel.kind = &fastcgi_kind, .context = context};
}

void fastcgi_on_ready(struct conn *conn)
{
    struct channel *channel = &CONTAINER_OF(conn, struct fastcgi_conn, conn)->channel;
    channel->on_ready(channel->owner);
}

void fastcgi_close(struct fastcgi_conn *fastcgi)
{
    /* The backend waits for us to close a kept connection. Nothing is lost by a reset then, and no
     * local port is left in TIME_WAIT. */
    if (fastcgi_is_reusable(fastcgi) && !fastcgi->conn.tls)
        conn_reset(&fastcgi->conn);
    else
        conn_close(&fastcgi->conn);
    read_buffer_free(&fastcgi->input, &fastcgi->context->shared_input);
    text_free(&fastcgi->writer.out);
}

void fastcgi_begin(struct fastcgi_conn *fastcgi, bool keeps_conn)
{
    fastcgi_write_begin(&fastcgi->writer, keeps_conn);
    fastcgi->response = (struct fastcgi_response){.id = fastcgi->writer.id,
                                                  .on_stderr = fastcgi->response.on_stderr};
    fastcgi->keeps_conn = keeps_conn;
    fastcgi->is_request_written = false;
}

bool fastcgi_is_reusable(const struct fastcgi_conn *fastcgi)
{
    const struct conn *conn = &fastcgi->conn;
    return fastcgi->keeps_conn && fastcgi->is_request_written &&
           fastcgi_response_ended_cleanly(&fastcgi->response) && !conn_is_congested(conn) &&
           !conn->write_failed && !conn->peer_ended;
}
