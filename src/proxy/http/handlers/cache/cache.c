/* The way of a request through a route's cache. */
#include "proxy/http/handlers/cache/cache.h"

#include "cache/key.h"
#include "http/list.h"
#include "proxy/http/handlers/cache/route.h"

/* After so many, a request stops waiting for fills and asks the origin itself. */
#define MOST_LOOKUPS 4

static void add_parameter(struct text *status, const char *name, int64_t number)
{
    text_add_string(status, name);
    text_add_string(status, number < 0 ? "-" : "");
    text_add_number(status, number < 0 ? -number : number, 10, 0);
}

/* RFC 9211. */
void caching_add_status(struct exchange *exchange, struct http_head *head, int64_t ttl)
{
    const struct caching *caching = exchange->caching;
    struct text *status = &exchange_worker(exchange)->scratch;
    text_clear(status);
    text_add_string(status, caching->cache->record.name);
    text_add_string(status, caching->why_forwarded ? "; fwd=" : "; hit");
    text_add_string(status, caching->why_forwarded ? caching->why_forwarded : "");
    if (caching->origin_status != 0)
        add_parameter(status, "; fwd-status=", caching->origin_status);
    text_add_string(status, caching->result == CACHE_COLLAPSED ? "; collapsed" : "");
    text_add_string(status, caching->is_stored ? "; stored" : "");
    if (caching->step == CACHING_REPLAYS)
        add_parameter(status, "; ttl=", ttl);
    if (!status->failed)
        http_head_append(head, "Cache-Status", ARENA_JOIN(&exchange->arena, text_slice(status)),
                         &exchange->arena);
}

/* RFC 8586. */
void caching_add_loop_guard(struct exchange *exchange)
{
    http_head_append(&exchange->head, "CDN-Loop", slice_of(exchange->caching->cache->loop_id),
                     &exchange->arena);
}

static bool has_been_here(const struct exchange *exchange)
{
    struct http_list list = http_list_named(&exchange->head, "CDN-Loop");
    for (struct slice item; http_list_next(&list, &item);) {
        if (slice_is(slice_trim(slice_split(&item, ';')), exchange->caching->cache->loop_id))
            return true;
    }
    return false;
}

void caching_give_up(struct caching *caching, enum fill_state why)
{
    if (caching->fill)
        fill_abort(caching->fill, why);
    caching->fill = NULL;
}

static void go_to_origin(struct exchange *exchange, const char *why)
{
    struct caching *caching = exchange->caching;
    caching->step = CACHING_FORWARDS;
    caching->why_forwarded = why;
    caching->cache_request.sent_at = clock_boot();
    caching_add_loop_guard(exchange);
    forward_dial(exchange);
}

static void revalidate_behind(struct exchange *exchange)
{
    struct exchange *fetcher = fetch_start(exchange);
    if (fetcher) {
        fetcher->caching->cache_request.sent_at = clock_boot();
        cache_store_prepare_request(fetcher);
        caching_add_loop_guard(fetcher);
    }
    caching_give_up(exchange->caching, FILL_ABANDONED);
}

static const char *why_forwarded(const struct lookup *found, nanos now)
{
    if (!found->object)
        return found->has_other_variants ? "vary-miss" : "uri-miss";
    struct freshness freshness = object_freshness(found->object, now);
    return freshness_left(&freshness, now) > 0 ? "request" : "stale";
}

static void look_up(struct exchange *exchange)
{
    struct caching *caching = exchange->caching;
    caching->query.now = clock_boot();
    caching->query.may_wait &= ++caching->lookups < MOST_LOOKUPS;
    struct lookup found = cache_look_up(caching->cache, &caching->query, &caching->reader);
    object_release(caching->stale);
    caching->stale = found.object;
    caching->fill = found.fill;
    if (found.usability != USE_ONCE_VALIDATED) {
        caching->result = found.usability == USE_AS_IS ? CACHE_HIT : CACHE_STALE;
        caching->why_forwarded = NULL;
        if (found.fill)
            revalidate_behind(exchange);
        cache_deliver_object(exchange, found.object);
    } else if (caching->reader.fill) {
        caching->step = CACHING_WAITS;
        caching->why_forwarded = why_forwarded(&found, caching->query.now);
    } else if (caching->query.directives.only_if_cached) {
        exchange_end(exchange, REJECTED_NOT_CACHED);
    } else {
        if (found.fill && !caching->has_sent_range && (found.object || !found.was_uncacheable))
            cache_store_prepare_request(exchange);
        else
            caching->has_sent_range = true;
        go_to_origin(exchange, why_forwarded(&found, caching->query.now));
    }
}

void caching_ask_for_range(struct exchange *exchange)
{
    struct caching *caching = exchange->caching;
    reader_close(&caching->reader);
    exchange->head = caching->asked;
    exchange->tried_pools = 0;
    caching->result = CACHE_PASSED;
    caching->origin_status = 0;
    caching->asks_for_all = caching->is_validating = caching->is_stored = false;
    caching->has_sent_range = true;
    caching->query.may_wait = false;
    look_up(exchange);
}

static bool has_credentials(const struct exchange *exchange)
{
    const struct http_head *as_sent = exchange->request.head;
    return exchange->application || exchange->client_subject.length > 0 ||
           http_head_find(as_sent, slice_of("Authorization")) ||
           http_head_find(as_sent, slice_of("X-API-Key"));
}

/* A body, which is not in the key, could steer what everyone else is given. And an old process is
 * no longer told of purges. */
static bool must_bypass(const struct exchange *exchange)
{
    const struct http_head *head = &exchange->head;
    return exchange->uses_conn_auth || !exchange->request_is_read || exchange->body_bytes_in > 0 ||
           head->upgrade.length > 0 || http_head_find(head, slice_of("If-Match")) ||
           http_head_find(head, slice_of("If-Unmodified-Since")) ||
           worker_is_superseded(exchange_worker(exchange));
}

static void on_news(struct wakeup *wakeup)
{
    exchange_advance(CONTAINER_OF(wakeup, struct caching, reader.wakeup)->exchange);
}

static struct caching *create(struct exchange *exchange)
{
    const struct route *route = exchange->route;
    struct caching *caching = arena_take(&exchange->arena, sizeof *caching);
    struct query query = {.directives = directives_parse(&exchange->head, "Cache-Control")};
    cache_key_request(exchange, &query);
    if (exchange->arena.failed)
        return NULL;
    *caching = (struct caching){
        .exchange = exchange,
        .cache = route->cache,
        .result = CACHE_PASSED,
        .asked = exchange->head,
        .query = query,
        .cache_request = {&route->config->cache, .has_credentials = has_credentials(exchange),
                          .has_cookie = exchange->head.kinds & KIND(FIELD_COOKIE)}};
    caching->query.request = &caching->asked;
    record_hold(&route->cache->record);
    wakeup_init(&caching->reader.wakeup, worker_loop(exchange_worker(exchange)), on_news);
    return caching;
}

void caching_begin(struct exchange *exchange)
{
    struct caching *caching = exchange->caching = create(exchange);
    struct slice method = exchange->head.method;
    exchange->settings.timeouts.body = exchange_body_timeout(exchange);
    if (!caching) {
        exchange_end(exchange, REJECTED_RESOURCES);
    } else if (has_been_here(exchange)) {
        exchange_end(exchange, REJECTED_LOOP);
    } else if (slice_is(method, "PURGE")) {
        purging_begin(exchange);
    } else if (!slice_is(method, "GET") && !slice_is(method, "HEAD")) {
        go_to_origin(exchange, "method");
    } else if (must_bypass(exchange)) {
        go_to_origin(exchange, "bypass");
    } else {
        struct query *query = &caching->query;
        query->may_wait = !query->directives.only_if_cached;
        query->may_fetch =
            query->may_wait && !query->directives.no_store && slice_is(method, "GET");
        look_up(exchange);
    }
}

bool caching_fall_back(struct exchange *exchange)
{
    struct caching *caching = exchange->caching;
    if (!caching->stale || exchange->is_subrequest)
        return false;
    struct freshness freshness = object_freshness(caching->stale, clock_boot());
    if (!policy_covers_error(&freshness, clock_boot()) ||
        !cache_contains(caching->cache, caching->stale))
        return false;
    caching_give_up(caching, FILL_FAILED);
    attempt_drop(exchange);
    dial_release(&exchange->dial);
    exchange_resume(exchange);
    caching->result = CACHE_STALE;
    cache_deliver_object(exchange, caching->stale);
    return true;
}

static bool is_origins_fault(enum end_reason why)
{
    return end_reasons[why].status >= 502 && end_reasons[why].status <= 504;
}

void caching_rescue(struct exchange *exchange)
{
    if (exchange->status == 0 && exchange->caching->step == CACHING_FORWARDS &&
        is_origins_fault(exchange->end_reason) && exchange->end_reason != REJECTED_NOT_CACHED)
        caching_fall_back(exchange);
}

static bool is_our_variant(struct exchange *exchange, const struct object *object)
{
    struct query *query = &exchange->caching->query;
    struct text variant = {0};
    query->vary = ARENA_JOIN(&exchange->arena, object_text(object, TEXT_VARY));
    vary_describe(object_text(object, TEXT_VARY), query->request, &variant);
    bool is_ours =
        !variant.failed && slice_equal(text_slice(&variant), object_text(object, TEXT_VARIANT));
    text_free(&variant);
    return is_ours;
}

/* The object is held, since a reader that turns to the compressed copy leaves its fill. */
static void replay_fill(struct exchange *exchange, const struct fill_status *progress)
{
    struct object *object = object_retain(progress->object);
    struct http_parsed stored;
    object_read_head(object, &stored);
    exchange->caching->result = CACHE_COLLAPSED;
    exchange->caching->origin_status = progress->origin_status;
    if (progress->length != UINT64_MAX || !range_begin_wait(exchange, &stored.head))
        cache_deliver_begin(exchange, &stored, &object->freshness, progress->length);
    object_release(object);
}

/* What has no lifetime must be validated for each client. */
static void heed_news(struct exchange *exchange, const struct fill_status *progress)
{
    struct caching *caching = exchange->caching;
    bool is_shared = progress->object && progress->object->freshness.lifetime > 0;
    if (is_shared && progress->state != FILL_TRUNCATED &&
        is_our_variant(exchange, progress->object)) {
        replay_fill(exchange, progress);
        return;
    }
    reader_close(&caching->reader);
    caching->step = CACHING_FORWARDS;
    caching->query.may_wait = is_shared || progress->state == FILL_ABANDONED;
    if (progress->state != FILL_FAILED || !caching_fall_back(exchange))
        look_up(exchange);
}

/* Looking again may join a fill that has its head already, and will not ring for that. */
void caching_follow(struct exchange *exchange)
{
    while (exchange->caching->step == CACHING_WAITS && exchange_is_active(exchange)) {
        struct fill_status progress = reader_status(&exchange->caching->reader);
        if (progress.state == FILL_WAITING)
            return;
        heed_news(exchange, &progress);
    }
    if (exchange->caching->step == CACHING_MEASURES && exchange_is_active(exchange))
        range_follow(exchange);
}

/* The origin has the request already, so those who wait for its answer should get it. */
static void pass_the_fetch_on(struct exchange *exchange)
{
    struct caching *caching = exchange->caching;
    bool has_client_left = exchange->end_reason == ABORTED_CLIENT_LEFT && !exchange->is_subrequest;
    struct exchange *fetcher =
        has_client_left && exchange->attempt.is_sent && fill_needs(caching->fill).has_readers
            ? fetch_start(exchange)
            : NULL;
    if (fetcher)
        fetch_take_attempt(fetcher, exchange);
    caching_give_up(caching, is_origins_fault(exchange->end_reason) ? FILL_FAILED : FILL_ABANDONED);
}

void caching_finish(struct exchange *exchange)
{
    struct caching *caching = exchange->caching;
    if (caching->fill)
        pass_the_fetch_on(exchange);
    if (exchange->attempt.is_sent && exchange->status == 0)
        cache_store_invalidate(exchange, NULL);
    purging_leave(caching);
    range_end_wait(caching);
    reader_close(&caching->reader);
    object_release(caching->stale);
    exchange->cache_result = cache_counters.items[caching->result].cause;
    if (!exchange->is_subrequest)
        counters_add(&caching->cache->counters, exchange_worker(exchange)->index, caching->result,
                     1);
    record_release(&caching->cache->record);
}
