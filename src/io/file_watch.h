/* Notices when another program changes a file, or swaps a symbolic link on the way to it. The file
 * is looked at each second on a disk thread, and read once it has stayed the same for two looks, so
 * a write that is under way is not seen. Only the thread of the watch's loop may call these. */
#pragma once

#include "base/digest.h"
#include "io/loop.h"

/* Gets the new content, with an `error` of 0, or else the errno for which the file can no longer be
 * read. After an error it gets the content again, even if that is as before. It must not stop the
 * watch. */
typedef void file_watch_callback(void *owner, struct slice content, int error);

/* `known` is the digest of the content that the owner has. Returns NULL when memory runs out. */
struct file_watch *file_watch_start(struct loop *loop, const char *path, size_t max_size,
                                    struct digest known, file_watch_callback *on_change,
                                    void *owner);

/* Frees the watch. Accepts NULL. */
void file_watch_stop(struct file_watch *watch);
