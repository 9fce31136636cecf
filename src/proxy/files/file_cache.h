/* One worker's recent lookups of files. Only that worker's thread may call these.
 *
 * A disk thread does each lookup, and requests for the same name share it. The answer serves for a
 * second, as long as the kernel's caches confirm it, so a busy file costs no change of thread. */
#pragma once

#include "proxy/files/lookup.h"
#include "proxy/session.h"

/* One request's hold on a lookup. A zeroed one holds nothing. */
struct file_ref {
    struct file_entry *entry;
    struct list waiting_link;
    void (*on_ready)(void *owner); /* may release the reference */
    void *owner;
    struct session *spare_lender; /* whose spare descriptor stands for the open file, or NULL */
};

/* Makes `ref`, which holds nothing, hold the lookup of a name. Unless the lookup has its answer at
 * once, `on_ready` is called when it does. Returns false if memory or threads ran out, or too many
 * lookups are waiting for the disk. */
bool file_cache_get(struct worker_context *worker, struct file_ref *ref, struct slice root,
                    struct slice name, bool seeks_twins);

/* Returns NULL until the lookup has its answer. */
const struct file_lookup *file_ref_lookup(const struct file_ref *ref);

/* Call this before sending the file's bytes. Returns false if the file is open, and no descriptor
 * can be spared to keep it so. A file that is often sent whole gets loaded into memory. */
bool file_ref_begin_sending(struct file_ref *ref, struct session *session, bool is_whole);

/* Releases `to`, and gives it the lookup of `from`, which has its answer and is not being sent. */
void file_ref_move(struct file_ref *to, struct file_ref *from);

void file_ref_release(struct file_ref *ref);

/* Forgets every answer that is kept, and so closes the files that no request is sending. Both
 * accept NULL. Freeing comes after every reference is released. */
void file_cache_clear(struct file_cache *cache);
void file_cache_free(struct file_cache *cache);
