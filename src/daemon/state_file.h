/* Decides when the state file is saved. The accounts are read and the file is written on a thread
 * of its own, so that neither a large limit nor a slow disk delays anything. For the control
 * thread. */
#pragma once

#include "daemon/state_file_io.h"
#include "daemon/state_file_update.h"
#include "io/timer.h"
#include "io/wakeup.h"

struct state_file {
    const struct runtime *runtime;
    struct timer timer;
    struct wakeup on_written;
    bool is_owned_elsewhere; /* the other process of an upgrade writes it */
    bool is_failing;         /* the last write failed */
    bool is_save_due;
    bool are_accounts_due;
    struct state_writer *writer; /* the write in progress, or NULL */
    struct saved_state saved;    /* moved to the writer during a write */
};

void state_file_init(struct state_file *file, const struct runtime *runtime, struct loop *loop);

/* Starts to save the overrides, DNS answers and limits that have changed. From the first call on,
 * the accounts that have changed are saved periodically. */
void state_file_save(struct state_file *file);

/* Like state_file_save, but does nothing after a failed write. The next write must then replace the
 * whole file, and is left to the periodic save, so that a full disk does not make each DNS answer
 * read every account. */
void state_file_save_unless_failing(struct state_file *file);

/* Whether a save has begun and has not yet reached the disk. It does not wait. */
bool state_file_is_writing(struct state_file *file);

/* Saves for the last time, unless the file is another process's. This blocks. */
void state_file_finish(struct state_file *file);
