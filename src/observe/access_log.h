/* The access log. Each worker copies entries into its own ring buffer. One writer thread drains the
 * buffers in batches, masks credentials, formats the lines and writes them to a file or hands them
 * to syslog. If the writer falls behind, entries are dropped and counted, so traffic never waits.
 *
 * A template reads the request itself, so the worker writes those lines, and queues them whole. */
#pragma once

#include <stdatomic.h>

#include "observe/log_entry.h"
#include "observe/syslog_message.h"

struct access_log;

/* Where lines go, ready to be switched to. It has no outputs if the log is off. */
struct log_target {
    int fd; /* -1 if there is no file */
    bool uses_syslog;
    struct syslog_target syslog;
    enum log_format format;
    parameter_names hidden_names;
    struct arena arena; /* holds the names, since a target outlives its configuration */

    _Atomic(struct log_target *) next; /* the target that follows this one */
    atomic_size_t starts[];            /* the position in each ring at which its records begin */
};

/* For the control thread. access_log_start and log_target_open return NULL and set errno on
 * failure. */
struct access_log *access_log_start(unsigned workers);
struct log_target *log_target_open(struct access_log *log, const struct access_log_config *config);
void log_target_close(struct log_target *target);

/* Both take ownership of `target`. After a switch, each worker must call
 * access_log_configure_worker, and what it has logged until then still goes to the old target.
 * After a reopening, all that is unwritten goes to the new one. */
void access_log_switch(struct access_log *log, struct log_target *target);
void access_log_reopen(struct access_log *log, struct log_target *target);

/* Call this after the workers have stopped. It waits for the buffered entries to be written, and
 * gives up if the writes stop making progress. */
void access_log_stop(struct access_log *log);

uint64_t access_log_dropped(const struct access_log *log);

/* For a worker, while the control thread waits. The configuration must last until the next call, or
 * until the worker stops. */
void access_log_configure_worker(struct access_log *log, unsigned worker,
                                 const struct access_log_config *config);

/* For a worker. */
void access_log_write(struct access_log *log, unsigned worker, const struct log_entry *entry);
