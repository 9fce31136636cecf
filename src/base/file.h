/* Reads and replaces whole files. These functions block, so a worker must never call them. */
#pragma once

#include <limits.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/text.h"

/* Appends the file to `out`. A failure sets errno, to EFBIG if `out` grows beyond `max` bytes. */
bool file_read(const char *path, size_t max, struct text *out);
bool file_read_from(int fd, size_t max, struct text *out);

/* Calls `on_line` with each line of a hand-written list, trimmed, and skips blank lines. UTF-8
 * lines are passed on as they arrive. Returns NULL, or why the list was not read to its end. */
const char *file_read_lines(FILE *file, void (*on_line)(struct slice line, void *context),
                            void *context);

/* Reads up to `size` bytes of a regular file. Returns how many, or -1 with errno. */
ssize_t file_read_start(const char *path, char *buffer, size_t size);

bool file_write_to(int fd, struct slice bytes);

/* Writes up to FILE_MAX_PARTS slices, with one system call if it can. */
#define FILE_MAX_PARTS 4
bool file_write_parts(int fd, const struct slice *parts, size_t count);

/* Atomically replaces one of evenkeel's own files, following symbolic links. After a crash the file
 * has either its old or its new content. `bytes` starts with a heading, as described in
 * file_kind.h. A failure sets errno, to EEXIST if the existing file is of another kind or a newer
 * version. */
bool file_replace(const char *path, struct slice bytes);

/* Creates a folder and any missing parents, durably. The folder gets `mode`, and each new parent
 * 0755. A folder that exists is left as it is. A failure sets errno. */
bool file_make_folders(const char *path, mode_t mode);

/* $TMPDIR, or else /var/tmp, because /tmp is often kept in memory. This does not block. */
const char *file_temporary_folder(void);

/* Returns the descriptor of a new file in `folder` that has no name, or -1 with errno. */
int file_open_unnamed(const char *folder);

/* Whether temporary files that take `used` bytes would, after `size` more, leave at least as much
 * of their file system free as they take. If not, sets errno. */
bool file_system_has_room(int fd, uint64_t used, uint64_t size);

/* Gives a part of a file back to the file system. Not every file system can do that. */
bool file_punch_hole(int fd, uint64_t offset, uint64_t size);

bool file_is_symlink(const char *path);

/* Finds the path that a write to `path` would reach through symbolic links, whether or not a file
 * exists there yet. A failure sets errno. */
bool file_follow_symlinks(const char *path, char target[PATH_MAX]);
