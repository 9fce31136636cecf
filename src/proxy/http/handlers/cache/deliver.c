#include "proxy/http/handlers/cache/deliver.h"

#include <inttypes.h>

#include "http/conditions.h"
#include "http/list.h"
#include "proxy/http/filters/compress.h"
#include "proxy/http/handlers/cache/compressed_copy.h"

#define MAX_PIECE_SIZE (128 << 10)

/* Below this size, reading a file and sending it with the head costs less than sendfile. */
#define MIN_SENDFILE_SIZE (16 << 10)

void cache_delivery_return_spare(struct cache_delivery *delivery)
{
    if (delivery->owes_spare)
        session_return_spare(exchange_session(delivery->exchange));
    delivery->owes_spare = false;
}

void cache_delivery_return_lease(struct cache_delivery *delivery)
{
    if (delivery->lease)
        tier_return_lease(&delivery->route->cache->disk, delivery->lease);
    delivery->lease = NULL;
}

bool cache_delivery_reserve_fd(struct cache_delivery *delivery, const struct body *body)
{
    if (!body->file)
        return true;
    struct session *session = exchange_session(delivery->exchange);
    upstream_note_descriptor(&session->worker->upstream, body->file->fd);
    if (delivery->file_fd != FILE_FD_NONE)
        return true;
    if (session_take_spare(session))
        delivery->file_fd = FILE_FD_SPARE;
    else if (conn_cap_reserve_fd(session->worker->upstream.descriptors))
        delivery->file_fd = FILE_FD_EXTRA;
    return delivery->file_fd != FILE_FD_NONE;
}

void cache_delivery_release_fd(struct cache_delivery *delivery)
{
    if (delivery->file_fd == FILE_FD_SPARE)
        session_return_spare(exchange_session(delivery->exchange));
    else if (delivery->file_fd == FILE_FD_EXTRA)
        conn_cap_release_fd(exchange_worker(delivery->exchange)->upstream.descriptors);
    delivery->file_fd = FILE_FD_NONE;
}

static struct text *empty_scratch(const struct cache_delivery *delivery)
{
    struct text *scratch = &exchange_worker(delivery->exchange)->scratch;
    text_clear(scratch);
    return scratch;
}

static struct slice move_to_arena(const struct cache_delivery *delivery, const struct text *text)
{
    struct arena *arena = exchange_arena(delivery->exchange);
    arena->failed |= text->failed;
    return ARENA_JOIN(arena, text_slice(text));
}

static void add_parameter(struct text *text, const char *name, int64_t number)
{
    text_add_string(text, name);
    text_add_string(text, number < 0 ? "-" : "");
    text_add_number(text, number < 0 ? -number : number, 10, 0);
}

void cache_add_status(const struct cache_delivery *delivery, struct http_head *head, int64_t ttl)
{
    const struct cache_status *status = &delivery->status;
    struct text *value = empty_scratch(delivery);
    text_add_string(value, delivery->route->cache->record.name);
    text_add_string(value, status->why_forwarded ? "; fwd=" : "; hit");
    text_add_string(value, status->why_forwarded ? status->why_forwarded : "");
    if (status->origin_status != 0)
        add_parameter(value, "; fwd-status=", status->origin_status);
    text_add_string(value, status->result == CACHE_COLLAPSED ? "; collapsed" : "");
    text_add_string(value, status->is_stored ? "; stored" : "");
    if (delivery->has_begun)
        add_parameter(value, "; ttl=", ttl);
    if (!value->failed)
        http_head_append(head, "Cache-Status", move_to_arena(delivery, value),
                         exchange_arena(delivery->exchange));
}

/* A stored head always has room for one more field. */
static void add_age(const struct cache_delivery *delivery, struct http_head *head, int64_t age)
{
    struct text *number = empty_scratch(delivery);
    text_add_number(number, MIN(age, MAX_DELTA_SECONDS), 10, 0);
    http_head_add(head, (struct http_field){SLICE("Age"), move_to_arena(delivery, number),
                                            .kind = FIELD_OTHER});
}

/* Whether the client asked with the strong tag, and so holds the uncompressed body. */
static bool holds_plain_body(const struct http_head *request, const struct http_head *head)
{
    struct slice tag = http_head_value(head, "ETag");
    struct http_list tags = http_list_named(request, "If-None-Match");
    for (struct slice held; !slice_starts_with(tag, "W/") && http_list_next(&tags, &held);) {
        if (slice_equal(held, tag))
            return true;
    }
    return false;
}

static void make_not_modified(struct exchange *exchange, struct http_head *head, enum coding coding)
{
    static const char *const about_the_body[] = {"Content-Type", "Content-Encoding",
                                                 "Content-Language"};
    compress_match_etag(exchange, head);
    if (coding != CODING_IDENTITY && !holds_plain_body(exchange_request(exchange)->head, head))
        compress_label(exchange, head, coding);
    for (size_t i = 0; i < LENGTH_OF(about_the_body); i++)
        http_head_remove(head, slice_of(about_the_body[i]));
    http_head_set_status(head, 304);
}

/* Makes the response a 206 or a 416 and returns true, if the request's Range applies. */
static bool narrow_to_range(struct cache_delivery *delivery, struct http_head *head)
{
    uint64_t length = delivery->end;
    if ((length == UINT64_MAX && !delivery->has_only_range) ||
        !slice_is(delivery->asked.method, "GET"))
        return false;
    struct byte_range range;
    enum range_result result =
        http_range_of(&delivery->asked, head, MIN(length, INT64_MAX), &range);
    if (result == RANGE_WHOLE)
        return false;

    struct text *value = empty_scratch(delivery);
    if (result == RANGE_PART) {
        text_printf(value, "bytes %" PRIu64 "-%" PRIu64 "/", range.start, range.end - 1);
        if (length == UINT64_MAX)
            text_add_string(value, "*");
        else
            text_add_number(value, length, 10, 0);
        http_head_remove(head, slice_of("Content-Range"));
    } else {
        text_printf(value, "bytes */%" PRIu64, length);
        range = (struct byte_range){0, 0};
        /* With the object's own fields, a later cache might store the 416 as the object. */
        head->fields.count = head->kinds = 0;
    }
    http_head_append(head, "Content-Range", move_to_arena(delivery, value),
                     exchange_arena(delivery->exchange));
    http_head_set_status(head, result == RANGE_PART ? 206 : 416);
    head->framing = BODY_SIZED;
    head->content_length = range.end - range.start;
    delivery->reader.position = delivery->has_only_range ? 0 : range.start - delivery->start;
    delivery->end = cache_delivery_position(delivery) + head->content_length;
    return true;
}

/* The first client that wants an object in memory in some coding leaves a copy for the others.
 * Returns false if there is neither a copy nor an encoder to spare. */
static bool use_coding(struct cache_delivery *delivery, struct http_head *head, enum coding coding)
{
    bool has_copies = !delivery->is_sliced && !delivery->reader.body->file;
    struct body *compressed =
        has_copies ? body_retain(body_copy(delivery->reader.body, coding)->body) : NULL;
    if (compressed) {
        reader_close(&delivery->reader);
        delivery->reader.body = compressed;
        delivery->end = head->content_length = compressed->length;
        head->framing = BODY_SIZED;
        compress_label(delivery->exchange, head, coding);
        return true;
    }
    if (!compress_begin(delivery->exchange, head, coding))
        return false;
    if (!slice_is(delivery->asked.method, "HEAD")) {
        struct cache *cache = delivery->route->cache;
        cache_count(cache, CACHE_COMPRESSED, 1);
        if (has_copies)
            compressed_copy_begin(delivery->exchange, cache, &delivery->reader, coding,
                                  delivery->end != UINT64_MAX);
    }
    return true;
}

static void choose_representation(struct cache_delivery *delivery, struct http_head *head)
{
    struct codings offered = delivery->route->codings;
    enum coding coding = compress_negotiate(delivery->exchange, head, &offered);
    if (http_is_unmodified(&delivery->asked, head)) {
        make_not_modified(delivery->exchange, head, coding);
    } else if (!narrow_to_range(delivery, head)) {
        while (coding != CODING_IDENTITY && !use_coding(delivery, head, coding))
            coding = compress_fall_back(delivery->exchange, &offered, coding);
    }
    exchange_keep_coding(delivery->exchange);

    if (!http_status_has_body(head->status))
        head->framing = BODY_NONE;
    if (head->framing == BODY_NONE || slice_is(delivery->asked.method, "HEAD"))
        delivery->end = 0;
}

/* Gives the piece its data, and returns the reader's state. `part` is for data in a file. */
static enum fill_state read_piece(struct cache_delivery *delivery, struct piece *piece,
                                  struct file_part *part)
{
    struct exchange *exchange = delivery->exchange;
    struct cache_reader *reader = &delivery->reader;
    uint64_t max = MIN(MIN(MAX_PIECE_SIZE, exchange_bytes_per_turn(exchange)),
                       delivery->end - cache_delivery_position(delivery));
    if (!reader->body) /* nothing is wanted of a sliced object */
        return FILL_COMPLETE;

    if (reader->body->file && max >= MIN_SENDFILE_SIZE &&
        exchange_can_deliver_file(exchange, piece->head) &&
        (piece->data.length = reader_find_in_file(reader, max, part)) > 0) {
        piece->file = part;
        return reader->position == reader->body->length ? FILL_COMPLETE : FILL_STREAMING;
    }
    enum fill_state state;
    piece->data = reader_read(reader, max, &state);
    piece->is_zero_copy = reader->lent == LENT_FROM_MEMORY && body_allows_zero_copy(reader->body);
    return state;
}

/* Returns whether there may be more to deliver at once. */
static bool deliver_piece(struct cache_delivery *delivery, struct http_head *head)
{
    struct exchange *exchange = delivery->exchange;
    struct cache_reader *reader = &delivery->reader;
    struct piece piece = {head, .data = SLICE("")};
    struct file_part part;
    enum fill_state state = read_piece(delivery, &piece, &part);
    bool has_data = piece.data.length > 0;
    delivery->needs_slice = delivery->is_sliced && state != FILL_STREAMING;
    piece.is_last = cache_delivery_position(delivery) == delivery->end ||
                    (state == FILL_COMPLETE && !delivery->is_sliced);

    if (piece.is_last) {
        /* A purge that follows the last send must find the slices free to delete. */
        cache_delivery_return_lease(delivery);
        exchange_end(exchange, delivery->status.result == CACHE_MISSED ? COMPLETED_PROXIED
                                                                       : COMPLETED_CACHED);
    }
    if (head || has_data || piece.is_last)
        exchange_deliver(exchange, &piece);
    reader_return_bytes(reader);
    if (state == FILL_TRUNCATED && !delivery->is_sliced)
        exchange_end(exchange, reader->has_failed ? REJECTED_RESOURCES : ABORTED_BACKEND_RESET);
    return has_data && !delivery->needs_slice;
}

void cache_deliver_begin(struct cache_delivery *delivery, struct http_head *head,
                         const struct freshness *freshness, uint64_t length)
{
    nanos now = clock_boot();
    delivery->has_begun = true;
    delivery->end = length;
    head->framing = length == UINT64_MAX ? BODY_CHUNKED : BODY_SIZED;
    head->content_length = length == UINT64_MAX ? 0 : length;

    if (delivery->status.origin_status == 0 || freshness_age(freshness, now) > 0)
        add_age(delivery, head, freshness_age(freshness, now));
    choose_representation(delivery, head);
    cache_add_status(delivery, head, freshness_left(freshness, now));
    deliver_piece(delivery, head);
}

void cache_deliver_object(struct cache_delivery *delivery, const struct object *object, nanos now)
{
    struct freshness freshness = object_freshness(object, now);
    struct http_parsed stored;
    object_read_head(object, &stored);
    delivery->reader.body = body_retain(object->body);
    cache_deliver_begin(delivery, &stored.head, &freshness, object->body->length);
}

void cache_deliver_more(struct cache_delivery *delivery)
{
    struct exchange *exchange = delivery->exchange;
    reader_leave_chunks(&delivery->reader);
    delivery->reader.has_checked_file = false; /* that was in an earlier turn */
    uint64_t turn_end = delivery->reader.position + exchange_bytes_per_turn(exchange);
    while (exchange_can_deliver(exchange) && deliver_piece(delivery, NULL)) {
        if (delivery->reader.position >= turn_end && exchange_is_active(exchange)) {
            exchange_yield(exchange);
            return;
        }
    }
}
