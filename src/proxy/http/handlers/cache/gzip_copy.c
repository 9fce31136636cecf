#include "proxy/http/handlers/cache/gzip_copy.h"

#include "cache/cache.h"

/* A cache does not count a copy until it is complete. So all of a worker's unfinished copies
 * together may be no larger than one object. */
static _Thread_local size_t copied_bytes;

struct gzip_copy {
    struct filter filter;
    struct cache *cache;
    struct cache_reader *reader;
    struct body *claimed; /* its is_being_compressed is ours to clear; or NULL */
    struct text data;
    bool is_copying;
};

static void stop_copying(struct gzip_copy *copy)
{
    copied_bytes -= copy->data.length;
    text_free(&copy->data);
    copy->is_copying = false;
}

static bool on_piece(struct filter *filter, struct exchange *exchange, struct piece *piece)
{
    struct gzip_copy *copy = (struct gzip_copy *)filter;
    if (!copy->is_copying)
        return true;
    size_t before = copy->data.length;
    bool fits = copied_bytes + piece->data.length <= copy->cache->max_object;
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
        if (whole)
            cache_store_compressed(copy->cache, whole, text_slice(&copy->data));
    }
    return true;
}

static void finish(struct filter *filter, struct exchange *exchange UNUSED)
{
    struct gzip_copy *copy = (struct gzip_copy *)filter;
    stop_copying(copy);
    if (copy->claimed)
        copy->claimed->is_being_compressed = false;
    body_release(copy->claimed);
}

static const struct filter_kind copy_filter = {
    .name = "gzip_copy",
    .on_piece = on_piece,
    .finish = finish,
    .needs_response_body = true,
};

void gzip_copy_begin(struct exchange *exchange, struct cache *cache, struct cache_reader *reader,
                     bool is_whole)
{
    struct gzip_copy *copy = exchange_add_filter(exchange, &copy_filter, sizeof *copy);
    if (!copy || atomic_exchange(&reader->body->is_being_compressed, true))
        return;
    copy->cache = cache;
    copy->reader = reader;
    copy->is_copying = true;
    /* Holding the first chunk of a fill would keep every later chunk in memory. */
    copy->claimed = is_whole ? body_retain(reader->body) : NULL;
}
