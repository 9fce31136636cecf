/* The access log. Each worker copies entries into its own ring buffer. One writer thread drains the
 * buffers in batches, masks credentials, formats the lines and writes them. If the writer falls
 * behind, entries are dropped and counted, so traffic never waits for the disk. */
#pragma once

#include "observe/log_entry.h"

struct access_log;

/* An open file, ready to be switched to. */
struct log_target {
    int fd;
    enum log_format format;
    parameter_names hidden_names;
    struct arena arena; /* holds the names, since a target outlives its configuration */
};

/* For the control thread. access_log_start and log_target_open return NULL and set errno on
 * failure. */
struct access_log *access_log_start(unsigned workers);
struct log_target *log_target_open(const struct access_log_config *config);
void log_target_close(struct log_target *target);

/* Takes ownership of `target`. With NULL, the file is closed once the buffered entries are
 * written. */
void access_log_switch(struct access_log *log, struct log_target *target);

/* Call this after the workers have stopped. It waits for the buffered entries to be written, and
 * gives up if the writes stop making progress. */
void access_log_stop(struct access_log *log);

uint64_t access_log_dropped(const struct access_log *log);

/* For a worker. */
void access_log_write(struct access_log *log, unsigned worker, const struct log_entry *entry);
