/* Writes and reads the daemon's state as text. The state file holds part of it, and an upgrade
 * passes on all of it. evenkeel(8) describes the format. For the control thread. */
#pragma once

#include "base/words.h"
#include "config/state_format.h"
#include "daemon/runtime/runtime.h"

/* The length of a block's last line: "end", a space, the checksum and a newline. */
#define STATE_END_LINE_LENGTH (sizeof "end \n" - 1 + 16)

/* Writes what an upgrade passes on. The caller may add lines of its own, and then the checksum. */
void state_write(const struct runtime *runtime, nanos now, struct text *out);
void state_add_checksum(struct text *state);

/* Any thread may call these three. The first adds the line that ends a block, and returns the
 * block's checksum. `previous` is the checksum of the block before, or 0. */
uint64_t state_end_block(struct text *block, uint64_t previous);

/* Returns NULL if the state is complete and of a version that this program reads, or else what is
 * wrong. */
const char *state_validate(struct slice state);

/* Validates a state file, but first cuts off an appended block that a crash left unfinished. */
const char *state_recover(struct slice *state);

/* Calls `handle` for each line that matches the pattern, which is in the syntax of words_match. */
void state_each(struct slice state, const char *pattern,
                void (*handle)(const struct words *, void *), void *context);

/* Restore the inputs (overrides and DNS answers) before the first generation is built. Restore the
 * observations (counters, health, accounts and each JWKS) once it is active, but before it has
 * traffic. */
void state_restore_inputs(struct runtime *runtime, struct slice state);
void state_restore_observations(struct runtime *runtime, struct slice state, nanos now);
