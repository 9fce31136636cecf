/* An in-memory hash table of short links, by code. Any thread may call link_index_hit. All other
 * functions are for the one thread that owns the index. As the only writer, that thread reads
 * without locks, and grows a shard by building a larger copy and swapping it in. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/arena.h"
#include "base/macros.h"

#define LINK_SHARDS 256

struct short_link {
    uint64_t hash;
    _Atomic uint64_t hits;
    uint64_t saved_hits;
    uint16_t code_length;
    uint16_t url_length;
    bool is_given;    /* under a counter, it is the code that adding its URL gave */
    bool has_aliases; /* for url_index.c: its URL may have other codes there */
    char bytes[];
};

struct link_slots {
    struct short_link **items;
    size_t count; /* a power of two, or 0 */
};

struct link_shard {
    pthread_mutex_t lock;
    struct link_slots slots;
    size_t used;
};

struct link_index {
    struct link_shard shards[LINK_SHARDS];
    _Atomic size_t count;
};

struct link_list {
    struct short_link **items;
    size_t count;
};

/* A zeroed cursor is at the start of the index. */
struct link_cursor {
    size_t shard;
    size_t slot;
};

/* Returns a link that the caller must free(), or NULL if out of memory. The code and the URL must
 * be within the limits of code.h. */
struct short_link *short_link_create(struct slice code, struct slice url, uint64_t hits);

static inline struct slice short_link_code(const struct short_link *link)
{
    return (struct slice){link->bytes, link->code_length};
}

static inline struct slice short_link_url(const struct short_link *link)
{
    return (struct slice){link->bytes + link->code_length, link->url_length};
}

void link_index_init(struct link_index *index);
void link_index_clear(struct link_index *index);

/* Counts a hit and returns a copy of the target URL. The result is empty if the code is unknown or
 * the arena is out of memory. */
struct slice link_index_hit(struct link_index *index, struct slice code, struct arena *arena);

struct short_link *link_index_find(const struct link_index *index, struct slice code);
struct short_link *link_index_next(const struct link_index *index, struct link_cursor *cursor);

/* Returns the links sorted by code. The caller must free() `items`, which is NULL if out of
 * memory. */
struct link_list link_index_sort(const struct link_index *index);

/* Takes ownership of `link`, whose code must be new. Returns false if `link` is NULL or memory runs
 * out. */
bool link_index_add(struct link_index *index, struct short_link *link);
void link_index_remove(struct link_index *index, struct short_link *link);

/* link_index_reserve makes space for the links of `others`, so that link_index_merge cannot fail to
 * move them in. A link that replaces another inherits its hits. */
bool link_index_reserve(struct link_index *index, const struct link_index *others);
void link_index_merge(struct link_index *index, struct link_index *others);
