/* What the cache makes of the origin's answer. */
#include "cache/key.h"
#include "http/url.h"
#include "proxy/http/handlers/cache/cache.h"

static void add_validator(struct exchange *exchange, const char *name, struct slice value)
{
    if (value.length == 0)
        return;
    http_head_add(&exchange->head, (struct http_field){slice_of(name), value, .kind = FIELD_OTHER});
    exchange->caching->is_validating = true;
}

void cache_store_prepare_request(struct exchange *exchange)
{
    static const char *const narrowing[] = {"If-None-Match", "If-Modified-Since", "Range",
                                            "If-Range"};
    struct caching *caching = exchange->caching;
    if (!http_head_reserve(&exchange->head, 2, &exchange->arena))
        return;
    caching->asks_for_all = true;
    for (size_t i = 0; i < LENGTH_OF(narrowing); i++)
        http_head_remove(&exchange->head, slice_of(narrowing[i]));
    if (!caching->stale)
        return;
    struct http_parsed stored;
    object_read_head(caching->stale, &stored);
    if (stored.head.status >= 300)
        return;
    add_validator(exchange, "If-None-Match", http_head_value(&stored.head, "ETag"));
    add_validator(exchange, "If-Modified-Since", http_head_value(&stored.head, "Last-Modified"));
}

static bool is_safe(struct slice method)
{
    return slice_is(method, "GET") || slice_is(method, "HEAD") || slice_is(method, "OPTIONS") ||
           slice_is(method, "TRACE");
}

/* Only on the request's own site, or one site could empty another's cache. Browsers escape
 * characters that other clients leave, and a key is the URL as sent, so both spellings go. */
static void invalidate_named(struct exchange *exchange, struct slice reference)
{
    struct caching *caching = exchange->caching;
    struct slice key = caching->query.key;
    struct text site = {0};
    struct text url = {0};
    if (reference.length > 0 && url_resolve(key, slice_of("/"), &site)) {
        if (url_resolve_as_written(key, reference, &url) &&
            slice_starts_with(text_slice(&url), text_string(&site)))
            cache_invalidate(caching->cache, text_slice(&url));
        if (url_resolve(key, reference, &url) &&
            slice_starts_with(text_slice(&url), text_string(&site)))
            cache_invalidate(caching->cache, text_slice(&url));
    }
    text_free(&site);
    text_free(&url);
}

/* RFC 9111, 4.4. Without a response, the origin may have acted all the same. */
void cache_store_invalidate(struct exchange *exchange, const struct http_head *response)
{
    if (is_safe(exchange->head.method) || (response && response->status >= 400))
        return;
    cache_invalidate(exchange->caching->cache, exchange->caching->query.key);
    if (!response)
        return;
    invalidate_named(exchange, http_head_value(response, "Location"));
    invalidate_named(exchange, http_head_value(response, "Content-Location"));
}

static bool is_personal(const struct cache_request *cache_request)
{
    return cache_request->has_credentials || cache_request->has_cookie;
}

/* Whether a request with credentials or a cookie has passed over an object that is still fresh. Its
 * answer may be for that user alone, so it says nothing of what others are given. */
static bool protects_fresh_object(const struct caching *caching)
{
    if (!caching->stale || !is_personal(&caching->cache_request))
        return false;
    nanos now = clock_boot();
    struct freshness freshness = object_freshness(caching->stale, now);
    return freshness_left(&freshness, now) > 0;
}

/* A protected object gives way only to a fresh one with the same Vary. Storing one with another
 * Vary would remove it, and might serve this user alone. */
static bool may_replace_stored(const struct caching *caching, const struct freshness *freshness,
                               struct slice vary)
{
    return !protects_fresh_object(caching) ||
           (freshness_left(freshness, clock_boot()) > 0 &&
            slice_equal(vary, object_text(caching->stale, TEXT_VARY)));
}

/* NULL if it may not be stored. */
static struct object *object_for(struct exchange *exchange, const struct http_head *response,
                                 struct freshness *freshness)
{
    struct caching *caching = exchange->caching;
    if (!policy_may_store(&caching->cache_request, response, clock_boot(), time(NULL), freshness) ||
        exchange->uses_conn_auth)
        return NULL;
    struct slice names = vary_names(response, &exchange->arena);
    if (!may_replace_stored(caching, freshness, names))
        return NULL;
    struct text variant = {0};
    struct text fields = {0};
    vary_describe(names, &caching->asked, &variant);
    bool is_whole = object_pack_fields(response, &fields) && !variant.failed &&
                    variant.length <= HTTP_MAX_HEAD && !exchange->arena.failed;
    struct object_draft draft = {
        caching->query.hash,
        caching->query.source,
        response->status,
        *freshness,
        {caching->query.key, names, text_slice(&variant), text_slice(&fields)}};
    struct object *object = is_whole ? object_create(&caching->cache->budget, &draft) : NULL;
    text_free(&variant);
    text_free(&fields);
    return object;
}

static void let_backend_go(struct exchange *exchange, bool is_whole)
{
    attempt_finish(exchange, is_whole);
    dial_release(&exchange->dial);
    if (exchange->is_subrequest)
        exchange_end(exchange, COMPLETED_PROXIED);
}

/* These say nothing about the object, which may yet have to stand in for an error. */
static bool is_passing_trouble(unsigned status)
{
    return status >= 500 || status == 400 || status == 408 || status == 429 || status == 431;
}

/* Whether the user's credentials or cookie are all that keeps the response out of the cache. */
static bool is_about_the_user(const struct caching *caching, const struct http_head *response)
{
    struct cache_request anonymous = {caching->cache_request.rules,
                                      .sent_at = caching->cache_request.sent_at};
    struct freshness freshness;
    return is_personal(&caching->cache_request) &&
           (response->status == 401 || response->status == 403 ||
            (policy_may_store(&anonymous, response, clock_boot(), time(NULL), &freshness) &&
             !policy_may_store(&caching->cache_request, response, clock_boot(), time(NULL),
                               &freshness)));
}

/* The response is not stored. The stored object goes, unless the response says nothing of it. */
static void keep_nothing(struct caching *caching, const struct http_head *response)
{
    bool is_protected = protects_fresh_object(caching);
    caching_give_up(caching, is_protected ? FILL_ABANDONED : FILL_UNCACHEABLE);
    if (caching->stale && !is_protected && !is_passing_trouble(caching->origin_status) &&
        !is_about_the_user(caching, response))
        cache_drop(caching->cache, caching->stale);
}

static void take_confirmation(struct exchange *exchange, const struct piece *piece)
{
    struct caching *caching = exchange->caching;
    struct body *body = caching->stale->body;
    struct http_parsed merged;
    struct freshness freshness = {.born_at = clock_boot()};
    struct object *renewed = object_merge_head(caching->stale, piece->head, &merged)
                                 ? object_for(exchange, &merged.head, &freshness)
                                 : NULL;
    if (renewed) {
        renewed->body = body_retain(body);
        fill_begin(caching->fill, renewed, body->length, NULL);
        caching->fill = NULL;
        object_release(renewed);
    } else {
        keep_nothing(caching, &merged.head);
    }
    caching->result = CACHE_REVALIDATED;
    if (!exchange->is_subrequest) {
        caching->reader.body = body_retain(body);
        http_head_remove(&merged.head, slice_of("Age"));
        cache_deliver_begin(exchange, &merged, &freshness, body->length);
    }
    let_backend_go(exchange, piece->is_last);
}

/* The client reads the fill like any other, while an errand, if there is more to come, feeds it. */
static void read_own_fill(struct exchange *exchange, const struct object *object,
                          const struct piece *piece, uint64_t length)
{
    struct caching *caching = exchange->caching;
    struct fill *fill = caching->fill;
    struct exchange *fetcher = piece->is_last ? NULL : fetch_start(exchange);
    fill_write(fill, piece->data, piece->is_last);
    if (fetcher) {
        fetch_take_attempt(fetcher, exchange);
        fetcher->status = piece->head->status;
        fetcher->caching->step = CACHING_FEEDS;
    } else {
        caching->fill = piece->is_last ? NULL : fill;
        caching_give_up(caching, FILL_TRUNCATED);
        let_backend_go(exchange, piece->is_last);
    }
    struct http_parsed stored;
    object_read_head(object, &stored);
    if (length != UINT64_MAX || !range_begin_wait(exchange, &stored.head))
        cache_deliver_begin(exchange, &stored, &object->freshness, length);
}

static uint64_t length_of(const struct piece *piece)
{
    if (piece->is_last)
        return piece->data.length;
    return piece->head->framing == BODY_SIZED ? piece->head->content_length : UINT64_MAX;
}

/* Returns whether the response goes into the fill. */
static bool begin_to_store(struct exchange *exchange, const struct piece *piece)
{
    struct caching *caching = exchange->caching;
    uint64_t length = length_of(piece);
    struct freshness freshness;
    bool fits = (length == UINT64_MAX ? piece->data.length : length) <= caching->cache->max_object;
    /* A fill of no stated length streams what is too large, so a range can be taken from it. */
    bool is_only_for_range =
        !fits && caching->has_sent_range && range_applies(caching, piece->head);
    struct object *object =
        fits || is_only_for_range ? object_for(exchange, piece->head, &freshness) : NULL;
    if (!object) {
        keep_nothing(caching, piece->head);
        return false;
    }
    caching->result = CACHE_MISSED;
    bool has_begun = fill_begin(caching->fill, object, fits ? length : UINT64_MAX,
                                exchange->is_subrequest ? NULL : &caching->reader);
    caching->is_stored = has_begun && fits;
    if (has_begun && !fits)
        fill_pass(caching->fill);
    if (!has_begun)
        caching->fill = NULL;
    else if (exchange->is_subrequest)
        caching->step = CACHING_FEEDS;
    else
        read_own_fill(exchange, object, piece, length);
    object_release(object);
    return has_begun;
}

/* Sending all of a large file to one who asked for its last minute would be no favour. */
static bool asks_again_for_range(struct exchange *exchange, const struct piece *piece)
{
    struct caching *caching = exchange->caching;
    if (!caching->asks_for_all || piece->head->status != 200 || exchange->uses_conn_auth ||
        !http_head_find(&caching->asked, slice_of("Range")))
        return false;
    let_backend_go(exchange, piece->is_last);
    caching_ask_for_range(exchange);
    return true;
}

bool cache_store_take_response(struct exchange *exchange, const struct piece *piece)
{
    struct caching *caching = exchange->caching;
    unsigned status = caching->origin_status = piece->head->status;
    cache_store_invalidate(exchange, piece->head);
    bool is_error = status == 500 || (status >= 502 && status <= 504);
    if (is_error && caching_fall_back(exchange))
        return false;
    if (!caching->asks_for_all && (status == 206 || status == 304))
        caching_give_up(caching, FILL_ABANDONED);
    if (is_error && caching->stale)
        caching_give_up(caching, FILL_FAILED);
    if (caching->fill && caching->is_validating && status == 304) {
        take_confirmation(exchange, piece);
        return false;
    }
    if (caching->fill && begin_to_store(exchange, piece))
        return exchange->is_subrequest;
    if (exchange->is_subrequest) {
        let_backend_go(exchange, piece->is_last);
        return false;
    }
    if (asks_again_for_range(exchange, piece))
        return false;
    caching_add_status(exchange, piece->head, 0);
    return true;
}
