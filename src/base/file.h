/* Whole files. These block, so they are never for a worker. */
#pragma once

#include <limits.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/text.h"

/* Adds the file to `out`. False leaves errno, which is EFBIG past `most` bytes. */
bool file_read(const char *path, size_t max, struct text *out);
bool file_read_from(int fd, size_t max, struct text *out);

/* Calls `take` with each line of a list that someone wrote, trimmed, unless it is blank. Lines in
 * UTF-8 are taken as they arrive. Returns NULL, or why the list was not read to its end. */
const char *file_read_lines(FILE *file, void (*on_line)(struct slice line, void *context),
                            void *context);

/* Reads up to `size` bytes of a regular file. Returns how many, or -1 with errno. */
ssize_t file_read_start(const char *path, char *buffer, size_t size);

bool file_write_to(int fd, struct slice bytes);

/* Replaces a file of evenkeel's own, or the one that a symbolic link leads to. After any crash it
 * is either the old or the new one. `bytes` starts with a heading as file_kind.h has it. False
 * leaves errno, which is EEXIST if what is there is not of that kind or is newer. */
bool file_replace(const char *path, struct slice bytes);

bool file_is_symlink(const char *path);

/* Where writing to `path` would lead, through symbolic links and whether or not a file is there
 * yet. False leaves errno. */
bool file_follow_symlinks(const char *path, char target[PATH_MAX]);
