#include "proxy/http/handlers/cache/store.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "cache/key.h"
#include "http/url.h"

#define MIN_SECONDS_BETWEEN_REWRITES 10

void cache_store_abort(struct cache_store *store, enum fill_state state)
{
    if (store->fill)
        fill_abort(store->fill, state);
    store->fill = NULL;
}

static void add_validator(struct cache_store *store, struct http_head *request, const char *name,
                          struct slice value)
{
    if (value.length == 0)
        return;
    http_head_add(request, (struct http_field){slice_of(name), value, .kind = FIELD_OTHER});
    store->is_validating = true;
}

void cache_store_prepare_request(struct cache_store *store, struct http_head *request)
{
    static const char *const narrowing[] = {"If-None-Match", "If-Modified-Since", "Range",
                                            "If-Range"};
    if (!http_head_reserve(request, 2, store->arena))
        return;
    store->asks_for_all = true;
    for (size_t i = 0; i < LENGTH_OF(narrowing); i++)
        http_head_remove(request, slice_of(narrowing[i]));
    if (!store->stale)
        return;

    struct http_parsed stored;
    object_read_head(store->stale, &stored);
    if (stored.head.status >= 300)
        return;
    add_validator(store, request, "If-None-Match", http_head_value(&stored.head, "ETag"));
    add_validator(store, request, "If-Modified-Since",
                  http_head_value(&stored.head, "Last-Modified"));
}

void request_set_range(struct http_head *request, struct byte_range range, struct arena *arena)
{
    char value[64];
    int length = snprintf(value, sizeof value, "bytes=%" PRIu64 "-", range.start);
    if (range.end < INT64_MAX)
        snprintf(value + length, sizeof value - length, "%" PRIu64, range.end - 1);
    http_head_append(request, "Range", ARENA_JOIN(arena, slice_of(value)), arena);
}

/* The length is not known yet, so a range that counts from the end asks for the first slice. */
void cache_store_ask_for_slices(struct cache_store *store, struct http_head *request)
{
    struct byte_range range;
    if (!disk_has_tier(&store->cache->disk) || (store->stale && !object_is_sliced(store->stale)) ||
        !http_single_range(&store->asked, INT64_MAX, &range))
        return;
    uint64_t size = cache_slice_size(store->cache);
    if (range.start > INT64_MAX / 2)
        range = (struct byte_range){0, size};
    request_set_range(request,
                      (struct byte_range){range.start / size * size, roundup(range.end, size)},
                      store->arena);
    store->asks_for_slices = true;
}

static bool is_safe(struct slice method)
{
    return slice_is(method, "GET") || slice_is(method, "HEAD") || slice_is(method, "OPTIONS") ||
           slice_is(method, "TRACE");
}

/* Only a URL on the request's own site is invalidated, or one site could empty another's cache.
 * Browsers escape characters that other clients do not, and a key is the URL as it was sent, so
 * both spellings are removed. */
static void invalidate_reference(struct cache *cache, struct slice key, struct slice reference)
{
    struct text site = {0};
    struct text url = {0};
    if (reference.length > 0 && url_resolve(key, slice_of("/"), &site)) {
        if (url_resolve_as_written(key, reference, &url) &&
            slice_starts_with(text_slice(&url), text_string(&site)))
            cache_invalidate(cache, text_slice(&url));
        if (url_resolve(key, reference, &url) &&
            slice_starts_with(text_slice(&url), text_string(&site)))
            cache_invalidate(cache, text_slice(&url));
    }
    text_free(&site);
    text_free(&url);
}

void cache_invalidate_after(struct cache *cache, struct slice key, struct slice method,
                            const struct http_head *response)
{
    if (is_safe(method) || (response && response->status >= 400))
        return;
    cache_invalidate(cache, key);
    if (!response)
        return;
    invalidate_reference(cache, key, http_head_value(response, "Location"));
    invalidate_reference(cache, key, http_head_value(response, "Content-Location"));
}

/* Whether a request with credentials or a cookie has gone past a stored object that is still fresh.
 * Its response may be for that user alone, so it says nothing about what other users should get. */
static bool protects_fresh_object(const struct cache_store *store)
{
    if (!store->stale || !cache_request_is_personal(&store->request))
        return false;
    nanos now = clock_boot();
    struct freshness freshness = object_freshness(store->stale, now);
    return freshness_left(&freshness, now) > 0;
}

/* A protected object is replaced only by a fresh one with the same Vary. Storing a response with
 * another Vary would remove the object, in favour of one that might suit this user alone. */
static bool may_replace_stored(const struct cache_store *store, const struct freshness *freshness,
                               struct slice vary)
{
    return !protects_fresh_object(store) ||
           (freshness_left(freshness, clock_boot()) > 0 &&
            slice_equal(vary, object_text(store->stale, TEXT_VARY)));
}

/* Returns NULL if the response may not be stored. `slicing` is zeroed for a whole object. */
static struct object *object_for(struct cache_store *store, const struct http_head *response,
                                 struct slicing slicing, bool is_private,
                                 struct freshness *freshness)
{
    if (!policy_may_store(&store->request, response, clock_boot(), time(NULL), freshness) ||
        is_private)
        return NULL;
    struct slice names = vary_names(response, store->arena);
    if (!may_replace_stored(store, freshness, names))
        return NULL;

    struct text variant = {0};
    struct text fields = {0};
    vary_describe(names, &store->asked, &variant);
    if (slicing.length > 0)
        slicing_pack(&slicing, &fields);
    bool is_whole = object_pack_fields(response, &fields) && !variant.failed &&
                    variant.length <= HTTP_MAX_HEAD && !store->arena->failed;
    struct object_draft draft = {store->hash,
                                 store->source,
                                 slicing.length > 0 ? SLICED_STATUS : response->status,
                                 *freshness,
                                 {store->key, names, text_slice(&variant), text_slice(&fields)}};
    struct object *object = is_whole ? object_create(&store->cache->budget, &draft) : NULL;
    text_free(&variant);
    text_free(&fields);
    return object;
}

/* These statuses say nothing about the stored object, which may yet stand in for an error. */
static bool is_transient(unsigned status)
{
    return status >= 500 || status == 400 || status == 408 || status == 429 || status == 431;
}

/* Whether the user's credentials or cookie are all that keeps the response out of the cache. */
static bool is_about_the_user(const struct cache_store *store, const struct http_head *response)
{
    struct cache_request anonymous = {store->request.rules, .sent_at = store->request.sent_at};
    struct freshness freshness;
    return cache_request_is_personal(&store->request) &&
           (response->status == 401 || response->status == 403 ||
            (policy_may_store(&anonymous, response, clock_boot(), time(NULL), &freshness) &&
             !policy_may_store(&store->request, response, clock_boot(), time(NULL), &freshness)));
}

/* The new response may not be cached, so drop the stored one, unless the new response says nothing
 * about it. */
static void store_nothing(struct cache_store *store, unsigned status,
                          const struct http_head *response)
{
    bool is_protected = protects_fresh_object(store);
    cache_store_abort(store, is_protected ? FILL_ABANDONED : FILL_UNCACHEABLE);
    if (store->stale && !is_protected && !is_transient(status) &&
        !is_about_the_user(store, response))
        cache_drop(store->cache, store->stale);
}

static bool is_always_revalidated(const struct freshness *freshness)
{
    return freshness->lifetime == 0 && freshness->while_revalidating == 0 &&
           freshness->if_error == 0;
}

static bool is_news(const struct http_field *field, const struct http_head *stored)
{
    static const char *const always_changing[] = {"Date", "Age", "Expires", "Cache-Status",
                                                  "Content-Length"};
    for (size_t i = 0; i < LENGTH_OF(always_changing); i++) {
        if (slice_is_any_case(field->name, always_changing[i]))
            return false;
    }
    ARRAY_EACH (old, stored->fields) {
        if (slice_equal_any_case(old->name, field->name) && slice_equal(old->value, field->value))
            return false;
    }
    return true;
}

/* Whether the object is fresh and young, and the 304 says nothing new of it. */
static bool is_up_to_date(const struct object *object, const struct http_head *not_modified)
{
    struct http_parsed stored;
    object_read_head(object, &stored);
    ARRAY_EACH (field, not_modified->fields) {
        if (is_news(field, &stored.head))
            return false;
    }
    nanos now = clock_boot();
    struct freshness freshness = object_freshness(object, now);
    return freshness_left(&freshness, now) > 0 &&
           freshness_age(&freshness, now) < MIN_SECONDS_BETWEEN_REWRITES;
}

/* Renewing an object on disk rewrites its file. That is not worth doing if the next request has to
 * ask the origin in any case, or for each request of a client that always doubts the cache. */
static void store_renewal(struct cache_store *store, struct object *renewed,
                          const struct http_head *not_modified)
{
    if (object_belongs_on_disk(renewed) && is_always_revalidated(&renewed->freshness) &&
        is_always_revalidated(&store->stale->freshness))
        fill_abort(store->fill, FILL_UNCACHEABLE);
    else if (renewed->body->file && is_up_to_date(store->stale, not_modified))
        fill_abort(store->fill, FILL_ABANDONED);
    else
        fill_begin(store->fill, renewed, renewed->body->length, NULL);
    store->fill = NULL;
}

/* An origin also answers If-Modified-Since with a 304 when its file has been replaced by an older
 * one. That file's slices must not join those that are stored. */
static void renew(struct cache_store *store, const struct http_head *not_modified, bool is_private,
                  struct store_result *result)
{
    struct object *stale = store->stale;
    struct http_head *merged = &result->merged.head;
    bool is_merged = object_merge_head(stale, not_modified, &result->merged);
    if (object_is_sliced(stale) && !(is_merged && response_has_validators_of(merged, stale))) {
        result->kind = STORE_OUTDATED;
        cache_drop(store->cache, stale);
        cache_store_abort(store, FILL_ABANDONED);
        return;
    }

    result->kind = STORE_REVALIDATED;
    result->freshness = (struct freshness){.born_at = clock_boot()};
    struct object *renewed =
        is_merged ? object_for(store, merged, slicing_of(stale), is_private, &result->freshness)
                  : NULL;
    if (!renewed) {
        store_nothing(store, not_modified->status, merged);
        return;
    }
    renewed->body = body_retain(stale->body);
    store_renewal(store, renewed, not_modified);
    object_release(renewed);
}

static uint64_t length_of(const struct piece *first)
{
    if (first->is_last)
        return first->data.length;
    return first->head->framing == BODY_SIZED ? first->head->content_length : UINT64_MAX;
}

/* An origin that ignores conditions may send the version that is stored, whose slices are kept. */
static struct slicing slicing_for(const struct cache_store *store, const struct http_head *response,
                                  uint64_t length)
{
    if (store->stale && object_is_sliced(store->stale) &&
        response_is_version_of(response, length, store->stale))
        return slicing_of(store->stale);
    return (struct slicing){length, cache_slice_size(store->cache), random_seed() >> 1};
}

/* `response` is a 200, whose whole body has `length` bytes. */
static void begin_sliced_object(struct cache_store *store, const struct http_head *response,
                                uint64_t length, bool is_private, struct store_result *result)
{
    struct freshness freshness;
    result->object = response_can_be_sliced(response)
                         ? object_for(store, response, slicing_for(store, response, length),
                                      is_private, &freshness)
                         : NULL;
    if (result->object)
        result->kind = STORE_SLICED;
    else
        store_nothing(store, response->status, response);
}

void cache_store_sliced(struct cache_store *store, struct object *object)
{
    if (fill_begin(store->fill, object, 0, NULL))
        fill_write(store->fill, slice_of(""), true);
    store->fill = NULL;
}

static void begin_new_object(struct cache_store *store, const struct piece *first,
                             struct store_options options, struct store_result *result)
{
    uint64_t length = length_of(first);
    bool fits = (length == UINT64_MAX ? first->data.length : length) <= store->cache->max_object;
    if (!fits && length != UINT64_MAX && first->head->status == 200 &&
        disk_has_tier(&store->cache->disk) && response_can_be_sliced(first->head)) {
        result->sent = (struct byte_range){0, length};
        begin_sliced_object(store, first->head, length, options.is_private, result);
        return;
    }

    struct freshness freshness;
    struct object *object =
        fits || options.wants_range
            ? object_for(store, first->head, (struct slicing){0}, options.is_private, &freshness)
            : NULL;
    if (!object) {
        store_nothing(store, first->head->status, first->head);
        return;
    }

    /* A fill with no stated length streams its body, so it can pass on one that is too large. */
    if (!fill_begin(store->fill, object, fits ? length : UINT64_MAX, options.reader)) {
        result->kind = STORE_NOT_ADMITTED;
        store->fill = NULL;
        object_release(object);
        return;
    }
    if (!fits)
        fill_pass(store->fill);
    result->kind = STORE_BEGUN;
    result->object = object;
    result->length = length;
    result->fits = fits;
}

/* Takes the 206 or 416 that answers a request for slices. */
static void begin_from_part(struct cache_store *store, const struct piece *first,
                            struct store_options options, struct store_result *result)
{
    static const char *const about_the_part[] = {"Content-Range", "Content-Digest", "Content-MD5"};
    struct http_head *head = first->head;
    uint64_t length = 0;
    bool is_part = head->status == 206 && http_content_range(head, &result->sent, &length);
    uint64_t sent_length = is_part ? result->sent.end - result->sent.start : 0;
    bool is_large = length > store->cache->max_object;
    if (!is_part || (length_of(first) != sent_length && length_of(first) != UINT64_MAX) ||
        (!is_large && length_of(first) != length)) {
        result->kind = STORE_NEEDS_WHOLE;
        cache_store_abort(store, FILL_ABANDONED);
        return;
    }

    http_head_set_status(head, 200);
    for (size_t i = 0; i < LENGTH_OF(about_the_part); i++)
        http_head_remove(head, slice_of(about_the_part[i]));
    if (is_large)
        begin_sliced_object(store, head, length, options.is_private, result);
    else
        begin_new_object(store, first, options, result);
}

void cache_store_begin(struct cache_store *store, const struct piece *first,
                       struct store_options options, struct store_result *result)
{
    unsigned status = first->head->status;
    result->kind = STORE_UNCACHEABLE;
    if (!store->asks_for_all && (status == 206 || status == 304))
        cache_store_abort(store, FILL_ABANDONED);
    else if (store->stale && status_is_origin_error(status))
        cache_store_abort(store, FILL_FAILED);
    else if (store->stale && store->is_validating && status == 304)
        renew(store, first->head, options.is_private, result);
    else if (store->asks_for_slices && (status == 206 || status == 416))
        begin_from_part(store, first, options, result);
    else
        begin_new_object(store, first, options, result);

    /* A long download must not hold on to the body that it replaces. */
    if (result->kind != STORE_REVALIDATED) {
        object_release(store->stale);
        store->stale = NULL;
    }
}
