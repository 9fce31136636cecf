#include "upstream/health/http2_codec.h"

#include <nghttp2/nghttp2.h>

#include "http/h1/parse.h"
#include "http/h2/frame_meter.h"

#define PSEUDO_FIELDS 4
#define MAX_FIELDS_SIZE 65536

/* A check never reopens its windows, so they start wider than any answer that it reads. */
#define WINDOW (1 << 20)

static nghttp2_nv pair_of(struct slice name, struct slice value)
{
    return (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length, 0};
}

static int on_field(nghttp2_session *session UNUSED, const nghttp2_frame *frame UNUSED,
                    const uint8_t *name, size_t name_length, const uint8_t *value,
                    size_t value_length, uint8_t flags UNUSED, void *context)
{
    struct h2_check_response *response = context;
    uint64_t status;
    if (name[0] == ':' &&
        slice_to_number((struct slice){(const char *)value, value_length}, &status))
        response->status = status >= 200 ? status : 0;
    else if (response->status != 0)
        text_printf(&response->fields, "%.*s: %.*s\r\n", (int)name_length, name, (int)value_length,
                    value);
    return response->fields.length > MAX_FIELDS_SIZE ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

/* Spaces around a value are dropped, as in a forwarded response. Without this callback, versions of
 * nghttp2 differ in whether an invalid field fails the stream or is ignored. */
static int on_invalid_field(nghttp2_session *session, const nghttp2_frame *frame,
                            const uint8_t *name, size_t name_length, const uint8_t *value,
                            size_t value_length, uint8_t flags, void *context)
{
    struct slice trimmed = slice_trim((struct slice){(const char *)value, value_length});
    const uint8_t *bytes = (const uint8_t *)trimmed.data;
    if (!nghttp2_check_header_name(name, name_length) ||
        !nghttp2_check_header_value(bytes, trimmed.length))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return on_field(session, frame, name, name_length, bytes, trimmed.length, flags, context);
}

static int on_data(nghttp2_session *session UNUSED, uint8_t flags UNUSED, int32_t id UNUSED,
                   const uint8_t *bytes, size_t length, void *response)
{
    text_add(&((struct h2_check_response *)response)->body,
             (struct slice){(const char *)bytes, length});
    return 0;
}

static int on_frame(nghttp2_session *session UNUSED, const nghttp2_frame *frame, void *context)
{
    struct h2_check_response *response = context;
    if (frame->hd.type == NGHTTP2_HEADERS && response->status != 0 && !response->has_head) {
        response->has_head = true;
        response->head_length = response->fields.length;
    }
    response->is_complete |=
        (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
        (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
    return 0;
}

static int on_close(nghttp2_session *session UNUSED, int32_t id UNUSED, uint32_t error UNUSED,
                    void *context)
{
    struct h2_check_response *response = context;
    response->is_broken |= !response->is_complete;
    return 0;
}

static nghttp2_session *open_session(struct h2_check_response *response)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}, {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW}};
    nghttp2_session_callbacks *callbacks;
    nghttp2_session *session;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        return NULL;
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    int error = nghttp2_session_client_new(&session, callbacks, response);
    nghttp2_session_callbacks_del(callbacks);
    if (error != 0)
        return NULL;
    if (nghttp2_submit_settings(session, 0, settings, LENGTH_OF(settings)) == 0 &&
        nghttp2_session_set_local_window_size(session, 0, 0, WINDOW) == 0)
        return session;
    nghttp2_session_del(session);
    return NULL;
}

static ssize_t read_request_body(nghttp2_session *session UNUSED, int32_t id UNUSED,
                                 uint8_t *buffer, size_t max, uint32_t *flags,
                                 nghttp2_data_source *source, void *context UNUSED)
{
    struct slice *rest = source->ptr;
    size_t length = MIN(max, rest->length);
    memcpy(buffer, rest->data, length);
    *rest = slice_from(*rest, length);
    *flags |= rest->length == 0 ? NGHTTP2_DATA_FLAG_EOF : 0;
    return (ssize_t)length;
}

static void drain(nghttp2_session *session, struct text *out)
{
    const uint8_t *bytes;
    ssize_t length;
    while ((length = nghttp2_session_mem_send(session, &bytes)) > 0)
        text_add(out, (struct slice){(const char *)bytes, length});
    out->failed |= length < 0;
}

static void send_request(nghttp2_session *session, const struct http_head *head, bool has_tls,
                         struct slice body, struct text *out)
{
    nghttp2_nv pairs[PSEUDO_FIELDS + HTTP_MAX_FIELDS + 1] = {
        pair_of(slice_of(":method"), head->method),
        pair_of(slice_of(":scheme"), slice_of(has_tls ? "https" : "http")),
        pair_of(slice_of(":authority"), http_head_value(head, "Host")),
        pair_of(slice_of(":path"), head->target),
    };
    size_t count = PSEUDO_FIELDS;
    ARRAY_EACH (field, head->fields) {
        if (field->kind != FIELD_HOST && field->kind != FIELD_CONNECTION)
            pairs[count++] = pair_of(field->name, field->value);
    }
    nghttp2_data_provider provider = {{.ptr = &body}, read_request_body};
    out->failed |= !session || nghttp2_submit_request(session, NULL, pairs, count,
                                                      body.length > 0 ? &provider : NULL, NULL) < 0;
    if (!out->failed)
        drain(session, out);
}

void h2_check_write_request(const struct http_head *head, bool has_tls, struct slice body,
                            struct text *out)
{
    nghttp2_session *session = open_session(&(struct h2_check_response){0});
    send_request(session, head, has_tls, body, out);
    nghttp2_session_del(session);
}

/* nghttp2 passes on the start of a DATA frame that it would refuse if it came whole. */
static struct slice without_partial_data(struct slice bytes)
{
    for (size_t at = 0; at + FRAME_HEAD_SIZE <= bytes.length;) {
        const uint8_t *head = (const uint8_t *)bytes.data + at;
        size_t payload_at = at + FRAME_HEAD_SIZE;
        at = payload_at + (head[0] << 16 | head[1] << 8 | head[2]);
        if (at > bytes.length && head[3] == NGHTTP2_DATA)
            bytes.length = payload_at;
    }
    return bytes;
}

/* A check keeps only bytes, so a new session is brought to where the first one stood. */
struct h2_check_response h2_check_read_response(struct slice bytes)
{
    static const struct http_head placeholder = {.method = SLICE("GET"), .target = SLICE("/")};
    struct h2_check_response response = {0};
    struct text unsent = {0};
    nghttp2_session *session = open_session(&response);
    send_request(session, &placeholder, false, slice_of(""), &unsent);
    bytes = without_partial_data(bytes);
    bool is_read = !unsent.failed && nghttp2_session_mem_recv(session, (const uint8_t *)bytes.data,
                                                              bytes.length) >= 0;
    if (is_read)
        drain(session, &unsent); /* which is when nghttp2 acts on a fault that it has found */
    response.is_broken |=
        !is_read || (!response.is_complete && !nghttp2_session_want_read(session));
    nghttp2_session_del(session);
    text_free(&unsent);
    return response;
}

void h2_check_response_free(struct h2_check_response *response)
{
    text_free(&response->fields);
    text_free(&response->body);
}
