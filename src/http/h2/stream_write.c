/* Turns pieces into HTTP/2 frames. A body is buffered in its stream until the peer's window allows
 * it to be sent. */
#include <stdio.h>
#include <stdlib.h>

#include "http/grpc.h"
#include "http/h2/block.h"
#include "http/h2/conn.h"

#define INLINE_FIELDS 80
#define MAX_ADDED_FIELDS 6
#define MAX_SPLIT_VALUES 16

/* nghttp2 is paused at this much output, which keeps a write close to BYTES_PER_WRITE in conn.c. */
#define MAX_OUTPUT_BATCH 65536

/* How much one stream may send before the others have had their turn. */
#define BYTES_PER_ROUND 65536

struct fields {
    nghttp2_nv *items;
    size_t count;
    size_t size;
    nghttp2_nv storage[INLINE_FIELDS];
};

static bool fields_init(struct fields *fields, size_t max)
{
    fields->count = fields->size = 0;
    fields->items = max <= INLINE_FIELDS ? fields->storage : malloc(max * sizeof(nghttp2_nv));
    return fields->items != NULL;
}

static void fields_free(struct fields *fields)
{
    if (fields->items != fields->storage)
        free(fields->items);
}

/* nghttp2 copies the name and the value, and puts the name in lower case. */
static void add(struct fields *fields, struct slice name, struct slice value, bool is_never_indexed)
{
    fields->items[fields->count++] =
        (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length,
                     is_never_indexed ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE};
    fields->size += name.length + value.length;
}

static struct slice format_decimal(uint64_t number, char buffer[20])
{
    char *start = buffer + 20;
    do
        *--start = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    return slice_between(start, buffer + 20);
}

static void add_request_line(struct fields *fields, const struct h2_stream *stream,
                             const struct http_head *head)
{
    const struct http_field *host = http_head_find_kind(head, FIELD_HOST);
    add(fields, slice_of(":method"), head->method,
        http_pseudo_is_never_indexed(head, PSEUDO_METHOD));
    add(fields, slice_of(":scheme"), slice_of(stream->h2->conn.tls ? "https" : "http"),
        http_pseudo_is_never_indexed(head, PSEUDO_SCHEME));
    add(fields, slice_of(":authority"),
        host && host->value.length > 0 ? host->value : slice_of("localhost"),
        (host && host->is_never_indexed) || http_pseudo_is_never_indexed(head, PSEUDO_AUTHORITY));
    add(fields, slice_of(":path"), head->target, http_pseudo_is_never_indexed(head, PSEUDO_PATH));
    if (head->accepts_trailers)
        add(fields, slice_of("te"), slice_of("trailers"), false);
}

/* A server built on gRPC's C core fails every call on the connection for one binary value that it
 * cannot decode. So such a value is dropped, and values that are joined by commas go separately. */
static void add_binary_metadata(struct fields *fields, const struct http_field *field,
                                unsigned *splits)
{
    struct slice rest = field->value;
    do {
        struct slice value = slice_trim(slice_split(&rest, ','));
        if (grpc_is_base64(value))
            add(fields, field->name, value, field->is_never_indexed);
    } while (rest.length > 0 && (*splits)++ < MAX_SPLIT_VALUES);
}

/* The answer to HEAD, and a 304, may give the length of a body that they do not have. */
static bool sends_length(const struct http_head *head)
{
    bool was_said = head->kinds & KIND(FIELD_CONTENT_LENGTH);
    if (head->framing == BODY_SIZED)
        return was_said || head->content_length > 0;
    return was_said && head->framing == BODY_NONE && head->status >= 200 && head->status != 204;
}

static int submit_trailers(struct h2_stream *stream)
{
    struct slice rest = text_slice(&stream->unsent_trailers);
    struct fields fields;
    if (!fields_init(&fields, HTTP_MAX_FIELDS))
        return NGHTTP2_ERR_NOMEM;
    for (struct http_field field; fields.count < HTTP_MAX_FIELDS && http_block_next(&rest, &field);)
        add(&fields, field.name, field.value, field.is_never_indexed);
    int error = nghttp2_submit_trailer(stream->h2->session, stream->id, fields.items, fields.count);
    fields_free(&fields);
    return error;
}

/* Counts `length` against the stream's quota for this round. Returns false if the quota is used
 * up. */
static bool try_send_in_round(struct h2_stream *stream, size_t length)
{
    if (stream->round != stream->h2->round) {
        stream->round = stream->h2->round;
        stream->sent_in_round = 0;
    }
    if (stream->sent_in_round >= BYTES_PER_ROUND) {
        stream->has_yielded = stream->h2->has_yielded_streams = true;
        return false;
    }
    stream->sent_in_round += length;
    return true;
}

/* No round starts while the connection's window is closed, as some streams may not have had a
 * turn. */
bool h2_streams_begin_round(struct h2_conn *h2)
{
    if (nghttp2_session_get_remote_window_size(h2->session) <= 0)
        return true;
    h2->round++;
    h2->has_yielded_streams = false;
    h2_wake(h2);
    LIST_EACH (node, &h2->streams) {
        struct h2_stream *stream = CONTAINER_OF(node, struct h2_stream, link);
        if (stream->has_yielded &&
            nghttp2_is_fatal(nghttp2_session_resume_data(h2->session, stream->id)))
            return false;
        stream->has_yielded = false;
    }
    return true;
}

static ssize_t provide_data(nghttp2_session *session UNUSED, int32_t id UNUSED,
                            uint8_t *buffer UNUSED, size_t max, uint32_t *flags,
                            nghttp2_data_source *source, void *context UNUSED)
{
    struct h2_stream *stream = source->ptr;
    size_t waiting = stream->unsent.length - stream->unsent_offset;
    if (waiting == 0 && !stream->has_written_all)
        return NGHTTP2_ERR_DEFERRED;
    if (stream->h2->context->needs_round_robin && !try_send_in_round(stream, MIN(waiting, max)))
        return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (waiting > max || !stream->has_written_all)
        return (ssize_t)MIN(waiting, max);
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (stream->unsent_trailers.length == 0)
        return (ssize_t)waiting;
    *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return submit_trailers(stream) == 0 ? (ssize_t)waiting : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

int h2_stream_send_data(nghttp2_session *session UNUSED, nghttp2_frame *frame UNUSED,
                        const uint8_t *frame_head, size_t length, nghttp2_data_source *source,
                        void *h2)
{
    struct h2_stream *stream = source->ptr;
    struct text *out = &((struct h2_conn *)h2)->context->output;
    text_add(out, (struct slice){(const char *)frame_head, FRAME_HEAD_SIZE});
    text_add(out, (struct slice){text_string(&stream->unsent) + stream->unsent_offset, length});
    bool was_congested = channel_state(&stream->channel).is_congested;
    stream->unsent_offset += length;
    if (stream->unsent_offset == stream->unsent.length) {
        text_free(&stream->unsent);
        stream->unsent_offset = 0;
    }
    if (was_congested && !channel_state(&stream->channel).is_congested)
        h2_stream_wake(stream);
    return out->length >= MAX_OUTPUT_BATCH ? NGHTTP2_ERR_PAUSE : 0;
}

static int submit(struct h2_stream *stream, const struct http_head *head,
                  const struct fields *fields)
{
    nghttp2_session *session = stream->h2->session;
    nghttp2_data_provider provider = {{.ptr = stream}, provide_data};
    bool is_all =
        stream->has_written_all && stream->unsent.length + stream->unsent_trailers.length == 0;
    const nghttp2_data_provider *body = is_all ? NULL : &provider;
    stream->has_written_success = head->status / 100 == 2;
    if (head->status >= 200)
        return nghttp2_submit_response(session, stream->id, fields->items, fields->count, body);
    if (head->status > 0) {
        stream->unsent_interims++;
        return nghttp2_submit_headers(session, 0, stream->id, NULL, fields->items, fields->count,
                                      NULL);
    }
    int32_t id = nghttp2_submit_request(session, NULL, fields->items, fields->count, body, stream);
    if (id < 0)
        return id;
    stream->id = id;
    stream->h2->open_streams++;
    stream->is_head_request = slice_is(head->method, "HEAD");
    return 0;
}

static bool write_head(struct h2_stream *stream, const struct http_head *head, size_t *size)
{
    struct fields fields;
    char status[20];
    char length[20];
    if (!fields_init(&fields, head->fields.count + MAX_ADDED_FIELDS + MAX_SPLIT_VALUES))
        return false;
    if (head->status == 0)
        add_request_line(&fields, stream, head);
    else
        add(&fields, slice_of(":status"), format_decimal(head->status, status),
            http_pseudo_is_never_indexed(head, PSEUDO_STATUS));
    if (head->status == 0 && !stream->h2->carries_grpc)
        stream->h2->carries_grpc = grpc_has_content_type(head);
    unsigned splits = 0;
    bool is_length_never_indexed = false;
    ARRAY_EACH (field, head->fields) {
        if (field->kind == FIELD_CONTENT_LENGTH)
            is_length_never_indexed = field->is_never_indexed;
        else if (stream->h2->carries_grpc && grpc_is_binary_field(field->name))
            add_binary_metadata(&fields, field, &splits);
        else if (field->kind != FIELD_HOST || head->status != 0)
            add(&fields, field->name, field->value, field->is_never_indexed);
    }
    if (sends_length(head))
        add(&fields, slice_of("content-length"), format_decimal(head->content_length, length),
            is_length_never_indexed);
    int error = submit(stream, head, &fields);
    *size += fields.size;
    fields_free(&fields);
    return error == 0;
}

static bool buffer_body(struct h2_stream *stream, struct slice data,
                        const struct http_head *trailers)
{
    struct text *unsent = &stream->unsent;
    if (stream->unsent_offset > 0) {
        memmove(unsent->data, unsent->data + stream->unsent_offset,
                unsent->length - stream->unsent_offset);
        text_truncate(unsent, unsent->length - stream->unsent_offset);
        stream->unsent_offset = 0;
    }
    text_add(unsent, data);
    for (size_t i = 0; trailers && i < trailers->fields.count; i++) {
        const struct http_field *field = &trailers->fields.items[i];
        if (!stream->h2->carries_grpc || !grpc_is_binary_field(field->name) ||
            grpc_is_base64(field->value))
            http_block_add_field(&stream->unsent_trailers, field);
    }
    return !unsent->failed && !stream->unsent_trailers.failed;
}

/* A malformed request is reset, not answered (RFC 9113, 8.1.1). */
size_t h2_stream_write(struct channel *channel, const struct piece *piece)
{
    struct h2_stream *stream = (struct h2_stream *)channel;
    if (stream->is_closed || stream->has_written_all || stream->fault == CHANNEL_MALFORMED)
        return 0;
    bool is_bodiless = stream->is_head_request && h2_faces_client(stream->h2);
    struct slice data = is_bodiless ? slice_of("") : piece->data;
    size_t size = data.length;
    if (stream->unsent.length == 0)
        stream->progress_at = h2_now(stream->h2);
    bool ok = buffer_body(stream, data, piece->trailers);
    stream->has_written_all = ok && piece->is_last;
    if (ok && piece->head)
        ok = write_head(stream, piece->head, &size);
    else if (ok)
        ok = !nghttp2_is_fatal(nghttp2_session_resume_data(stream->h2->session, stream->id));
    if (!ok && stream->id == 0)
        h2_stream_set_closed(stream, true);
    else if (!ok)
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    h2_wake(stream->h2);
    return size;
}
