/* Each address is in two lists. One has all the addresses of its port. The other has the wildcards
 * of its port if it is a wildcard, and otherwise the addresses that are equal to it. */
#include "base/address_index.h"

#include <stdio.h>

struct address_entry {
    struct address_entry *next;
    const struct address *address;
    void *item;
    size_t number;
};

struct entry_list {
    struct address_entry *first;
    struct address_entry *last;
};

static bool may_be_wildcard(const struct address *address)
{
    struct ip ip = ip_of(address);
    return !address_is_unix(address) &&
           (!ip_is_known(&ip) || (ip_is_v4(&ip) && ip.bits.s6_addr32[3] == 0));
}

static struct address_text port_key(const char *list, const struct address *address)
{
    struct address_text key;
    snprintf(key.string, sizeof key.string, "%s %u", list, address_port(address));
    return key;
}

static void free_table(void *table)
{
    table_free(table);
}

static void append(struct address_index *index, const char *key, struct address_entry entry)
{
    struct arena *arena = index->arena;
    if (index->lists.capacity == 0 && !arena_adopt(arena, &index->lists, free_table))
        return;
    struct entry_list *list = table_get(&index->lists, slice_of(key));
    if (!list && (list = arena_allocate(arena, 1, sizeof *list)))
        arena->failed |= !table_put(&index->lists, ARENA_JOIN(arena, slice_of(key)), list);
    struct address_entry *kept = arena_take(arena, sizeof *kept);
    if (!list || !kept)
        return;
    *kept = entry;
    *(list->last ? &list->last->next : &list->first) = kept;
    list->last = kept;
}

void address_index_add(struct address_index *index, const struct address *address, void *item)
{
    struct address_entry entry = {NULL, address, item, index->count++};
    struct address_text key =
        may_be_wildcard(address) ? port_key("wildcards", address) : address_format(address);
    append(index, key.string, entry);
    append(index, port_key("all", address).string, entry);
}

static const struct address_entry *first_of(const struct address_index *index,
                                            struct address_text key)
{
    const struct entry_list *list = table_get(&index->lists, slice_of(key.string));
    return list ? list->first : NULL;
}

struct address_search address_index_search(const struct address_index *index,
                                           const struct address *address)
{
    if (may_be_wildcard(address))
        return (struct address_search){address, {first_of(index, port_key("all", address))}};
    return (struct address_search){address,
                                   {first_of(index, address_format(address)),
                                    first_of(index, port_key("wildcards", address))}};
}

void *address_search_next(struct address_search *search)
{
    const struct address_entry **next = search->next;
    while (next[0] || next[1]) {
        size_t earlier = !next[0] || (next[1] && next[1]->number < next[0]->number);
        const struct address_entry *entry = next[earlier];
        next[earlier] = entry->next;
        if (address_overlaps(search->address, entry->address))
            return entry->item;
    }
    return NULL;
}
