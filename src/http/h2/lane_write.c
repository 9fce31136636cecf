/* From pieces to frames. A body waits on its lane until the peer's window has room for it. */
#include <stdio.h>
#include <stdlib.h>

#include "http/grpc.h"
#include "http/h2/block.h"
#include "http/h2/http2.h"

#define FIELDS_ON_THE_STACK 80
#define FIELDS_OF_OUR_OWN 6
#define MOST_SPLIT_VALUES 16

/* So that a write is never much more than http2.c means it to be. */
#define MOST_GATHERED 65536

/* What a lane may send before the others have had their turn. */
#define BYTES_PER_ROUND 65536

struct fields {
    nghttp2_nv *items;
    size_t count;
    size_t size;
    nghttp2_nv room[FIELDS_ON_THE_STACK];
};

static bool make_room(struct fields *fields, size_t most)
{
    fields->count = fields->size = 0;
    fields->items = most <= FIELDS_ON_THE_STACK ? fields->room : malloc(most * sizeof(nghttp2_nv));
    return fields->items != NULL;
}

static void free_room(struct fields *fields)
{
    if (fields->items != fields->room)
        free(fields->items);
}

/* nghttp2 copies both, and puts the name in lower case. */
static void add(struct fields *fields, struct slice name, struct slice value, bool is_never_indexed)
{
    fields->items[fields->count++] =
        (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length,
                     is_never_indexed ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE};
    fields->size += name.length + value.length;
}

static struct slice in_digits(uint64_t number, char room[20])
{
    char *start = room + 20;
    do
        *--start = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    return slice_between(start, room + 20);
}

static void add_request_line(struct fields *fields, const struct lane *lane,
                             const struct http_head *head)
{
    const struct http_field *host = http_head_find_kind(head, FIELD_HOST);
    add(fields, slice_of(":method"), head->method,
        http_pseudo_is_never_indexed(head, PSEUDO_METHOD));
    add(fields, slice_of(":scheme"), slice_of(lane->http2->stream.tls ? "https" : "http"),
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
    } while (rest.length > 0 && (*splits)++ < MOST_SPLIT_VALUES);
}

/* The answer to HEAD, and a 304, may give the length of a body that they do not have. */
static bool says_length(const struct http_head *head)
{
    bool was_said = head->kinds & KIND(FIELD_CONTENT_LENGTH);
    if (head->framing == BODY_SIZED)
        return was_said || head->content_length > 0;
    return was_said && head->framing == BODY_NONE && head->status >= 200 && head->status != 204;
}

static int submit_trailers(struct lane *lane)
{
    struct slice rest = text_slice(&lane->unsent_trailers);
    struct fields fields;
    if (!make_room(&fields, HTTP_MOST_FIELDS))
        return NGHTTP2_ERR_NOMEM;
    for (struct http_field field;
         fields.count < HTTP_MOST_FIELDS && http_block_next(&rest, &field);)
        add(&fields, field.name, field.value, field.is_never_indexed);
    int error = nghttp2_submit_trailer(lane->http2->session, lane->id, fields.items, fields.count);
    free_room(&fields);
    return error;
}

/* Counts `length` against the lane's share of this round, unless that is used up. */
static bool takes_turn(struct lane *lane, size_t length)
{
    if (lane->round != lane->http2->round) {
        lane->round = lane->http2->round;
        lane->sent_in_round = 0;
    }
    if (lane->sent_in_round >= BYTES_PER_ROUND) {
        lane->has_yielded = lane->http2->has_yielded_lanes = true;
        return false;
    }
    lane->sent_in_round += length;
    return true;
}

/* While the connection's window is shut, lanes may still be waiting for their turn. */
bool lanes_begin_round(struct http2 *http2)
{
    if (nghttp2_session_get_remote_window_size(http2->session) <= 0)
        return true;
    http2->round++;
    http2->has_yielded_lanes = false;
    http2_wake(http2);
    LIST_EACH (node, &http2->lanes) {
        struct lane *lane = CONTAINER_OF(node, struct lane, link);
        if (lane->has_yielded &&
            nghttp2_is_fatal(nghttp2_session_resume_data(http2->session, lane->id)))
            return false;
        lane->has_yielded = false;
    }
    return true;
}

static ssize_t offer_data(nghttp2_session *session UNUSED, int32_t id UNUSED, uint8_t *room UNUSED,
                          size_t most, uint32_t *flags, nghttp2_data_source *source,
                          void *context UNUSED)
{
    struct lane *lane = source->ptr;
    size_t waiting = lane->unsent.length - lane->unsent_taken;
    if (waiting == 0 && !lane->has_written_all)
        return NGHTTP2_ERR_DEFERRED;
    if (lane->http2->room->needs_round_robin && !takes_turn(lane, MIN(waiting, most)))
        return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (waiting > most || !lane->has_written_all)
        return (ssize_t)MIN(waiting, most);
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (lane->unsent_trailers.length == 0)
        return (ssize_t)waiting;
    *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return submit_trailers(lane) == 0 ? (ssize_t)waiting : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

int lane_send_data(nghttp2_session *session UNUSED, nghttp2_frame *frame UNUSED,
                   const uint8_t *frame_head, size_t length, nghttp2_data_source *source,
                   void *http2)
{
    struct lane *lane = source->ptr;
    struct text *out = &((struct http2 *)http2)->room->output;
    text_add(out, (struct slice){(const char *)frame_head, FRAME_HEAD_SIZE});
    text_add(out, (struct slice){text_string(&lane->unsent) + lane->unsent_taken, length});
    bool was_congested = channel_state(&lane->channel).is_congested;
    lane->unsent_taken += length;
    if (lane->unsent_taken == lane->unsent.length) {
        text_free(&lane->unsent);
        lane->unsent_taken = 0;
    }
    if (was_congested && !channel_state(&lane->channel).is_congested)
        lane_wake(lane);
    return out->length >= MOST_GATHERED ? NGHTTP2_ERR_PAUSE : 0;
}

static int submit(struct lane *lane, const struct http_head *head, const struct fields *fields)
{
    nghttp2_session *session = lane->http2->session;
    nghttp2_data_provider provider = {{.ptr = lane}, offer_data};
    bool is_all = lane->has_written_all && lane->unsent.length + lane->unsent_trailers.length == 0;
    const nghttp2_data_provider *body = is_all ? NULL : &provider;
    lane->has_written_success = head->status / 100 == 2;
    if (head->status >= 200)
        return nghttp2_submit_response(session, lane->id, fields->items, fields->count, body);
    if (head->status > 0) {
        lane->unsent_interims++;
        return nghttp2_submit_headers(session, 0, lane->id, NULL, fields->items, fields->count,
                                      NULL);
    }
    int32_t id = nghttp2_submit_request(session, NULL, fields->items, fields->count, body, lane);
    if (id < 0)
        return id;
    lane->id = id;
    lane->http2->open_lanes++;
    lane->is_head_request = slice_is(head->method, "HEAD");
    return 0;
}

static bool write_head(struct lane *lane, const struct http_head *head, size_t *size)
{
    struct fields fields;
    char status[20];
    char length[20];
    if (!make_room(&fields, head->fields.count + FIELDS_OF_OUR_OWN + MOST_SPLIT_VALUES))
        return false;
    if (head->status == 0)
        add_request_line(&fields, lane, head);
    else
        add(&fields, slice_of(":status"), in_digits(head->status, status),
            http_pseudo_is_never_indexed(head, PSEUDO_STATUS));
    if (head->status == 0 && !lane->http2->carries_grpc)
        lane->http2->carries_grpc = grpc_is_spoken_in(head);
    unsigned splits = 0;
    bool is_length_never_indexed = false;
    ARRAY_EACH (field, head->fields) {
        if (field->kind == FIELD_CONTENT_LENGTH)
            is_length_never_indexed = field->is_never_indexed;
        else if (lane->http2->carries_grpc && grpc_names_binary(field->name))
            add_binary_metadata(&fields, field, &splits);
        else if (field->kind != FIELD_HOST || head->status != 0)
            add(&fields, field->name, field->value, field->is_never_indexed);
    }
    if (says_length(head))
        add(&fields, slice_of("content-length"), in_digits(head->content_length, length),
            is_length_never_indexed);
    int error = submit(lane, head, &fields);
    *size += fields.size;
    free_room(&fields);
    return error == 0;
}

static bool keep_body(struct lane *lane, struct slice data, const struct http_head *trailers)
{
    struct text *unsent = &lane->unsent;
    if (lane->unsent_taken > 0) {
        memmove(unsent->data, unsent->data + lane->unsent_taken,
                unsent->length - lane->unsent_taken);
        text_truncate(unsent, unsent->length - lane->unsent_taken);
        lane->unsent_taken = 0;
    }
    text_add(unsent, data);
    for (size_t i = 0; trailers && i < trailers->fields.count; i++) {
        const struct http_field *field = &trailers->fields.items[i];
        if (!lane->http2->carries_grpc || !grpc_names_binary(field->name) ||
            grpc_is_base64(field->value))
            http_block_add_field(&lane->unsent_trailers, field);
    }
    return !unsent->failed && !lane->unsent_trailers.failed;
}

/* A malformed request is reset, not answered (RFC 9113, 8.1.1). */
size_t lane_write(struct channel *channel, const struct piece *piece)
{
    struct lane *lane = (struct lane *)channel;
    if (lane->is_closed || lane->has_written_all || lane->fault == CHANNEL_MALFORMED)
        return 0;
    bool is_bodiless = lane->is_head_request && http2_faces_client(lane->http2);
    struct slice data = is_bodiless ? slice_of("") : piece->data;
    size_t size = data.length;
    if (lane->unsent.length == 0)
        lane->moved_at = http2_now(lane->http2);
    bool ok = keep_body(lane, data, piece->trailers);
    lane->has_written_all = ok && piece->is_last;
    if (ok && piece->head)
        ok = write_head(lane, piece->head, &size);
    else if (ok)
        ok = !nghttp2_is_fatal(nghttp2_session_resume_data(lane->http2->session, lane->id));
    if (!ok && lane->id == 0)
        lane_note_closed(lane, true);
    else if (!ok)
        lane_reset(lane, NGHTTP2_INTERNAL_ERROR);
    http2_wake(lane->http2);
    return size;
}
