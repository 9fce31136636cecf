/* Keeping the state file up to date, on a thread of its own so that a slow disk delays nothing. */
#pragma once

#include "daemon/runtime/runtime.h"
#include "daemon/state_file_io.h"
#include "io/timer.h"

struct state_file {
    const struct runtime *runtime;
    struct timer timer;
    bool is_owned_elsewhere; /* the other process of an upgrade writes it */
    bool is_failing;         /* the last write did */
    bool has_writer;
    pthread_t writer;
    uint64_t saved_hash; /* of the path and what was last written there */
};

void state_file_init(struct state_file *file, const struct runtime *runtime, struct loop *loop);

/* Saves now, and then from time to time. With `waits`, it gives the disk a moment to finish. */
void state_file_save(struct state_file *file, bool waits);

/* Whether a save has begun and has not yet reached the disk. It does not wait. */
bool state_file_is_writing(struct state_file *file);

/* Saves for the last time, unless the file is another's. */
void state_file_finish(struct state_file *file);
