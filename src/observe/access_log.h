/* The access log. Each worker copies entries into a ring of its own, and one thread empties all the
 * rings in batches, masks credentials, formats and writes. When that thread falls behind, entries
 * are dropped and counted: traffic never waits for a disk. */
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

/* For the control thread. These two leave errno on failure. */
struct access_log *access_log_start(unsigned workers);
struct log_target *log_target_open(const struct access_log_config *config);
void log_target_close(struct log_target *target);

/* Takes over `target`. With NULL, the file is closed once what is waiting has been written. */
void access_log_switch(struct access_log *log, struct log_target *target);

/* Once no worker writes. It waits for all to be written, for as long as the disk takes any. */
void access_log_stop(struct access_log *log);

uint64_t access_log_dropped(const struct access_log *log);

/* For a worker. */
void access_log_write(struct access_log *log, unsigned worker, const struct log_entry *entry);
