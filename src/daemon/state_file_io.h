/* Reads, replaces and appends to the state file, and never harms another file. These functions
 * block. If the path is a symbolic link, they work on its target and keep the link. */
#pragma once

#include "base/text.h"

/* Appends the file's contents to `state` if it exists and is valid. A damaged file is renamed. */
void state_file_load(const char *path, struct text *state);

/* Replaces the file atomically, so a crash leaves the old or the new one. On failure `reason` says
 * why. */
bool state_file_write(const char *path, struct slice state, struct text *reason);

/* Adds the block, which may be empty, if the file still has that size and ends with that checksum.
 * After a failure the file may end in a part of the block, and must be replaced. */
bool state_file_append(const char *path, size_t size, uint64_t checksum, struct slice block);
