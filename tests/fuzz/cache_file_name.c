/* Fuzzes the name of a file in the disk tier. A name that is accepted must be the one that its
 * entry would have, or the file could never be deleted. */
#include "cache/disk/index.h"
#include "support/fuzz.h"

void fuzz(struct slice input, struct arena *arena)
{
    const char *name = exact_copy(ARENA_JOIN(arena, input, {"", 1}), arena).data;
    for (unsigned subfolder = 0; subfolder < SUBFOLDER_COUNT; subfolder++) {
        struct summary summary;
        uint64_t filter[MAX_FILTER_WORDS];
        if (!summary_parse(subfolder, name, &summary, filter))
            continue;
        struct disk_index index = {0};
        struct disk_entry *entry = disk_entry_create(&summary, filter);
        disk_index_add(&index, entry);
        HOLDS(disk_index_find(&index, summary.key, summary.number) == entry);
        struct file_name folder = subfolder_name(subfolder);
        struct file_name path = disk_entry_name(entry);
        HOLDS(slice_is(ARENA_JOIN(arena, slice_of(folder.string), SLICE("/"), slice_of(name)),
                       path.string));
        purge_filter_has(entry->filter, summary.filter_words, summary.key);
        disk_index_clear(&index);
    }
}
