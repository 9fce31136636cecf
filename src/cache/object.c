#include "cache/object.h"

#include "base/hash.h"
#include "cache/key.h"
#include "http/h2/block.h"

uint64_t tag_id(struct slice tag)
{
    return hash_bytes(tag);
}

void field_each_tag(const struct http_field *field, void (*visit)(struct slice tag, void *context),
                    void *context)
{
    if (!slice_is_any_case(field->name, "Surrogate-Key") &&
        !slice_is_any_case(field->name, "Cache-Tag"))
        return;
    const char *end = field->value.data + field->value.length;
    for (const char *start = field->value.data, *at = start; at <= end; at++) {
        if (at < end && *at != ' ' && *at != ',' && *at != '\t')
            continue;
        if (at > start)
            visit(slice_between(start, at), context);
        start = at + 1;
    }
}

struct tags {
    size_t count;
    uint64_t items[MAX_TAGS];
    bool are_too_many;
};

static void collect_tag(struct slice tag, void *context)
{
    struct tags *tags = context;
    uint64_t id = tag_id(tag);
    ARRAY_EACH (known, *tags) {
        if (*known == id)
            return;
    }
    tags->are_too_many |= tags->count == MAX_TAGS;
    if (!tags->are_too_many)
        tags->items[tags->count++] = id;
}

bool object_pack_fields(const struct http_head *response, struct text *out)
{
    ARRAY_EACH (field, response->fields) {
        if (field->kind != FIELD_CONTENT_LENGTH && !slice_is_any_case(field->name, "Age"))
            http_block_add_field(out, field);
    }
    return !out->failed && response->fields.count < MAX_STORED_FIELDS;
}

static size_t size_of(size_t levels, size_t tag_count, size_t text_length)
{
    return sizeof(struct object) + levels * sizeof(struct object *) +
           tag_count * sizeof(struct tag_entry) + text_length;
}

/* Each level of the skip list holds a quarter of the one below. The hash is keyed. */
static uint8_t levels_for(uint64_t hash)
{
    return 1 + __builtin_ctzll(hash >> 36 | 1ULL << 2 * (MAX_LEVELS - 1)) / 2;
}

struct object *object_create(struct budget *budget, const struct object_draft *draft)
{
    struct tags tags = {.count = 0};
    struct slice fields = draft->texts[TEXT_FIELDS];
    for (struct http_field field; http_block_next(&fields, &field);)
        field_each_tag(&field, collect_tag, &tags);
    size_t length = 0;
    for (size_t i = 0; i < OBJECT_TEXT_COUNT; i++)
        length += draft->texts[i].length;
    uint8_t levels = levels_for(draft->hash);
    struct object *object =
        tags.are_too_many ? NULL : budget_allocate(budget, size_of(levels, tags.count, length));
    if (!object)
        return NULL;
    *object = (struct object){.refs = 1,
                              .levels = levels,
                              .status = draft->status,
                              .tag_count = tags.count,
                              .hash = draft->hash,
                              .source = draft->source,
                              .budget = budget,
                              .freshness = draft->freshness};
    list_init(&object->unwritten_link);
    for (size_t i = 0; i < tags.count; i++)
        object_tag_entries(object)[i] = (struct tag_entry){.tag = tags.items[i], .object = object};
    for (size_t i = 0, end = 0; i < OBJECT_TEXT_COUNT; i++) {
        object->text_ends[i] = end += draft->texts[i].length;
        if (draft->texts[i].length > 0)
            memcpy((char *)object_text(object, i).data, draft->texts[i].data,
                   draft->texts[i].length);
    }
    return object;
}

struct object *object_retain(struct object *object)
{
    if (object)
        atomic_fetch_add_explicit(&object->refs, 1, memory_order_relaxed);
    return object;
}

void object_release(struct object *object)
{
    if (!object || atomic_fetch_sub_explicit(&object->refs, 1, memory_order_acq_rel) > 1)
        return;
    body_release(object->body);
    budget_free(object->budget, object,
                size_of(object->levels, object->tag_count, object->text_ends[TEXT_FIELDS]));
}

bool object_suits(const struct object *object, const struct http_head *request)
{
    struct text variant = {0};
    vary_describe(object_text(object, TEXT_VARY), request, &variant);
    bool suits =
        !variant.failed && slice_equal(text_slice(&variant), object_text(object, TEXT_VARIANT));
    text_free(&variant);
    return suits;
}

void object_read_head(const struct object *object, struct http_parsed *parsed)
{
    struct http_head *head = &parsed->head;
    unsigned status = object_is_sliced(object) ? 200 : object->status;
    *head = (struct http_head){.status = status,
                               .reason = slice_of(http_status_reason(status)),
                               .fields.items = parsed->fields};
    struct slice rest = object_text(object, TEXT_FIELDS);
    if (object_is_sliced(object)) /* the first field is the cache's own */
        http_block_next(&rest, &(struct http_field){0});
    for (struct http_field field;
         head->fields.count < MAX_STORED_FIELDS && http_block_next(&rest, &field);)
        http_head_add(head, field);
}

/* These fields describe the stored body, which a 304 does not change. */
static bool is_kept_as_stored(const struct http_field *field)
{
    static const char *const names[] = {"ETag", "Content-Encoding", "Content-MD5", "Content-Range"};
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        if (slice_is_any_case(field->name, names[i]))
            return true;
    }
    return field->kind == FIELD_CONTENT_LENGTH;
}

bool object_merge_head(const struct object *object, const struct http_head *update,
                       struct http_parsed *parsed)
{
    struct http_head *head = &parsed->head;
    object_read_head(object, parsed);
    http_head_remove(head, slice_of("Date"));
    ARRAY_EACH (field, update->fields) {
        if (!is_kept_as_stored(field))
            http_head_remove(head, field->name);
    }
    if (head->fields.count + update->fields.count > HTTP_MAX_FIELDS)
        return false;
    ARRAY_EACH (field, update->fields) {
        if (!is_kept_as_stored(field))
            http_head_add(head, *field);
    }
    return true;
}

struct freshness object_freshness(const struct object *object, nanos now)
{
    struct freshness freshness = object->freshness;
    if (atomic_load_explicit(&object->is_marked_stale, memory_order_relaxed))
        freshness.lifetime = MIN(freshness.lifetime, freshness_age(&freshness, now));
    return freshness;
}

bool object_has_tag(const struct object *object, uint64_t tag)
{
    for (size_t i = 0; i < object->tag_count; i++) {
        if (object_tag_entries(object)[i].tag == tag)
            return true;
    }
    return false;
}
