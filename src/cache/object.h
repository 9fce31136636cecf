/* One stored response: its key, its fields and its places in the indexes, in one block. Once others
 * can see it, only what its shard's lock guards changes. Any thread may hold and release one. */
#pragma once

#include "cache/body.h"
#include "cache/policy.h"
#include "http/parsed.h"

#define MAX_TAGS 256
#define MAX_LEVELS 12

/* The most fields that an object has, which leaves room for those of a hit. */
#define MAX_STORED_FIELDS (HTTP_MAX_FIELDS - 8)

/* The object's place among those with one tag. */
struct tag_entry {
    uint64_t tag;
    struct tag_entry *next;
    struct tag_entry **link;
    struct object *object;
};

enum object_text {
    TEXT_KEY,
    TEXT_VARY,    /* the names of the request's fields that it depends on */
    TEXT_VARIANT, /* and what they said */
    TEXT_FIELDS,  /* as http/block.h packs them */
    OBJECT_TEXT_COUNT,
};

struct object {
    atomic_uint refs;
    atomic_bool is_marked_stale;
    uint8_t levels;
    uint16_t status;
    uint16_t tag_count;

    /* Under the shard's lock. */
    uint8_t uses;
    bool is_stored : 1;
    bool is_in_main_queue : 1; /* it was asked for again while on probation */
    struct object *next_in_bucket;
    struct list queue_link;

    /* Under the lock of the cache's folder. */
    struct list unwritten_link;
    uint64_t file_number; /* 0 if it has no file */

    uint64_t hash;   /* of the key */
    uint64_t source; /* stands for where the route sends requests */
    struct budget *budget;
    struct body *body; /* NULL while it is on its way */
    struct freshness freshness;
    uint32_t text_ends[OBJECT_TEXT_COUNT];
    struct object *next[]; /* in the order of keys; then come the postings, and the texts */
};

struct object_draft {
    uint64_t hash;
    uint64_t source;
    unsigned status;
    struct freshness freshness;
    struct slice texts[OBJECT_TEXT_COUNT];
};

/* Packs the fields that are worth storing. False if they are too many. */
bool object_pack_fields(const struct http_head *response, struct text *out);

/* With one holder and no body. NULL without memory, or if it has too many tags. */
struct object *object_create(struct budget *budget, const struct object_draft *draft);

/* Both accept NULL. */
struct object *object_retain(struct object *object);
void object_release(struct object *object);

static inline struct tag_entry *object_tag_entries(const struct object *object)
{
    return (struct tag_entry *)(object->next + object->levels);
}

static inline struct slice object_text(const struct object *object, enum object_text which)
{
    const char *texts = (const char *)(object_tag_entries(object) + object->tag_count);
    return slice_between(texts + (which > 0 ? object->text_ends[which - 1] : 0),
                         texts + object->text_ends[which]);
}

/* Its status and fields, which point into it. */
void object_read_head(const struct object *object, struct http_parsed *parsed);

/* The same, brought up to date by a 304 (RFC 9111, 3.2). False if that makes too many fields. */
bool object_merge_head(const struct object *object, const struct http_head *update,
                       struct http_parsed *parsed);

/* As it stands now: `cache refresh` ends a lifetime early. */
struct freshness object_freshness(const struct object *object, nanos now);

uint64_t tag_id(struct slice tag);
bool object_has_tag(const struct object *object, uint64_t tag);

/* Calls `visit` for each tag of a Surrogate-Key or Cache-Tag field, and ignores any other field. */
void field_each_tag(const struct http_field *field, void (*visit)(struct slice tag, void *context),
                    void *context);
