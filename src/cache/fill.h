/* Looking a request up, and the fetch that follows a miss. A fill is one response on its way from
 * the origin: one exchange feeds it, and any number, on any worker, read it as it arrives. Its
 * shard's lock guards it, and these functions take that themselves. */
#pragma once

#include "cache/cache.h"
#include "cache/purge.h"

enum fill_state {
    FILL_WAITING, /* for a head */
    FILL_STREAMING,
    FILL_COMPLETE,
    FILL_TRUNCATED,

    /* It ended before a head. Its readers: */
    FILL_UNCACHEABLE, /* each ask the origin themselves */
    FILL_FAILED,      /* the same, unless they have a stale object that covers an error */
    FILL_ABANDONED,   /* look again */
};

/* One client's place in a body, whether that is stored or still arriving. Zeroed, it has none. */
struct cache_reader {
    struct fill *fill; /* NULL for a stored body */
    struct body *body;
    uint64_t body_start; /* where `body` lies in the whole */
    uint64_t position;
    struct list link;
    struct wakeup wakeup; /* the owner sets it up; it rings whenever its fill has news */
};

struct query {
    struct slice key;
    uint64_t hash;
    uint64_t source;
    const struct http_head *request;
    struct directives directives;
    struct slice vary; /* as an earlier answer had it, if that is known */
    nanos now;
    bool may_fetch; /* and so store */
    bool may_wait;
};

struct lookup {
    struct object *object; /* held; the request's variant, whether it is usable or not */
    enum usability usability;
    bool has_other_variants;
    bool was_uncacheable; /* the last answer for this key */
    struct fill *fill;    /* for the caller to feed */
};

/* If another's fetch will serve, `reader` joins its fill. */
struct lookup cache_look_up(struct cache *cache, const struct query *query,
                            struct cache_reader *reader);

/* For the one who feeds it. It ends with the last piece, or else with fill_give_up, and either is
 * the last call. `bell` rings when a fill that was congested has room. */

/* Offers a head, and a length or UINT64_MAX. With false, nobody is to be fed, and it is given up.
 * `own`, if any, joins as a reader. An object that has a body is whole at once. */
bool fill_begin(struct fill *fill, struct object *object, uint64_t length,
                struct cache_reader *own);
/* What has begun is too large to store, and only goes to the readers that it has. */
void fill_pass(struct fill *fill);
void fill_set_wakeup(struct fill *fill, struct wakeup *wakeup);
void fill_write(struct fill *fill, struct slice data, bool is_last);
void fill_abort(struct fill *fill, enum fill_state why);

struct fill_needs {
    bool has_readers;
    bool is_wanted;    /* by them or by the cache */
    bool is_congested; /* it has outgrown max_object, and waits for its slowest reader */
};

struct fill_needs fill_needs(struct fill *fill);

/* For readers. */

struct fill_status {
    enum fill_state state;
    struct object *object; /* once it has a head; it lasts until the reader leaves */
    uint64_t length;       /* UINT64_MAX if that is not known yet */
    struct body *whole;    /* the body that is stored or about to be, once it has all come */
    unsigned origin_status;
    bool will_be_stored; /* it is still arriving, and will be stored */
};

struct fill_status reader_status(struct cache_reader *reader);

/* The bytes at its position that have arrived, which last until the next call. */
struct slice reader_read(struct cache_reader *reader, uint64_t max, enum fill_state *state);

void reader_close(struct cache_reader *reader);

/* For purges, which hold the shard's lock: no fetch that has begun may store what is selected. */
void fills_invalidate(struct cache_shard *shard, const struct selector *selector);
