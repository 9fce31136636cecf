/* Purges and refreshes objects in the disk tier. A URL is found by its hash. For a prefix or a tag,
 * every entry's purge filter is tested, and the files that pass are read to make sure. */
#include "cache/disk/internal.h"
#include "cache/disk/read.h"

struct sweep {
    struct disk_cache *disk;
    const struct purge *purge;
    struct {
        uint64_t items[MAX_TAGS];
        size_t count;
    } sought; /* in the filters; if it is full, every file is read */
    bool selects_all;
    size_t count;
};

static void purge_entry(struct sweep *sweep, struct disk_entry *entry)
{
    if (!sweep->purge->is_soft) {
        tier_remove(sweep->disk, entry);
        sweep->count++;
    } else if (entry->summary.state == FILE_IS_AS_WRITTEN) {
        tier_set_state(sweep->disk, entry, FILE_IS_REFRESHED);
        sweep->count++;
    }
}

static bool may_be_selected(const struct sweep *sweep, const struct disk_entry *entry)
{
    ARRAY_EACH (item, sweep->sought) {
        if (purge_filter_has(entry->filter, entry->summary.filter_words, *item))
            return true;
    }
    return sweep->sought.count == MAX_TAGS;
}

static bool is_selected(const struct purge *purge, const struct object *object)
{
    ARRAY_EACH (selector, purge->selectors) {
        if (selector->kind == SELECT_TAG
                ? object_has_tag(object, tag_id(selector->text))
                : selector_matches_key(selector, object_text(object, TEXT_KEY)))
            return true;
    }
    return false;
}

/* A file that cannot be read might match, so it is removed. */
static void sweep_entry(struct disk_entry *entry, void *context)
{
    struct sweep *sweep = context;
    struct disk_cache *disk = sweep->disk;
    if (entry->summary.kind == KIND_SLICE || !may_be_selected(sweep, entry))
        return;
    if (sweep->selects_all) {
        purge_entry(sweep, entry);
        return;
    }
    struct object *object =
        read_unverified(disk, disk->tier.folder->fd, disk_entry_name(entry).string);
    if (!object)
        tier_remove(disk, entry);
    else if (is_selected(sweep->purge, object))
        purge_entry(sweep, entry);
    object_release(object);
}

size_t tier_purge(struct disk_cache *disk, const struct purge *purge)
{
    struct disk_index *index = &disk->tier.index;
    struct sweep sweep = {disk, purge, .count = 0};
    ARRAY_EACH (selector, purge->selectors) {
        sweep.selects_all |= selector->kind == SELECT_PREFIX && selector->text.length == 0;
        if (selector->kind == SELECT_URL) {
            for (struct disk_entry *entry = disk_index_first(index, summary_key_of(selector->text));
                 entry; entry = disk_index_next(entry))
                purge_entry(&sweep, entry);
        } else if (sweep.sought.count < MAX_TAGS) {
            sweep.sought.items[sweep.sought.count++] = purge_filter_item(selector);
        }
    }
    if (sweep.sought.count > 0)
        disk_index_each(index, sweep_entry, &sweep);
    return sweep.count;
}
