/* Brings the state file up to date, by appending what has changed or by replacing the file. This
 * blocks, so it runs on the state file's own thread. */
#pragma once

#include "daemon/runtime/state_entries.h"

/* What this process last left in the file. A zeroed one makes the next update replace the file. */
struct saved_state {
    struct state_entries entries;
    size_t size;
    size_t first_block_size;
    uint64_t checksum; /* of the last block */
};

/* Saves `entries` and moves them into `saved`. `with_accounts` and `now` are as in
 * state_entries_save_changes. On failure `saved` is zeroed, and `reason` says why. */
bool state_file_update(const char *path, struct saved_state *saved, struct state_entries *entries,
                       bool with_accounts, nanos now, struct text *reason);
