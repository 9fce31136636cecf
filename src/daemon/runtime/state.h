/* What the daemon knows, as text: for the state file, and with more, for an upgrade. The format is
 * described in evenkeel(8). For the control thread. */
#pragma once

#include "base/words.h"
#include "config/state_format.h"
#include "daemon/runtime/runtime.h"

enum state_scope {
    STATE_FOR_RESTART, /* overrides, DNS answers and long-period limits */
    STATE_FOR_UPGRADE, /* and health, counters and every limit */
};

/* The caller may add lines of its own, and then seals it. */
void state_write(const struct runtime *runtime, enum state_scope scope, nanos now,
                 struct text *out);
void state_add_checksum(struct text *state);

/* NULL if it is whole and of a version that this program reads; otherwise what is wrong. */
const char *state_validate(struct slice state);

/* Calls `take` for each line that fits the pattern, as words_match has it. */
void state_each(struct slice state, const char *pattern,
                void (*handle)(const struct words *, void *), void *context);

/* Before the first generation is built, and once it is active but has no traffic. */
void state_restore_inputs(struct runtime *runtime, struct slice state);
void state_restore_observations(struct runtime *runtime, struct slice state, nanos now);
