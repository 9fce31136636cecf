/* One stored response: its key, its header fields and its index nodes, in one allocation. Once an
 * object is published, only the fields marked as atomic or guarded by a lock change. Any thread may
 * retain and release an object. */
#pragma once

#include "cache/body.h"
#include "cache/policy.h"
#include "http/parsed.h"

#define MAX_TAGS 256
#define MAX_LEVELS 12
#define MAX_VARIANTS 32

/* The most header fields in an object. The margin is for the fields that are added to a hit. */
#define MAX_STORED_FIELDS (HTTP_MAX_FIELDS - 8)

/* An object with this status holds only the head of a 200, whose body is stored in slices. No
 * origin's 206 is stored as it came. See slicing.h. */
#define SLICED_STATUS 206

/* The key of one such slice starts like this, as no URL does. */
#define SLICE_KEY_PREFIX "slice "

/* A node in the index's hash chain for one of an object's tags. */
struct tag_entry {
    uint64_t tag;
    struct tag_entry *next;
    struct tag_entry **link;
    struct object *object;
};

enum object_text {
    TEXT_KEY,
    TEXT_VARY,    /* the names of the request fields that the response varies on */
    TEXT_VARIANT, /* the request's values for those fields */
    TEXT_FIELDS,  /* as http/h2/block.h packs them */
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
    bool is_in_main_queue : 1; /* requested again while in the small queue */
    uint8_t disk_epoch;        /* the disk tier's epoch when it was last told of a hit */
    struct object *next_in_bucket;
    struct list queue_link;

    /* Under the lock of the disk cache. */
    struct list unwritten_link;
    uint64_t file_number; /* 0 if it has no file */

    uint64_t hash;   /* of the key */
    uint64_t source; /* a hash of where the route sends requests */
    struct budget *budget;
    struct body *body; /* NULL while the body is arriving */
    struct freshness freshness;
    uint32_t text_ends[OBJECT_TEXT_COUNT];
    struct object *next[]; /* the skip list; the tag entries and the texts follow it */
};

struct object_draft {
    uint64_t hash;
    uint64_t source;
    unsigned status;
    struct freshness freshness;
    struct slice texts[OBJECT_TEXT_COUNT];
};

/* Packs a response's fields, except Content-Length and Age. Returns false if there are too many, or
 * if out of memory. */
bool object_pack_fields(const struct http_head *response, struct text *out);

/* Returns an object with one reference and no body, or NULL if out of memory or over MAX_TAGS. */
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

static inline bool object_is_sliced(const struct object *object)
{
    return object->status == SLICED_STATUS;
}

static inline bool object_is_slice(const struct object *object)
{
    return slice_starts_with(object_text(object, TEXT_KEY), SLICE_KEY_PREFIX);
}

/* Whether the object stays in memory only until it has been written to the disk tier. */
static inline bool object_belongs_on_disk(const struct object *object)
{
    return object_is_sliced(object) || object_is_slice(object) || object->body->file;
}

/* About how much memory the object takes, with its body. */
static inline size_t object_weight(const struct object *object)
{
    return sizeof *object + object->text_ends[TEXT_FIELDS] +
           (object->body->file ? 0 : object->body->length);
}

/* Whether the request has the object's values for the fields that the object varies on. */
bool object_suits(const struct object *object, const struct http_head *request);

/* Unpacks the object's status and fields. The fields point into the object. */
void object_read_head(const struct object *object, struct http_parsed *parsed);

/* Unpacks the object's head and updates it from a 304 (RFC 9111, 3.2). Returns false if the result
 * has too many fields. */
bool object_merge_head(const struct object *object, const struct http_head *update,
                       struct http_parsed *parsed);

/* The object's freshness, with the lifetime cut short if `cache refresh` has marked it stale. */
struct freshness object_freshness(const struct object *object, nanos now);

uint64_t tag_id(struct slice tag);
bool object_has_tag(const struct object *object, uint64_t tag);

/* Calls `visit` for each tag of a Surrogate-Key or Cache-Tag field, and ignores any other field. */
void field_each_tag(const struct http_field *field, void (*visit)(struct slice tag, void *context),
                    void *context);
