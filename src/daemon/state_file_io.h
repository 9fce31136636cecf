/* Reading, replacing and appending to the state file, without harm to any other file. These block.
 * A path that is a symbolic link stands for the file that it leads to, and the link stays. */
#pragma once

#include "base/text.h"

/* Adds the file to `state` if it is there and sound. A damaged one is set aside. */
void state_file_load(const char *path, struct text *state);

/* After any crash the file is either the old or the new one. On failure `reason` says why. */
bool state_file_write(const char *path, struct slice state, struct text *reason);

/* Adds the block, which may be empty, if the file still has that size and ends with that checksum.
 * After a failure the file may end in a part of the block, and must be replaced. */
bool state_file_append(const char *path, size_t size, uint64_t checksum, struct slice block);
