#include "cache/disk/index.h"

#include <stdlib.h>

#define MIN_WIDTH 8

static size_t entry_size(const struct summary *summary)
{
    return sizeof(struct disk_entry) + summary->filter_words * sizeof(uint64_t);
}

struct disk_entry *disk_entry_create(const struct summary *summary, const uint64_t *filter)
{
    struct disk_entry *entry = malloc(entry_size(summary));
    if (!entry)
        return NULL;
    *entry = (struct disk_entry){.summary = *summary};
    memcpy(entry->filter, filter, summary->filter_words * sizeof *filter);
    list_init(&entry->queue_link);
    return entry;
}

static size_t table_number(uint64_t key)
{
    return key / (UINT64_MAX / DISK_TABLE_COUNT + 1);
}

/* The secret keeps a client from choosing keys that share a bucket. */
static struct disk_entry **bucket_of(const struct disk_index *index, uint64_t key)
{
    const struct disk_table *table = &index->tables[table_number(key)];
    return &table->buckets[(key * (index->secret | 1)) >> 32 & (table->width - 1)];
}

static void link_entry(struct disk_index *index, struct disk_entry *entry)
{
    struct disk_entry **bucket = bucket_of(index, entry->summary.key);
    entry->next_in_bucket = *bucket;
    *bucket = entry;
}

/* If memory runs out, the old buckets stay in use and are only slower. */
static void resize(struct disk_index *index, struct disk_table *table, size_t width)
{
    struct disk_table old = *table;
    struct disk_entry **buckets = calloc(width, sizeof(struct disk_entry *));
    if (!buckets)
        return;
    *table = (struct disk_table){buckets, width, old.count};
    index->bytes += (width - old.width) * sizeof(struct disk_entry *);
    for (size_t i = 0; i < old.width; i++) {
        for (struct disk_entry *next = old.buckets[i], *entry; (entry = next);) {
            next = entry->next_in_bucket;
            link_entry(index, entry);
        }
    }
    free(old.buckets);
}

static bool are_rivals(const struct summary *a, const struct summary *b)
{
    return a->source == b->source && (a->vary != b->vary || a->variant == b->variant);
}

static void remove_outdated(struct disk_index *index, struct disk_entry *added)
{
    struct disk_entry *oldest = added;
    size_t count = 0;
    for (struct disk_entry *other = disk_index_first(index, added->summary.key); other;
         other = disk_index_next(other)) {
        if (other != added && are_rivals(&other->summary, &added->summary))
            disk_index_remove(index, other->summary.number < added->summary.number ? other : added);
        else if (other->summary.number < oldest->summary.number)
            oldest = other;
        count += !other->is_removed;
    }
    if (count > MAX_VARIANTS)
        disk_index_remove(index, oldest);
}

/* An entry that finds no table is removed at once, so that its file is still deleted. */
void disk_index_add(struct disk_index *index, struct disk_entry *entry)
{
    struct disk_table *table = &index->tables[table_number(entry->summary.key)];
    if (table->count >= table->width)
        resize(index, table, MAX(MIN_WIDTH, 2 * table->width));
    table->count++;
    index->count += entry->summary.kind != KIND_SLICE;
    index->bytes += budget_cost(entry_size(&entry->summary));
    if (table->width == 0) {
        disk_index_remove(index, entry);
        return;
    }
    link_entry(index, entry);
    remove_outdated(index, entry);
}

void disk_index_delete(struct disk_index *index, struct disk_entry *entry)
{
    struct disk_table *table = &index->tables[table_number(entry->summary.key)];
    struct disk_entry **link = table->width > 0 ? bucket_of(index, entry->summary.key) : NULL;
    while (link && *link && *link != entry)
        link = &(*link)->next_in_bucket;
    if (link && *link)
        *link = entry->next_in_bucket;
    index->bytes -= budget_cost(entry_size(&entry->summary));
    free(entry);
    if (--table->count < table->width / 4 && table->width > MIN_WIDTH)
        resize(index, table, table->width / 2);
}

static void remove_entry(struct disk_entry *entry, void *index)
{
    disk_index_remove(index, entry);
}

void disk_index_clear(struct disk_index *index)
{
    disk_index_each(index, remove_entry, index);
    for (struct disk_entry *entry; (entry = index->removed);) {
        index->removed = entry->next_removed;
        free(entry);
    }
    for (size_t i = 0; i < DISK_TABLE_COUNT; i++) {
        free(index->tables[i].buckets);
        index->tables[i] = (struct disk_table){0};
    }
    index->bytes = 0;
}

void disk_index_remove(struct disk_index *index, struct disk_entry *entry)
{
    if (entry->is_removed)
        return;
    entry->is_removed = true;
    entry->next_removed = index->removed;
    index->removed = entry;
    index->count -= entry->summary.kind != KIND_SLICE;
}

bool disk_index_remove_key(struct disk_index *index, uint64_t key)
{
    struct disk_entry *first = disk_index_first(index, key);
    for (struct disk_entry *entry = first; entry; entry = disk_index_next(entry))
        disk_index_remove(index, entry);
    return first != NULL;
}

static struct disk_entry *find_rival(const struct disk_index *index, const struct summary *summary)
{
    struct disk_entry *entry = disk_index_first(index, summary->key);
    while (entry && !are_rivals(&entry->summary, summary))
        entry = disk_index_next(entry);
    return entry;
}

bool disk_index_has_rival(const struct disk_index *index, const struct summary *summary)
{
    return find_rival(index, summary) != NULL;
}

void disk_index_remove_rivals(struct disk_index *index, const struct summary *summary)
{
    for (struct disk_entry *rival; (rival = find_rival(index, summary));)
        disk_index_remove(index, rival);
}

static struct disk_entry *first_from(struct disk_entry *entry, uint64_t key)
{
    while (entry && (entry->summary.key != key || entry->is_removed))
        entry = entry->next_in_bucket;
    return entry;
}

struct disk_entry *disk_index_first(const struct disk_index *index, uint64_t key)
{
    return index->tables[table_number(key)].width > 0 ? first_from(*bucket_of(index, key), key)
                                                      : NULL;
}

struct disk_entry *disk_index_next(const struct disk_entry *entry)
{
    return first_from(entry->next_in_bucket, entry->summary.key);
}

struct disk_entry *disk_index_find(const struct disk_index *index, uint64_t key, uint64_t number)
{
    struct disk_entry *entry = disk_index_first(index, key);
    while (entry && entry->summary.number != number)
        entry = disk_index_next(entry);
    return entry;
}

void disk_index_each(struct disk_index *index,
                     void (*visit)(struct disk_entry *entry, void *context), void *context)
{
    enum {
        LOOK_AHEAD = 16
    };
    for (const struct disk_table *table = index->tables; table < index->tables + DISK_TABLE_COUNT;
         table++) {
        for (size_t i = 0; i < table->width; i++) {
            __builtin_prefetch(table->buckets[(i + LOOK_AHEAD) & (table->width - 1)]);
            for (struct disk_entry *entry = table->buckets[i]; entry;
                 entry = entry->next_in_bucket) {
                if (!entry->is_removed)
                    visit(entry, context);
            }
        }
    }
}
