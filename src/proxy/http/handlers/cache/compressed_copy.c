#include "proxy/http/handlers/cache/compressed_copy.h"

#include "cache/cache.h"

/* An unfinished copy that has not grown for this long gives way to another client's. */
#define STALL_TIME SECOND

/* A cache does not count a copy until it is complete. So all of a worker's unfinished copies
 * together may be no larger than one object. */
static _Thread_local size_t copied_bytes;
static _Thread_local struct list copies; /* the one that grew longest ago comes first */

struct compressed_copy {
    struct filter filter;
    struct cache *cache;
    struct cache_reader *reader;
    enum coding coding;
    struct body *claimed; /* the body in which this copy keeps `grew_at` up to date; or NULL */
    struct text data;
    struct list link;
    nanos grew_at;
    bool is_copying;
};

static void stop_copying(struct compressed_copy *copy)
{
    if (!copy->is_copying)
        return;
    copied_bytes -= copy->data.length;
    text_free(&copy->data);
    list_remove(&copy->link);
    copy->is_copying = false;
    if (copy->claimed)
        atomic_compare_exchange_strong(&body_copy(copy->claimed, copy->coding)->grew_at,
                                       &copy->grew_at, 0);
    body_release(copy->claimed);
}

static void note_growth(struct compressed_copy *copy, nanos now)
{
    copy->grew_at = now;
    if (copy->claimed)
        body_copy(copy->claimed, copy->coding)->grew_at = now;
    list_remove(&copy->link);
    list_append(&copies, &copy->link);
}

/* Stops stalled copies until `size` more bytes fit. Returns whether they do. */
static bool make_room(const struct compressed_copy *copy, size_t size)
{
    LIST_EACH (node, &copies) {
        struct compressed_copy *other = CONTAINER_OF(node, struct compressed_copy, link);
        if (copied_bytes + size <= copy->cache->max_object ||
            copy->grew_at - other->grew_at < STALL_TIME)
            break;
        stop_copying(other);
    }
    return copied_bytes + size <= copy->cache->max_object;
}

static bool on_piece(struct filter *filter, struct exchange *exchange, struct piece *piece)
{
    struct compressed_copy *copy = (struct compressed_copy *)filter;
    if (!copy->is_copying)
        return true;
    note_growth(copy, worker_now(exchange_worker(exchange)));
    size_t before = copy->data.length;
    bool fits = make_room(copy, piece->data.length);
    if (fits)
        text_add(&copy->data, piece->data);
    copied_bytes += copy->data.length - before;
    if (!fits || copy->data.failed || end_reason_is_error(exchange_end_reason(exchange))) {
        stop_copying(copy);
        return true;
    }

    /* The copy is stored before the client gets the last piece, since the client's next request
     * may go to another worker. */
    if (piece->is_last) {
        struct cache_reader *reader = copy->reader;
        struct body *whole = reader->fill ? reader_status(reader).whole : reader->body;
        if (whole && !body_copy(whole, copy->coding)->body)
            cache_store_compressed(copy->cache, whole, copy->coding, text_slice(&copy->data));
    }
    return true;
}

static void finish(struct filter *filter, struct exchange *exchange UNUSED)
{
    stop_copying((struct compressed_copy *)filter);
}

static const struct filter_kind copy_filter = {
    .name = "compressed_copy",
    .on_piece = on_piece,
    .finish = finish,
    .needs_response_body = true,
};

void compressed_copy_begin(struct exchange *exchange, struct cache *cache,
                           struct cache_reader *reader, enum coding coding, bool is_whole)
{
    struct compressed_copy *copy = exchange_add_filter(exchange, &copy_filter, sizeof *copy);
    nanos now = worker_now(exchange_worker(exchange));
    nanos claimed_at = body_copy(reader->body, coding)->grew_at;
    if (!copy || (claimed_at != 0 && now - claimed_at < STALL_TIME) ||
        !atomic_compare_exchange_strong(&body_copy(reader->body, coding)->grew_at, &claimed_at,
                                        now))
        return;
    if (!copies.next)
        list_init(&copies);
    list_init(&copy->link);
    copy->cache = cache;
    copy->reader = reader;
    copy->coding = coding;
    copy->is_copying = true;
    /* Holding the first chunk of a fill would keep every later chunk in memory. */
    copy->claimed = is_whole ? body_retain(reader->body) : NULL;
    note_growth(copy, now);
}
