/* Cache lookups, and the fetch that follows a miss. A fill is one response that is arriving from
 * the origin. It has one writer and any number of readers, which may be on any worker. The shard's
 * lock guards a fill, and these functions take that lock themselves. */
#pragma once

#include "cache/cache.h"
#include "cache/purge.h"

enum fill_state {
    FILL_WAITING, /* for the response head */
    FILL_STREAMING,
    FILL_COMPLETE,
    FILL_TRUNCATED,

    /* In these states the fill ended before a response head arrived. */
    FILL_UNCACHEABLE, /* each reader sends its own request to the origin */
    FILL_FAILED,      /* each reader serves a stale object if allowed, or else asks the origin */
    FILL_ABANDONED,   /* each reader repeats its lookup */
};

/* One client's position in a body that is stored or still arriving. A zeroed reader is closed. */
struct cache_reader {
    struct fill *fill; /* NULL for a stored body */
    struct body *body;
    uint64_t body_start; /* the offset of `body` in the whole response body */
    uint64_t position;
    enum {
        LENT_NOTHING,
        LENT_FROM_MEMORY,
        LENT_FROM_READ
    } lent;                 /* by the last reader_read */
    bool has_failed;        /* the body's file could not be read */
    bool has_checked_file;  /* the lookup has just found the body's file intact and in memory */
    struct body_read *read; /* of the bytes at `position`, or of those that are lent */
    struct disk_wait *disk_wait; /* while a lookup waits for the disk */
    char *buffer; /* set up by the owner: CONN_SCRATCH_SIZE bytes, for reading an object's file */
    struct list link;
    struct wakeup wakeup; /* set up by the owner; sent when there may be more to read */
};

struct query {
    struct slice key;
    uint64_t hash;
    uint64_t source;
    const struct http_head *request;
    struct directives directives;
    struct slice vary; /* the Vary names of an earlier response, if known */
    nanos now;
    bool may_fetch; /* the request may start a fill */
    bool may_wait;
};

struct lookup {
    bool is_pending; /* the disk has yet to answer; look up again after the reader's wakeup */
    bool is_from_disk;
    struct object *object; /* the request's variant, usable or not; the caller releases it */
    enum usability usability;
    bool has_other_variants;
    bool was_uncacheable; /* the last response for this key was uncacheable */
    struct fill *fill;    /* a new fill that the caller must write, or NULL */
};

/* If a fill in progress can answer the request, `reader` joins that fill. */
struct lookup cache_look_up(struct cache *cache, const struct query *query,
                            struct cache_reader *reader);

enum presence {
    IS_ABSENT,
    IS_ARRIVING,
    IS_STORED,
};

/* These are for keys that have no variants, and never wait for the disk. cache_open_fill returns a
 * fill that others may join and that the caller must write, or NULL unless the key is absent. */
enum presence cache_presence_of(struct cache *cache, const struct query *query);
struct fill *cache_open_fill(struct cache *cache, const struct query *query);

/* Returns a fill that only passes bytes to `reader`, or NULL if out of memory. */
struct fill *cache_open_passing_fill(struct cache *cache, struct cache_reader *reader);

/* Joins a fill that the caller writes, before fill_begin. */
void fill_add_reader(struct fill *fill, struct cache_reader *reader);

/* The writer's functions. Its last call is fill_write with `is_last`, or fill_abort. The wakeup
 * given to fill_set_wakeup is sent when a congested fill may have space again, or a reader joins.
 */

/* Supplies the response head, and the body's length or UINT64_MAX. If this returns false, the fill
 * has ended and must not be used. `own`, if not NULL, joins as a reader. An object that already has
 * a body completes the fill at once. */
bool fill_begin(struct fill *fill, struct object *object, uint64_t length,
                struct cache_reader *own);
/* Does the work of fill_begin for a passing fill, however full the cache is. */
bool fill_begin_passing(struct fill *fill);
/* Marks the response as too large to store. The fill's current readers still receive it. */
void fill_pass(struct fill *fill);
void fill_set_wakeup(struct fill *fill, struct wakeup *wakeup);
void fill_write(struct fill *fill, struct slice data, bool is_last);
void fill_abort(struct fill *fill, enum fill_state why);

struct fill_needs {
    bool has_readers;
    bool is_wanted;    /* by a reader, or to be stored */
    bool is_congested; /* the body will not be stored, and no more of it should be fetched yet */
};

struct fill_needs fill_needs(struct fill *fill);

/* The readers' functions. */

struct fill_status {
    enum fill_state state;
    struct object *object; /* NULL until the head arrives; valid until reader_close */
    uint64_t length;       /* of the body; UINT64_MAX while unknown */
    struct body *whole;    /* the body to be stored, once all of it has arrived */
    unsigned origin_status;
    bool will_be_stored; /* the response is still arriving, and will be stored */
};

struct fill_status reader_status(struct cache_reader *reader);

/* Returns up to `max` bytes and advances the reader. If it returns none while the state is
 * FILL_STREAMING, the reader's wakeup will be sent. The bytes are valid until the next call of any
 * function below. */
struct slice reader_read(struct cache_reader *reader, uint64_t max, enum fill_state *state);

/* Like reader_read, for a body in an object's file, but only says where the bytes are. Returns how
 * many there are, or 0 if they must be read because sending them could wait for the disk. */
size_t reader_find_in_file(struct cache_reader *reader, uint64_t max, struct file_part *part);

/* Call this before waiting for the client, so that the body can be spilled meanwhile. */
void reader_return_bytes(struct cache_reader *reader);

/* If the fill's chunks have been copied into one body, moves the reader there so that the chunks
 * can be freed. The fill must have its head. */
void reader_leave_chunks(struct cache_reader *reader);

void reader_close(struct cache_reader *reader);

/* Stops fills in progress from storing what the selector matches. The caller holds the shard's
 * lock. */
void fills_invalidate(struct cache_shard *shard, const struct selector *selector);
