/* A copy of a whole file in memory, which is never written again. Any thread may call these. */
#pragma once

#include "io/open_file.h"

/* Waits for the disk. Returns NULL if memory ran out, the read failed, or the file is no longer
 * this version. */
char *contents_load(int fd, const struct file_version *version);
void contents_free(char *bytes, size_t size);

/* The memory that a copy of this size takes. */
size_t contents_cost(size_t size);

/* Whether a copy of this size may be passed to conn_write_zero_copy. */
bool contents_allow_zero_copy(size_t size);
