/* From pieces to bytes: one system call for each. */
#include "http/h1/http1.h"
#include "http/h1/write.h"

/* Below this, a copy costs less than a vectored send. */
#define LARGEST_COPIED 4096

static enum http_framing framing_for(const struct http1 *http1, const struct http_head *head)
{
    if (http1->faces_client && (http1->is_head_request || !http_status_has_body(head->status)))
        return BODY_NONE;
    if (head->framing == BODY_NONE || head->framing == BODY_SIZED)
        return head->framing;
    return http1->is_old_version ? BODY_UNTIL_CLOSE : BODY_CHUNKED;
}

static void write_interim(struct http1 *http1, const struct http_head *head, struct text *out)
{
    if (!http1->is_old_version)
        http_write_head(head, BODY_NONE, NULL, out);
    if (head->status == 101)
        http1_become_tunnel(http1);
}

static void write_head(struct http1 *http1, const struct piece *piece, struct text *out)
{
    const struct http_head *head = piece->head;
    enum http_framing framing = framing_for(http1, head);
    if (!http1->faces_client)
        http1->is_head_request = slice_is(head->method, "HEAD");
    else if (framing == BODY_UNTIL_CLOSE ||
             (http1->reading != HTTP1_DONE && !piece->awaits_request))
        http1->keeps_alive = false; /* the rest of the request may never be read, or sent */
    http1->written_framing = framing;
    http1->writing = HTTP1_BODY;

    const char *connection = http1->is_old_version ? "keep-alive" : NULL;
    bool says_close = !http1->keeps_alive && (http1->faces_client || head->upgrade.length == 0);
    http_write_head(head, framing, says_close ? "close" : connection, out);
}

/* `data` goes between the first `before` bytes of `out` and the rest. */
static void transmit(struct stream *stream, const struct text *out, size_t before,
                     struct slice data, bool is_lendable)
{
    struct slice framing = text_slice(out);
    if (out->failed) {
        stream_break(stream);
    } else if (is_lendable && before == framing.length) {
        stream_lend(stream, framing, data);
    } else if (data.length == 0 || framing.length == 0) {
        stream_write(stream, data.length == 0 ? framing : data);
    } else {
        struct slice parts[] = {{framing.data, before}, data, slice_from(framing, before)};
        stream_write_parts(stream, parts);
    }
}

size_t http1_write(struct channel *channel, const struct piece *piece)
{
    struct http1 *http1 = (struct http1 *)channel;
    struct text *out = &http1->room->output;
    text_clear(out);
    if (piece->head && http1->faces_client && piece->head->status < 200)
        write_interim(http1, piece->head, out);
    else if (piece->head)
        write_head(http1, piece, out);

    struct slice data = http1->written_framing == BODY_NONE ? slice_of("") : piece->data;
    bool is_chunk = http1->written_framing == BODY_CHUNKED && data.length > 0;
    if (is_chunk) {
        text_add_number(out, data.length, 16, 0);
        text_add_string(out, "\r\n");
    }
    if (data.length <= LARGEST_COPIED) {
        text_add(out, data);
        data.length = 0;
    }
    size_t before = out->length;
    if (is_chunk)
        text_add_string(out, "\r\n");
    if (piece->is_last && http1->written_framing == BODY_CHUNKED)
        http_write_last_chunk(piece->trailers, out);

    bool ends_stream = piece->is_last && http1->written_framing == BODY_UNTIL_CLOSE;
    if (piece->is_last) {
        http1->writing = HTTP1_DONE;
        http1->stream.is_corked =
            http1->faces_client && !http1->keeps_alive && http1->reading == HTTP1_DONE;
    }
    transmit(&http1->stream, out, before, data, piece->is_lendable);
    if (ends_stream)
        stream_end(&http1->stream);
    return out->length + data.length;
}
