#include "cache/slicing.h"

#include <inttypes.h>
#include <stdio.h>

#include "cache/fill.h"
#include "http/date.h"
#include "http/h2/block.h"
#include "http/list.h"

#define FIELD_NAME "Evenkeel-Slices"
#define MAX_SLICE_SIZE (1 << 20)
#define SIZE_DIVISOR 16

/* How many slices a worker looks through at once, which takes about a quarter of a millisecond. */
#define MAX_SLICES_SEARCHED 1024

uint64_t cache_slice_size(const struct cache *cache)
{
    uint64_t size = MAX_SLICE_SIZE;
    uint64_t disk_size =
        MAX(MAX_SLICE_SIZE, cache->disk.tier.size); /* a reload may have zeroed it */
    while (size > MAX(1, MIN(cache->size, disk_size) / SIZE_DIVISOR))
        size /= 2;
    return size;
}

void slicing_pack(const struct slicing *slicing, struct text *fields)
{
    char value[64];
    snprintf(value, sizeof value, "%" PRIu64 " %" PRIu64 " %" PRIu64, slicing->length,
             slicing->slice_size, slicing->version);
    http_block_add(fields, slice_of(FIELD_NAME), slice_of(value));
}

struct slicing slicing_unpack(struct slice fields)
{
    struct slicing slicing;
    struct http_field field;
    bool is_valid = http_block_next(&fields, &field) && slice_is(field.name, FIELD_NAME) &&
                    slice_to_number(slice_split(&field.value, ' '), &slicing.length) &&
                    slice_to_number(slice_split(&field.value, ' '), &slicing.slice_size) &&
                    slice_to_number(field.value, &slicing.version) && slicing.slice_size > 0 &&
                    slicing.slice_size <= MAX_SLICE_SIZE;
    return is_valid ? slicing : (struct slicing){0};
}

struct slicing slicing_of(const struct object *object)
{
    return object_is_sliced(object) ? slicing_unpack(object_text(object, TEXT_FIELDS))
                                    : (struct slicing){0};
}

struct query slicing_query(const struct cache *cache, const struct slicing *slicing,
                           uint64_t offset, struct slice_key *key)
{
    static const struct http_head no_fields;
    snprintf(key->string, sizeof key->string, SLICE_KEY_PREFIX "%" PRIu64 " %" PRIu64,
             slicing->version, offset / slicing->slice_size);
    return (struct query){.key = slice_of(key->string),
                          .hash = cache_hash(cache, slice_of(key->string)),
                          .request = &no_fields,
                          .directives = directives_parse(&no_fields, "Cache-Control"),
                          .now = clock_boot(),
                          .may_fetch = true,
                          .may_wait = true};
}

uint64_t slicing_version_in_key(struct slice key)
{
    uint64_t version;
    key = slice_from(key, strlen(SLICE_KEY_PREFIX));
    return slice_to_number(slice_split(&key, ' '), &version) ? version : 0;
}

/* `wanted` has a bit for each enum presence that ends the search. */
static uint64_t find_slice(struct cache *cache, const struct slicing *slicing,
                           struct byte_range range, unsigned wanted)
{
    uint64_t offset = range.start;
    for (int i = 0; i < MAX_SLICES_SEARCHED && offset < range.end; i++) {
        struct slice_key key;
        struct query query = slicing_query(cache, slicing, offset, &key);
        if (wanted & 1U << cache_presence_of(cache, &query))
            return offset;
        offset = slicing_slice_at(slicing, offset).end;
    }
    return range.end;
}

bool slicing_is_stored(struct cache *cache, const struct slicing *slicing, struct byte_range range)
{
    return find_slice(cache, slicing, range, 1U << IS_ABSENT | 1U << IS_ARRIVING) == range.end;
}

uint64_t slicing_first_absent(struct cache *cache, const struct slicing *slicing,
                              struct byte_range range)
{
    return find_slice(cache, slicing, range, 1U << IS_ABSENT);
}

uint64_t slicing_first_present(struct cache *cache, const struct slicing *slicing,
                               struct byte_range range)
{
    return find_slice(cache, slicing, range, 1U << IS_ARRIVING | 1U << IS_STORED);
}

static bool has_strong_tag(const struct http_head *response)
{
    struct slice tag = http_head_value(response, "ETag");
    return tag.length > 0 && !slice_starts_with(tag, "W/");
}

/* A file may change again within the second of its Last-Modified (RFC 9110, 8.8.2.2). */
bool response_can_be_sliced(const struct http_head *response)
{
    time_t date;
    time_t modified;
    if (!http_date_parse(http_head_value(response, "Date"), &date))
        date = time(NULL);
    return has_strong_tag(response) ||
           (http_date_parse(http_head_value(response, "Last-Modified"), &modified) &&
            modified < date);
}

static bool agree_in(const struct http_head *a, const struct http_head *b, const char *name)
{
    return slice_equal(http_head_value(a, name), http_head_value(b, name));
}

/* Origins often name Accept-Encoding in a 200 and not in a 206. Content-Encoding is compared in its
 * place. */
static bool varies_on_more(const struct http_head *response, const struct http_head *stored)
{
    struct http_list names = http_list_named(response, "Vary");
    for (struct slice name; http_list_next(&names, &name);) {
        if (!slice_is_any_case(name, "Accept-Encoding") &&
            !http_list_has_item(stored, "Vary", name))
            return true;
    }
    return false;
}

static bool agree_in_validators(const struct http_head *response, const struct http_head *stored)
{
    return agree_in(response, stored, "ETag") &&
           (has_strong_tag(response) || agree_in(response, stored, "Last-Modified"));
}

bool response_has_validators_of(const struct http_head *response, const struct object *sliced)
{
    struct http_parsed stored;
    object_read_head(sliced, &stored);
    return agree_in_validators(response, &stored.head);
}

/* Unlike a strong tag, a date does not tell one user's variant from another's. */
bool response_is_version_of(const struct http_head *response, uint64_t length,
                            const struct object *sliced)
{
    struct http_parsed stored;
    object_read_head(sliced, &stored);
    return length == slicing_of(sliced).length && agree_in_validators(response, &stored.head) &&
           agree_in(response, &stored.head, "Content-Encoding") &&
           (has_strong_tag(response) || !varies_on_more(response, &stored.head));
}
