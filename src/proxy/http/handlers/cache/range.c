/* A request for a range of a response whose length is not known yet. A 206 should state that
 * length, so the client waits for it.
 *
 * If the response is too large to store or too slow, the origin is asked for the range itself. If
 * the origin ignores that, the range is copied out as the body goes by. */
#include "proxy/http/handlers/cache/cache.h"

/* A cacheable response can be an endless stream. */
#define LONGEST_WAIT_FOR_LENGTH (3 * SECOND)

/* What the range would be in a body of any length. It ends at INT64_MAX unless its end is given. */
static bool read_range(const struct caching *caching, const struct http_head *response,
                       struct byte_range *range)
{
    return slice_is(caching->asked.method, "GET") &&
           http_range_of(&caching->asked, response, INT64_MAX, range) != RANGE_WHOLE &&
           !http_is_unmodified(&caching->asked, response);
}

bool range_applies(const struct caching *caching, const struct http_head *response)
{
    struct byte_range range;
    return read_range(caching, response, &range);
}

static void on_timer(struct timer *timer)
{
    struct range_wait *wait = CONTAINER_OF(timer, struct range_wait, timer);
    wait->exchange->caching->is_length_overdue = true;
    exchange_advance(wait->exchange);
}

bool range_begin_wait(struct exchange *exchange, const struct http_head *response)
{
    struct caching *caching = exchange->caching;
    struct byte_range range;
    if (!read_range(caching, response, &range))
        return false;
    struct range_wait *wait = arena_take(&exchange->arena, sizeof *wait);
    if (!wait)
        return false;
    *wait = (struct range_wait){
        .exchange = exchange,
        .range = range,
        .is_offered = slice_is_any_case(http_head_value(response, "Accept-Ranges"), "bytes")};
    caching->range_wait = wait;
    caching->step = CACHING_MEASURES;
    timer_init(&wait->timer, worker_loop(exchange_worker(exchange)), on_timer);
    timer_start(&wait->timer, LONGEST_WAIT_FOR_LENGTH);
    wakeup_send(&caching->reader.wakeup); /* the fill may have news already */
    return true;
}

void range_end_wait(struct caching *caching)
{
    if (!caching->range_wait)
        return;
    timer_stop(&caching->range_wait->timer);
    body_release(caching->range_wait->copy);
    caching->range_wait = NULL;
}

/* The object is held, since the reader may leave its fill. */
static void answer(struct exchange *exchange, const struct fill_status *progress)
{
    struct caching *caching = exchange->caching;
    struct object *object = object_retain(progress->object);
    struct body *copy = body_retain(caching->range_wait->copy);
    struct http_parsed stored;
    object_read_head(object, &stored);
    range_end_wait(caching);
    caching->is_stored &= progress->will_be_stored || progress->whole;
    if (copy) {
        reader_close(&caching->reader);
        caching->reader.body = copy;
        caching->has_only_range = true;
    }
    cache_deliver_begin(exchange, &stored, &object->freshness, progress->length);
    object_release(object);
}

/* Takes the bytes outside the range too, since the fetch waits for its slowest reader. */
static void copy_what_has_come(struct caching *caching)
{
    struct cache_reader *reader = &caching->reader;
    struct byte_range range = caching->range_wait->range;
    struct body *copy = caching->range_wait->copy;
    for (;;) {
        enum fill_state state;
        uint64_t at = reader->position;
        uint64_t next_edge = at < range.start ? range.start
                             : at < range.end ? range.end
                                              : UINT64_MAX;
        struct slice bytes = reader_read(reader, next_edge - at, &state);
        if (bytes.length == 0)
            return;
        if (next_edge == range.end) {
            memcpy(copy->bytes + copy->length, bytes.data, bytes.length);
            copy->length += bytes.length;
        }
    }
}

/* Returns whether the range is now being copied; if not, the wait is over. */
static bool stop_waiting_for_whole(struct exchange *exchange, const struct fill_status *progress)
{
    struct caching *caching = exchange->caching;
    struct range_wait *wait = caching->range_wait;
    uint64_t size = wait->range.end - wait->range.start;
    bool can_copy = wait->range.end < INT64_MAX && size <= caching->cache->max_object;
    if (!caching->has_sent_range && (!progress->will_be_stored || wait->is_offered || !can_copy)) {
        range_end_wait(caching);
        caching_ask_for_range(exchange);
        return false;
    }
    wait->copy = can_copy ? cache_create_body(caching->cache, size) : NULL;
    if (wait->copy)
        return true;
    answer(exchange, progress);
    return false;
}

void range_follow(struct exchange *exchange)
{
    struct caching *caching = exchange->caching;
    struct range_wait *wait = caching->range_wait;
    struct fill_status progress = reader_status(&caching->reader);
    if (progress.state == FILL_TRUNCATED) {
        range_end_wait(caching);
        reader_close(&caching->reader);
        caching->step = CACHING_FORWARDS;
        caching->is_stored = false;
        exchange_end(exchange, ABORTED_BACKEND_RESET);
        return;
    }
    bool is_whole = progress.state == FILL_COMPLETE;
    bool waits_no_more = !is_whole && (!progress.will_be_stored || caching->is_length_overdue);
    if (!wait->copy && waits_no_more && !stop_waiting_for_whole(exchange, &progress))
        return;
    if (wait->copy)
        copy_what_has_come(caching);
    bool has_range = wait->copy && wait->copy->length == wait->copy->capacity;
    if (is_whole || (has_range && caching->is_length_overdue))
        answer(exchange, &progress);
}
