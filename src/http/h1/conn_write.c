/* Writes pieces to an HTTP/1 connection, with one system call for each piece. */
#include "http/h1/conn.h"
#include "http/h1/write.h"

/* Up to this size, copying the data costs less than a vectored send. */
#define MAX_COPY_SIZE 4096

static enum http_framing framing_for(const struct h1_conn *h1, const struct http_head *head)
{
    if (h1->faces_client && (h1->is_head_request || !http_status_has_body(head->status)))
        return BODY_NONE;
    if (head->framing == BODY_NONE || head->framing == BODY_SIZED)
        return head->framing;
    return h1->is_http10 ? BODY_UNTIL_CLOSE : BODY_CHUNKED;
}

static void write_interim(struct h1_conn *h1, const struct http_head *head, struct text *out)
{
    if (!h1->is_http10)
        http_write_head(head, BODY_NONE, NULL, out);
    if (head->status == 101)
        h1_become_tunnel(h1);
}

static void write_head(struct h1_conn *h1, const struct piece *piece, struct text *out)
{
    const struct http_head *head = piece->head;
    enum http_framing framing = framing_for(h1, head);
    if (!h1->faces_client)
        h1->is_head_request = slice_is(head->method, "HEAD");
    else if (framing == BODY_UNTIL_CLOSE || (h1->read_state != H1_DONE && !piece->awaits_request))
        h1->keeps_alive = false; /* the rest of the request may never be read, or sent */
    h1->written_framing = framing;
    h1->write_state = H1_BODY;

    const char *connection = h1->is_http10 ? "keep-alive" : NULL;
    bool says_close = !h1->keeps_alive && (h1->faces_client || head->upgrade.length == 0);
    http_write_head(head, framing, says_close ? "close" : connection, out);
}

/* `data` goes between the first `before` bytes of `out` and the rest. */
static void transmit(struct conn *conn, const struct text *out, size_t before, struct slice data,
                     const struct piece *piece)
{
    struct slice framing = text_slice(out);
    if (out->failed) {
        conn_fail(conn);
    } else if (piece->file && data.length > 0) {
        conn_write_file(conn, (struct slice){framing.data, before}, *piece->file, data.length);
        conn_write(conn, slice_from(framing, before));
    } else if (piece->is_zero_copy && before == framing.length) {
        conn_write_zero_copy(conn, framing, data);
    } else if (data.length == 0 || framing.length == 0) {
        conn_write(conn, data.length == 0 ? framing : data);
    } else {
        struct slice parts[] = {{framing.data, before}, data, slice_from(framing, before)};
        conn_write_parts(conn, parts);
    }
}

size_t h1_write(struct channel *channel, const struct piece *piece)
{
    struct h1_conn *h1 = (struct h1_conn *)channel;
    struct text *out = &h1->context->output;
    text_clear(out);
    if (piece->head && h1->faces_client && piece->head->status < 200)
        write_interim(h1, piece->head, out);
    else if (piece->head)
        write_head(h1, piece, out);

    struct slice data = h1->written_framing == BODY_NONE ? slice_of("") : piece->data;
    bool is_chunk = h1->written_framing == BODY_CHUNKED && data.length > 0;
    if (is_chunk) {
        text_add_number(out, data.length, 16, 0);
        text_add_string(out, "\r\n");
    }
    if (data.length <= MAX_COPY_SIZE && !piece->file) {
        text_add(out, data);
        data.length = 0;
    }
    size_t before = out->length;
    if (is_chunk)
        text_add_string(out, "\r\n");
    if (piece->is_last && h1->written_framing == BODY_CHUNKED)
        http_write_last_chunk(piece->trailers, out);

    bool ends_stream = piece->is_last && h1->written_framing == BODY_UNTIL_CLOSE;
    if (piece->is_last) {
        h1->write_state = H1_DONE;
        h1->conn.is_corked = h1->faces_client && !h1->keeps_alive && h1->read_state == H1_DONE;
    }
    transmit(&h1->conn, out, before, data, piece);
    if (piece->is_last && h1->faces_client && h1->read_state == H1_DONE)
        conn_skip_reset_check(&h1->conn); /* the write has failed if there was a reset */
    if (ends_stream)
        conn_shutdown(&h1->conn);
    return out->length + data.length;
}
