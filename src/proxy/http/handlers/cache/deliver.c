/* Answering from what the cache has, or is being given. */
#include <inttypes.h>

#include "http/conditions.h"
#include "http/list.h"
#include "proxy/http/handlers/cache/cache.h"
#include "proxy/http/steps/restore_etags.h"

#define LARGEST_PIECE (128 << 10)

static struct text *fresh_scratch(const struct exchange *exchange)
{
    text_clear(&exchange_worker(exchange)->scratch);
    return &exchange_worker(exchange)->scratch;
}

static void add_age(struct exchange *exchange, struct http_head *head, int64_t age)
{
    struct text *number = fresh_scratch(exchange);
    text_add_number(number, MIN(age, MAX_DELTA_SECONDS), 10, 0);
    exchange->arena.failed |= number->failed;
    http_head_add(head, (struct http_field){SLICE("Age"),
                                            ARENA_JOIN(&exchange->arena, text_slice(number)),
                                            .kind = FIELD_OTHER});
}

static void set_status(struct http_head *head, unsigned status)
{
    head->status = status;
    head->reason = slice_of(http_status_reason(status));
}

static void make_unmodified(struct http_head *head)
{
    static const char *const of_the_body[] = {"Content-Type", "Content-Encoding",
                                              "Content-Language"};
    for (size_t i = 0; i < LENGTH_OF(of_the_body); i++)
        http_head_remove(head, slice_of(of_the_body[i]));
    set_status(head, 304);
}

/* Returns whether the answer is no longer the whole. */
static bool narrow_to_range(struct exchange *exchange, struct http_head *head)
{
    struct caching *caching = exchange->caching;
    struct byte_range range;
    uint64_t length = caching->end;
    if ((length == UINT64_MAX && !caching->has_only_range) ||
        !slice_is(caching->asked.method, "GET"))
        return false;
    enum range_result verdict =
        http_range_of(&caching->asked, head, MIN(length, INT64_MAX), &range);
    if (verdict == RANGE_WHOLE)
        return false;
    struct text *value = fresh_scratch(exchange);
    if (verdict == RANGE_PART) {
        text_printf(value, "bytes %" PRIu64 "-%" PRIu64 "/", range.start, range.end - 1);
        if (length == UINT64_MAX)
            text_add_string(value, "*");
        else
            text_add_number(value, length, 10, 0);
        http_head_remove(head, slice_of("Content-Range"));
    } else {
        text_printf(value, "bytes */%" PRIu64, length);
        range = (struct byte_range){0, 0};
        head->fields.count = head->kinds = 0; /* a later cache must not keep it as the object */
    }
    exchange->arena.failed |= value->failed;
    http_head_append(head, "Content-Range", ARENA_JOIN(&exchange->arena, text_slice(value)),
                     &exchange->arena);
    set_status(head, verdict == RANGE_PART ? 206 : 416);
    head->framing = BODY_SIZED;
    head->content_length = range.end - range.start;
    caching->reader.position = caching->has_only_range ? 0 : range.start;
    caching->end = caching->reader.position + head->content_length;
    return true;
}

/* The first client to want it compressed leaves a copy for the rest. */
static void replay_compressed(struct exchange *exchange, struct http_head *head)
{
    struct caching *caching = exchange->caching;
    struct body *body = caching->reader.body;
    bool is_whole = caching->end != UINT64_MAX; /* holding the start of a chain would keep it all */
    struct body *compressed = body_retain(body->compressed);
    if (compressed) {
        reader_close(&caching->reader);
        caching->reader.body = compressed;
        caching->end = head->content_length = compressed->length;
        head->framing = BODY_SIZED;
        compress_label(exchange, head);
    } else if (compress_begin(exchange, head) && exchange->compressor) {
        cache_count(caching->cache, CACHE_COMPRESSED, 1);
        if (!atomic_exchange(&body->is_being_compressed, true))
            compress_keep_copy(exchange, is_whole ? body : NULL, caching->cache->max_object);
    }
}

void cache_deliver_leave_compressed(struct exchange *exchange, struct slice copy)
{
    struct caching *caching = exchange->caching;
    struct cache_reader *reader = &caching->reader;
    struct body *whole = reader->fill ? reader_status(reader).whole : reader->body;
    if (whole)
        cache_store_compressed(caching->cache, whole, copy);
}

/* Returns whether there may be more to send at once. */
static bool send_piece(struct exchange *exchange, struct http_head *head)
{
    struct caching *caching = exchange->caching;
    struct cache_reader *reader = &caching->reader;
    enum fill_state state;
    uint64_t most = exchange->compressor ? COMPRESSED_PER_TURN : LARGEST_PIECE;
    struct piece piece = {
        head, .data = reader_read(reader, MIN(most, caching->end - reader->position), &state)};
    piece.is_last = state == FILL_COMPLETE || reader->position == caching->end;
    piece.is_zero_copy = piece.data.length > 0 && body_allows_zero_copy(reader->body);
    if (head || piece.data.length > 0 || piece.is_last)
        transfer_to_client(exchange, &piece);
    if (piece.is_last) {
        bool is_from_origin = caching->result == CACHE_MISSED;
        exchange_end(exchange, is_from_origin ? COMPLETED_PROXIED : COMPLETED_CACHED);
    } else if (state == FILL_TRUNCATED) {
        exchange_end(exchange, ABORTED_BACKEND_RESET);
    }
    return piece.data.length > 0;
}

/* Whether the client asked with the strong tag, which a 304 must then name. */
static bool holds_plain_bytes(const struct exchange *exchange, const struct http_head *head)
{
    struct slice tag = http_head_value(head, "ETag");
    struct http_list tags = http_list_named(exchange->request.head, "If-None-Match");
    for (struct slice held; !slice_starts_with(tag, "W/") && http_list_next(&tags, &held);) {
        if (slice_equal(held, tag))
            return true;
    }
    return false;
}

static void choose_form(struct exchange *exchange, struct http_head *head)
{
    struct caching *caching = exchange->caching;
    bool wants_gzip = compress_is_wanted(exchange, head);
    if (http_is_unmodified(&caching->asked, head)) {
        preconditions_name_held_tag(exchange, head);
        if (wants_gzip && !holds_plain_bytes(exchange, head))
            compress_label(exchange, head);
        make_unmodified(head);
    } else if (!narrow_to_range(exchange, head) && wants_gzip) {
        replay_compressed(exchange, head);
    }
    if (!http_status_has_body(head->status))
        head->framing = BODY_NONE;
    if (head->framing == BODY_NONE || slice_is(caching->asked.method, "HEAD"))
        caching->end = 0;
}

void cache_deliver_begin(struct exchange *exchange, struct http_parsed *stored,
                         const struct freshness *freshness, uint64_t length)
{
    struct caching *caching = exchange->caching;
    struct http_head *head = &stored->head;
    nanos now = clock_boot();
    caching->step = CACHING_REPLAYS;
    caching->end = length;
    head->framing = length == UINT64_MAX ? BODY_CHUNKED : BODY_SIZED;
    head->content_length = length == UINT64_MAX ? 0 : length;
    if (caching->origin_status == 0 || freshness_age(freshness, now) > 0)
        add_age(exchange, head, freshness_age(freshness, now));
    choose_form(exchange, head);
    caching_add_status(exchange, head, freshness_left(freshness, now));
    edit_response(exchange, head);
    if (exchange->arena.failed)
        exchange_end(exchange, REJECTED_RESOURCES);
    else
        send_piece(exchange, head);
}

void cache_deliver_object(struct exchange *exchange, const struct object *object)
{
    struct http_parsed stored;
    struct freshness freshness = object_freshness(object, exchange->caching->query.now);
    object_read_head(object, &stored);
    exchange->caching->reader.body = body_retain(object->body);
    cache_deliver_begin(exchange, &stored, &freshness, object->body->length);
}

void cache_deliver_advance(struct exchange *exchange)
{
    const struct caching *caching = exchange->caching;
    uint64_t allowed = caching->reader.position +
                       (exchange->compressor ? COMPRESSED_PER_TURN : CONN_BYTES_PER_TURN);
    while (caching->step == CACHING_REPLAYS && exchange_is_active(exchange) &&
           channel_has_room(exchange->client) && send_piece(exchange, NULL)) {
        if (caching->reader.position >= allowed && exchange_is_active(exchange)) {
            channel_yield(exchange->client);
            return;
        }
    }
}
