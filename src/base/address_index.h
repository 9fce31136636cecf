/* Finds, among many socket addresses, those that overlap a given one. A zeroed index with an arena
 * is empty. One thread at a time. */
#pragma once

#include "base/address.h"
#include "base/arena.h"
#include "base/table.h"

struct address_index {
    struct arena *arena; /* owns the index's memory, and records a failed allocation */
    struct table lists;
    size_t count;
};

struct address_search {
    const struct address *address;
    const struct address_entry *next[2];
};

/* The index keeps both pointers. `item` must not be NULL. */
void address_index_add(struct address_index *index, const struct address *address, void *item);

struct address_search address_index_search(const struct address_index *index,
                                           const struct address *address);

/* Returns the item of the next overlapping address, in the order they were added, or NULL. */
void *address_search_next(struct address_search *search);
