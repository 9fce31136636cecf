/* Tells evenkeel's own files from others by their first line, which is a name, a space and a
 * version, such as "evenkeel-state 1". Nothing here creates or changes a file. Any thread may call
 * file_kind_of. */
#pragma once

#include "base/slice.h"

enum file_kind {
    FILE_MISSING,
    FILE_OURS, /* whole or damaged; an empty file too, since replacing it loses nothing */
    FILE_NEWER,
    FILE_FOREIGN,
    FILE_NOT_REGULAR, /* a folder, a device, a FIFO or a socket */
    FILE_UNREADABLE,
};

/* `heading` is the first line that this program writes, without the line ending. */
enum file_kind file_kind_of(struct slice content, struct slice heading);

/* These two block, so a worker must not call them. file_kind_at follows symbolic links. */
enum file_kind file_kind_at(const char *path, struct slice heading);
enum file_kind file_kind_of_open(int fd, struct slice heading);
