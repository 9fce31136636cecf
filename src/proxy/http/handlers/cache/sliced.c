#include "proxy/http/handlers/cache/sliced.h"

/* A slice that fails is asked for again, since that may reach another backend or resume a response
 * that the origin cut off while the client was slow. Others' fetches count too. */
#define MAX_FAILURES 4

static struct cache *cache_for(const struct sliced_delivery *sliced)
{
    return sliced->delivery->route->cache;
}

static struct byte_range bytes_to_send(const struct http_head *request,
                                       const struct http_head *response, uint64_t length)
{
    struct byte_range range;
    if (slice_is(request->method, "HEAD") || http_is_unmodified(request, response))
        return (struct byte_range){0, 0};
    enum range_result result = http_range_of(request, response, length, &range);
    return result == RANGE_PART ? range
                                : (struct byte_range){0, result == RANGE_WHOLE ? length : 0};
}

struct sliced_delivery *sliced_delivery_begin(struct cache_delivery *delivery,
                                              const struct query *query,
                                              const struct cache_request *request,
                                              struct object *object, const struct http_head *head,
                                              const struct freshness *freshness)
{
    struct arena *arena = exchange_arena(delivery->exchange);
    struct sliced_delivery *sliced = arena_take(arena, sizeof *sliced);
    struct http_head *copy = http_head_copy(head, arena);
    if (!sliced || !copy || !http_head_reserve(copy, 1, arena)) /* the 1 is for Age */
        return NULL;
    struct slicing slicing = slicing_of(object);
    *sliced = (struct sliced_delivery){
        .delivery = delivery,
        .request = request,
        .object = object_retain(object),
        .slicing = slicing,
        .head = copy,
        .freshness = *freshness,
        .wanted = bytes_to_send(&delivery->asked, head, slicing.length),
        .is_passing = query->directives.no_store,
        .may_fetch = !query->directives.only_if_cached,
    };
    struct slice ranges = http_head_value(&delivery->asked, "Range");
    bool has_several_ranges =
        sliced->wanted.end > 0 && ranges.length > 0 && memchr(ranges.data, ',', ranges.length);
    bool is_partial_hit = !delivery->status.why_forwarded &&
                          !slicing_is_stored(cache_for(sliced), &slicing, sliced->wanted);
    sliced->is_declined = has_several_ranges || (is_partial_hit && !sliced->may_fetch);
    tier_take_lease(&cache_for(sliced)->disk, &sliced->lease, slicing.version);
    delivery->lease = &sliced->lease;
    reader_close(&delivery->reader);
    delivery->is_sliced = true;
    if (is_partial_hit) {
        delivery->status.why_forwarded = "partial";
        delivery->status.result = CACHE_MISSED;
    }
    return sliced;
}

void sliced_delivery_end(struct sliced_delivery *sliced)
{
    struct cache_delivery *delivery = sliced->delivery;
    reader_close(&delivery->reader);
    fetch_disown(&sliced->fetch);
    cache_delivery_return_spare(delivery);
    cache_delivery_return_lease(delivery);
    object_release(sliced->object);
    delivery->is_sliced = false;
    delivery->start = 0;
}

static struct byte_range next_slice(const struct sliced_delivery *sliced)
{
    return slicing_slice_at(&sliced->slicing, sliced->wanted.start);
}

/* Points the reader at the next byte to send, in a body or fill that begins at `start`. */
static void place_reader(struct sliced_delivery *sliced, uint64_t start)
{
    sliced->delivery->start = start;
    sliced->delivery->reader.position = sliced->wanted.start - start;
}

static void own(struct sliced_delivery *sliced, struct fetch *fetch)
{
    fetch_disown(&sliced->fetch);
    sliced->fetch = fetch;
    sliced->has_own_fill = true;
    fetch->owner = &sliced->fetch;
}

/* Joins the fill of the next slice, and returns a writer for it. */
static struct slice_writer join_own_fill(struct sliced_delivery *sliced, struct fill *fill)
{
    fill_add_reader(fill, &sliced->delivery->reader);
    place_reader(sliced, next_slice(sliced).start);
    return (struct slice_writer){cache_for(sliced), sliced->slicing, .fill = fill,
                                 .wanted = next_slice(sliced)};
}

bool sliced_delivery_adopt(struct sliced_delivery *sliced, struct fetch *fetch,
                           const struct store_result *result, const struct piece *first)
{
    struct byte_range slice = next_slice(sliced);
    if (sliced->is_declined || sliced->wanted.end == 0 || slice.start < result->sent.start ||
        slice.end > result->sent.end)
        return false;
    struct slice_key key;
    struct query query = slicing_query(cache_for(sliced), &sliced->slicing, slice.start, &key);
    struct fill *fill = cache_open_fill(cache_for(sliced), &query);
    if (!fill)
        return false;
    own(sliced, fetch);
    fetch_write_slices(fetch, result, join_own_fill(sliced, fill), first);
    return true;
}

/* Where a fetch that starts with the next slice should end: before a slice that is present, or with
 * the last slice that the client wants. */
static uint64_t end_of_run(const struct sliced_delivery *sliced)
{
    uint64_t last_end = slicing_slice_at(&sliced->slicing, sliced->wanted.end - 1).end;
    return slicing_first_present(cache_for(sliced), &sliced->slicing,
                                 (struct byte_range){next_slice(sliced).end, last_end});
}

/* The fetch is the exchange's as it starts, so that it can use the client's spare descriptor and
 * its backend is logged. If it cannot be made, the reader finds its fill aborted. */
static void start_fetch(struct sliced_delivery *sliced, struct slice_writer writer, uint64_t end)
{
    struct cache_delivery *delivery = sliced->delivery;
    struct exchange *exchange = delivery->exchange;
    struct fetch *fetch = fetch_create_for_slices(exchange, delivery->route, sliced->request,
                                                  sliced->object, writer, end);
    if (!fetch)
        return;
    if (delivery->status.result == CACHE_HIT)
        delivery->status.result = CACHE_MISSED;
    own(sliced, fetch);
    cache_delivery_return_spare(delivery);
    cache_delivery_release_fd(delivery);
    exchange_attach_upstream(exchange, &fetch->subrequest.upstream);
    upstream_request_start(&fetch->subrequest.upstream);
    exchange_follow_upstream(exchange);
    delivery->owes_spare = fetch_run(fetch, exchange);
}

static void start_passing_fetch(struct sliced_delivery *sliced)
{
    struct slice_writer writer = {
        cache_for(sliced), sliced->slicing,
        .fill = cache_open_passing_fill(cache_for(sliced), &sliced->delivery->reader),
        .wanted = {sliced->wanted.start, MIN(sliced->wanted.end, end_of_run(sliced))},
        .is_passing = true};
    place_reader(sliced, sliced->wanted.start);
    if (writer.fill)
        start_fetch(sliced, writer, writer.wanted.end);
}

/* Gives the reader the next slice's body or a fill, if it can. Returns false while the disk has yet
 * to answer. */
static bool look_up_slice(struct sliced_delivery *sliced)
{
    struct cache_reader *reader = &sliced->delivery->reader;
    struct byte_range slice = next_slice(sliced);
    struct slice_key key;
    struct query query = slicing_query(cache_for(sliced), &sliced->slicing, slice.start, &key);
    query.may_fetch = query.may_wait = sliced->may_fetch && !sliced->is_passing;
    struct lookup found = cache_look_up(cache_for(sliced), &query, reader);
    if (found.is_pending)
        return false;

    sliced->has_own_fill = false;
    if (!sliced->fetch)
        cache_delivery_return_spare(sliced->delivery);
    sliced->has_slice = found.object && found.object->body->length == slice.end - slice.start &&
                        cache_delivery_reserve_fd(sliced->delivery, found.object->body);
    place_reader(sliced, slice.start);
    if (sliced->has_slice)
        reader->body = body_retain(found.object->body);
    else if (found.fill)
        start_fetch(sliced, join_own_fill(sliced, found.fill), end_of_run(sliced));
    else if (!reader->fill && sliced->may_fetch)
        start_passing_fetch(sliced);
    object_release(found.object);
    return true;
}

enum slice_progress {
    SLICE_IS_WAITING,
    SLICE_IS_OPEN,
    SLICE_HAS_FAILED,
};

/* Before the response has begun, a failure of the client's own fetch is final, since the client can
 * then be given the origin's answer. */
static enum slice_progress open_slice(struct sliced_delivery *sliced)
{
    struct cache_delivery *delivery = sliced->delivery;
    struct cache_reader *reader = &delivery->reader;
    while (!sliced->has_slice && sliced->failures < MAX_FAILURES) {
        if (!reader->fill && !look_up_slice(sliced))
            return SLICE_IS_WAITING;
        enum fill_state state = reader->fill ? reader_status(reader).state : FILL_FAILED;
        if (state == FILL_WAITING)
            return SLICE_IS_WAITING;
        sliced->has_slice |=
            state == FILL_STREAMING || state == FILL_COMPLETE || state == FILL_TRUNCATED;
        if (sliced->has_slice)
            break;
        if (state == FILL_FAILED && sliced->has_own_fill && !delivery->has_begun)
            return SLICE_HAS_FAILED;
        sliced->is_passing |= state == FILL_UNCACHEABLE;
        sliced->failures++;
        reader_close(reader);
    }
    return sliced->has_slice ? SLICE_IS_OPEN : SLICE_HAS_FAILED;
}

static void close_slice(struct sliced_delivery *sliced)
{
    struct cache_delivery *delivery = sliced->delivery;
    uint64_t position = cache_delivery_position(delivery);
    sliced->failures = position > sliced->wanted.start ? 0 : sliced->failures + 1;
    sliced->wanted.start = position;
    sliced->has_slice = delivery->needs_slice = false;
    reader_close(&delivery->reader);
}

bool sliced_delivery_advance(struct sliced_delivery *sliced)
{
    struct cache_delivery *delivery = sliced->delivery;
    struct exchange *exchange = delivery->exchange;
    if (sliced->is_declined)
        return false;
    enum slice_progress progress = sliced->wanted.end > 0 ? open_slice(sliced) : SLICE_IS_OPEN;
    if (progress == SLICE_HAS_FAILED && delivery->has_begun)
        exchange_end(exchange, cache_contains(cache_for(sliced), sliced->object)
                                   ? ABORTED_BACKEND_RESET
                                   : ABORTED_FILE_CHANGED);
    if (progress != SLICE_IS_OPEN)
        return progress == SLICE_IS_WAITING || delivery->has_begun;

    if (!delivery->has_begun)
        cache_deliver_begin(delivery, sliced->head, &sliced->freshness, sliced->slicing.length);
    if (!delivery->needs_slice)
        cache_deliver_more(delivery);
    if (delivery->needs_slice && exchange_is_active(exchange)) {
        close_slice(sliced);
        exchange_yield(exchange);
    }
    return true;
}
