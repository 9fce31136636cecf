/* Tells whether a file has changed, without reading it. This blocks, so a worker must never call
 * it. */
#pragma once

#include <stdint.h>

/* Returns a number that changes when the file at `path` is written, replaced, removed, or given
 * another owner or mode, and when a symbolic link on the way leads to another file. It is never 0,
 * except for a pipe or a device, which cannot be read a second time. */
uint64_t file_stamp(const char *path);
