#include "cache/index.h"

#include <stdlib.h>

static void add_to_buckets(struct index *index, struct object *object)
{
    struct object **bucket = &index->buckets[object->hash & (index->width - 1)];
    object->next_in_bucket = *bucket;
    *bucket = object;
    for (size_t i = 0; i < object->tag_count; i++) {
        struct tag_entry *entry = &object_tag_entries(object)[i];
        entry->link = &index->tags[entry->tag & (index->width - 1)];
        entry->next = *entry->link;
        if (entry->next)
            entry->next->link = &entry->next;
        *entry->link = entry;
    }
}

bool index_resize(struct index *index, size_t width)
{
    struct object **buckets = calloc(width, sizeof(struct object *));
    struct tag_entry **tags = calloc(width, sizeof(struct tag_entry *));
    if (!buckets || !tags) {
        free(buckets);
        free(tags);
        return false;
    }
    index_free(index);
    index->width = width;
    index->resizes++;
    index->buckets = buckets;
    index->tags = tags;
    for (struct object *object = index->first[0]; object; object = object->next[0])
        add_to_buckets(index, object);
    return true;
}

void index_free(struct index *index)
{
    free(index->buckets);
    free(index->tags);
}

/* Variants have the same key, so they are ordered by their address in memory. */
static bool comes_before(const struct object *object, struct slice key, const struct object *other)
{
    struct slice own = object_text(object, TEXT_KEY);
    int order = memcmp(own.data, key.data, MIN(own.length, key.length));
    if (order != 0 || own.length != key.length)
        return order != 0 ? order < 0 : own.length < key.length;
    return (uintptr_t)object < (uintptr_t)other;
}

/* Finds, on each level, the pointer to the first object that does not sort before `key` and
 * `object`. */
static void find_links(struct index *index, struct slice key, const struct object *object,
                       struct object **links[MAX_LEVELS])
{
    struct object **row = index->first;
    for (size_t level = MAX_LEVELS; level-- > 0;) {
        while (row[level] && comes_before(row[level], key, object))
            row = row[level]->next;
        links[level] = &row[level];
    }
}

void index_add(struct index *index, struct object *object)
{
    struct object **links[MAX_LEVELS];
    find_links(index, object_text(object, TEXT_KEY), object, links);
    for (size_t level = 0; level < MIN(object->levels, MAX_LEVELS); level++) {
        object->next[level] = *links[level];
        *links[level] = object;
    }
    add_to_buckets(index, object);
}

void index_remove(struct index *index, struct object *object)
{
    struct object **links[MAX_LEVELS];
    find_links(index, object_text(object, TEXT_KEY), object, links);
    for (size_t level = 0; level < MIN(object->levels, MAX_LEVELS); level++)
        *links[level] = object->next[level];

    struct object **link = &index->buckets[object->hash & (index->width - 1)];
    while (*link != object)
        link = &(*link)->next_in_bucket;
    *link = object->next_in_bucket;

    for (size_t i = 0; i < object->tag_count; i++) {
        struct tag_entry *entry = &object_tag_entries(object)[i];
        *entry->link = entry->next;
        if (entry->next)
            entry->next->link = entry->link;
    }
}

struct object *index_seek(struct index *index, struct slice key)
{
    struct object **links[MAX_LEVELS];
    find_links(index, key, NULL, links);
    return *links[0];
}
