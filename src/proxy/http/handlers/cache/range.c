#include "proxy/http/handlers/cache/range.h"

/* A cacheable response may be an endless stream, so the wait for its length is bounded. */
#define LENGTH_TIMEOUT (3 * SECOND)

/* Reads the range as if the body could be of any length. An open range ends at INT64_MAX. */
static bool read_range(const struct http_head *request, const struct http_head *response,
                       struct byte_range *range)
{
    return slice_is(request->method, "GET") &&
           http_range_of(request, response, INT64_MAX, range) != RANGE_WHOLE &&
           !http_is_unmodified(request, response);
}

bool range_applies(const struct http_head *request, const struct http_head *response)
{
    struct byte_range range;
    return read_range(request, response, &range);
}

static void on_timeout(struct timer *timer)
{
    struct range_wait *wait = CONTAINER_OF(timer, struct range_wait, timer);
    wait->is_overdue = true;
    exchange_wake(wait->delivery->exchange);
}

bool range_wait_begin(struct range_wait *wait, struct cache_delivery *delivery,
                      const struct http_head *response)
{
    if (!read_range(&delivery->asked, response, &wait->range))
        return false;
    wait->delivery = delivery;
    wait->origin_offers_ranges =
        slice_is_any_case(http_head_value(response, "Accept-Ranges"), "bytes");
    timer_init(&wait->timer, worker_loop(exchange_worker(delivery->exchange)), on_timeout);
    timer_start(&wait->timer, LENGTH_TIMEOUT);
    return true;
}

void range_wait_end(struct range_wait *wait)
{
    if (!wait->delivery)
        return;
    timer_stop(&wait->timer);
    body_release(wait->copy);
    wait->copy = NULL;
    wait->delivery = NULL;
}

static enum range_progress begin_delivery(struct range_wait *wait, const struct fill_status *fill)
{
    struct cache_delivery *delivery = wait->delivery;
    struct object *object = object_retain(fill->object); /* the reader may leave the fill */
    struct http_parsed stored;
    object_read_head(object, &stored);
    delivery->status.is_stored &= fill->will_be_stored || fill->whole;
    if (wait->copy) {
        reader_close(&delivery->reader);
        body_detach(wait->copy);
        delivery->reader.body = body_retain(wait->copy);
        delivery->has_only_range = true;
    }
    range_wait_end(wait);
    cache_deliver_begin(delivery, &stored.head, &object->freshness, fill->length);
    object_release(object);
    return RANGE_IS_DELIVERING;
}

/* Returns the reader's state. Bytes outside the range are read too, because the fetch goes at the
 * pace of its readers. */
static enum fill_state copy_what_has_come(struct range_wait *wait)
{
    struct cache_reader *reader = &wait->delivery->reader;
    struct byte_range range = wait->range;
    for (;;) {
        enum fill_state state;
        uint64_t at = reader->position;
        uint64_t next_edge = at < range.start ? range.start
                             : at < range.end ? range.end
                                              : UINT64_MAX;
        struct slice bytes = reader_read(reader, next_edge - at, &state);
        if (bytes.length == 0)
            return state;
        if (next_edge == range.end) {
            memcpy(wait->copy->bytes + wait->copy->length, bytes.data, bytes.length);
            wait->copy->length += bytes.length;
        }
    }
}

enum range_progress range_wait_advance(struct range_wait *wait, bool origin_had_range)
{
    struct cache *cache = wait->delivery->route->cache;
    struct fill_status fill = reader_status(&wait->delivery->reader);
    bool is_complete = fill.state == FILL_COMPLETE;
    if (fill.state == FILL_TRUNCATED) {
        range_wait_end(wait);
        return RANGE_HAS_FAILED;
    }

    if (!wait->copy && !is_complete && (!fill.will_be_stored || wait->is_overdue)) {
        uint64_t size = wait->range.end - wait->range.start;
        bool can_copy = wait->range.end < INT64_MAX && size <= cache->max_object;
        if (!origin_had_range &&
            (!fill.will_be_stored || wait->origin_offers_ranges || !can_copy)) {
            range_wait_end(wait);
            return RANGE_NEEDS_ORIGIN;
        }
        wait->copy = can_copy ? cache_create_body(cache, size) : NULL;
        if (!wait->copy) /* the client gets the whole body, with a 200 */
            return begin_delivery(wait, &fill);
    }

    /* A complete fill may still have bytes to be read back from the spill file. */
    enum fill_state state = wait->copy ? copy_what_has_come(wait) : fill.state;
    if (state == FILL_TRUNCATED) {
        range_wait_end(wait);
        return RANGE_HAS_FAILED;
    }
    is_complete &= state == FILL_COMPLETE;
    bool has_range = wait->copy && wait->copy->length == wait->copy->capacity;
    return is_complete || (has_range && wait->is_overdue) ? begin_delivery(wait, &fill)
                                                          : RANGE_IS_WAITING;
}
