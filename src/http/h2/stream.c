/* Closes, resets, drains and frees HTTP/2 streams. A stream is freed once HTTP/2 has closed it and
 * its owner has released it. */
#include <stdlib.h>

#include "http/h2/conn.h"

/* How long a client may keep sending a request after the whole response has been sent. */
#define DRAIN_TIMEOUT SECOND

void h2_stream_wake(struct h2_stream *stream)
{
    if (!stream->is_released && !list_is_linked(&stream->due_link))
        list_append(&stream->h2->context->due_streams, &stream->due_link);
}

static void free_if_done(struct h2_stream *stream)
{
    if (!stream->is_released || (!stream->is_closed && stream->id != 0))
        return;
    if (stream->h2->header_stream == stream)
        stream->h2->header_stream = NULL;
    list_remove(&stream->link);
    text_free(&stream->blocks);
    text_free(&stream->unsent);
    text_free(&stream->unsent_trailers);
    free(stream);
}

void h2_stream_set_closed(struct h2_stream *stream, bool was_unprocessed)
{
    if (stream->is_closed)
        return;
    stream->is_closed = true;
    stream->h2->open_streams -= stream->id != 0;
    stream->h2->draining_streams -= stream->is_draining;
    stream->is_draining = false;
    bool has_response = stream->has_read_head || stream->blocks.length > 0;
    if (was_unprocessed && !has_response && !h2_faces_client(stream->h2))
        stream->fault = CHANNEL_REFUSED;
    h2_stream_wake(stream);
    free_if_done(stream);
}

enum channel_status h2_stream_reject(struct h2_stream *stream, enum channel_status fault,
                                     struct http_fault broken_rule)
{
    if (!h2_stream_has_fault(stream)) {
        stream->fault = fault;
        stream->broken_rule = broken_rule;
        h2_stream_wake(stream);
    }
    return stream->fault;
}

/* If there is no memory for the RST_STREAM frame, the whole connection is failed instead. */
void h2_stream_reset(struct h2_stream *stream, uint32_t error)
{
    struct h2_conn *h2 = stream->h2;
    if (stream->is_closed || stream->id == 0)
        return;
    if (nghttp2_submit_rst_stream(h2->session, 0, stream->id, error) != 0)
        conn_fail(&h2->conn);
    h2_wake(h2);
}

/* RFC 9113, 8.1 lets a server reset the stream at once, but some clients, such as curl 7.88, then
 * lose the response. */
void h2_stream_drain(struct h2_stream *stream)
{
    struct h2_conn *h2 = stream->h2;
    if (stream->is_closed)
        return;
    stream->is_draining = true;
    stream->progress_at = h2_now(h2);
    if (h2->draining_streams++ == 0)
        timer_start(&h2->drain_timer, DRAIN_TIMEOUT);
}

void h2_streams_end_draining(struct timer *drain_timer)
{
    struct h2_conn *h2 = CONTAINER_OF(drain_timer, struct h2_conn, drain_timer);
    nanos next = FOREVER;
    LIST_EACH (node, &h2->streams) {
        struct h2_stream *stream = CONTAINER_OF(node, struct h2_stream, link);
        if (!stream->is_draining)
            continue;
        nanos left = stream->progress_at + DRAIN_TIMEOUT - h2_now(h2);
        if (left > 0) {
            next = MIN(next, left);
            continue;
        }
        stream->is_draining = false;
        h2->draining_streams--;
        h2_stream_reset(stream, NGHTTP2_NO_ERROR);
    }
    timer_start(drain_timer, next);
}

void h2_stream_release(struct h2_stream *stream)
{
    struct h2_conn *h2 = stream->h2;
    bool faces_client = h2_faces_client(h2);
    h2_stream_drop_received(stream);
    if (stream->fault == CHANNEL_MALFORMED)
        h2_stream_reset(stream, NGHTTP2_PROTOCOL_ERROR);
    else if (!stream->has_written_all || (!faces_client && !stream->has_received_all))
        h2_stream_reset(stream, faces_client ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL);
    else if (!stream->has_received_all && !stream->is_closed &&
             !h2_stream_open_window_to_drain(stream))
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    else if (stream->has_sent_all && !stream->has_received_all)
        h2_stream_drain(stream);
    stream->is_released = true;
    stream->is_in_use = false;
    list_remove(&stream->due_link);
    h2->held_streams--;
    h2_wake(h2);
    free_if_done(stream);
}
