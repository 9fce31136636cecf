/* Keeps the objects of recent hits from disk, each with its head in memory and its file open. That
 * saves the next hit a fifth of its work. One table serves every cache. Like idle connections to
 * backends, the files use only descriptors that nothing else needs. Any thread may call these, and
 * none of them waits for the disk. */
#pragma once

#include "cache/disk/disk.h"

/* Returns the object of the tier's file with this number, which the caller releases; or NULL. */
struct object *open_objects_find(struct disk_cache *disk, uint64_t number);

/* Does nothing if memory or descriptors are short, or if the file has been removed. */
void open_objects_keep(struct disk_cache *disk, const struct summary *summary,
                       struct object *object);

void open_objects_forget(struct disk_cache *disk, uint64_t number);
void open_objects_forget_all(void);

/* Forgets every object, and keeps none for a while. */
void open_objects_free_descriptors(void);
