/* Fuzzes the header fields that the cache reads. The input is a request and then its response. */
#include <ctype.h>

#include "cache/key.h"
#include "cache/policy.h"
#include "http/coding.h"
#include "http/conditions.h"
#include "http/h1/parse.h"
#include "http/list.h"
#include "support/fuzz.h"

#define NOW (1800000000 * SECOND)

static bool forbids_storing(const struct http_head *response)
{
    struct http_list list = http_list_named(response, "Cache-Control");
    for (struct slice item; http_list_next(&list, &item);) {
        HOLDS(item.length > 0 && slice_equal(slice_trim(item), item));
        if (slice_is_any_case(item, "no-store") || slice_is_any_case(item, "private"))
            return true;
    }
    return http_head_find(response, slice_of("Set-Cookie"));
}

static void check_policy(const struct http_head *request, const struct http_head *response)
{
    struct route_cache rules = {.ttl = FOREVER, .stale_if_error = MINUTE, .heuristic = true};
    struct cache_request cache_request = {&rules, NOW - SECOND,
                                          http_head_find(request, slice_of("Authorization")),
                                          http_head_find_kind(request, FIELD_COOKIE)};
    struct directives wishes = directives_parse(request, "Cache-Control");
    struct freshness freshness;
    if (!policy_may_store(&cache_request, response, NOW, NOW / SECOND, &freshness))
        return;
    HOLDS(!forbids_storing(response) && freshness.born_at <= NOW);
    enum usability usability = USE_AS_IS;
    for (nanos age = SECOND; age < 30000 * DAY; age *= 4) {
        enum usability later = policy_usability(&freshness, &wishes, NOW + age);
        HOLDS(usability != USE_ONCE_VALIDATED || later == USE_ONCE_VALIDATED);
        usability = later;
        policy_covers_error(&freshness, NOW + age);
    }
}

static void check_ranges(const struct http_head *request, const struct http_head *response)
{
    static const uint64_t lengths[] = {0, 1, 1000, INT64_MAX};
    for (size_t i = 0; i < LENGTH_OF(lengths); i++) {
        struct byte_range range;
        if (http_range_of(request, response, lengths[i], &range) == RANGE_PART)
            HOLDS(range.start < range.end && range.end <= lengths[i]);
    }
}

static int fold(char letter)
{
    return isalnum((unsigned char)letter) ? tolower((unsigned char)letter) : '-';
}

/* Compares field names as CGI does, which is how a cache key must compare them. */
static bool has_field_like(const struct http_head *request, struct slice name)
{
    ARRAY_EACH (field, request->fields) {
        bool is_like = field->name.length == name.length;
        for (size_t i = 0; is_like && i < name.length; i++)
            is_like = fold(field->name.data[i]) == fold(name.data[i]);
        if (is_like)
            return true;
    }
    return false;
}

static void check_keys(const struct http_head *request, const struct http_head *response,
                       struct arena *arena)
{
    struct slice key = cache_key_of_url(request->target, arena);
    HOLDS(key.length == 0 || slice_starts_with(key, "http"));
    struct slice names = vary_names(response, arena);
    struct text *said = new_text(arena);
    struct text *unsaid = new_text(arena);
    vary_describe(names, request, said);
    vary_describe(names, &(struct http_head){0}, unsaid);
    bool has_any = false;
    while (names.length > 0)
        has_any |= has_field_like(request, slice_split(&names, ','));
    HOLDS(has_any != slice_equal(text_slice(said), text_slice(unsaid)));
}

void fuzz(struct slice input, struct arena *arena)
{
    struct http_parsed request;
    struct http_parsed response;
    if (http_parse_request(&input, &request) != HTTP_COMPLETE ||
        http_parse_response(&input, &response) != HTTP_COMPLETE)
        return;
    check_policy(&request.head, &response.head);
    check_ranges(&request.head, &response.head);
    check_keys(&request.head, &response.head, arena);
    HOLDS(!http_is_unmodified(&request.head, &response.head) || response.head.status / 100 == 2);
    http_choose_compression(&request.head,
                            &(struct codings){{CODING_ZSTD, CODING_BROTLI, CODING_GZIP}, 3});
    http_is_worth_compressing(&response.head);
    http_varies_by_coding(&response.head);
}
