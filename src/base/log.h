/* The daemon's log, on stderr. Any thread may call it and none waits for the write: lines pass
 * through a bounded buffer to a thread of their own, and are counted when it is full. Lines logged
 * while that thread is not running are dropped, which keeps the offline commands quiet. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"
#include "base/slice.h"

enum log_level {
    LOG_DEBUG,
    LOG_INFO,
    LOG_WARNING,
    LOG_ERROR,  /* one that keeps coming is summed up every ten seconds */
    LOG_ALWAYS, /* information that no level hides */
};

extern const char *const log_level_names[];

bool log_start(void);
void log_configure(enum log_level min_level, bool as_json);

/* Writes what is left, but gives up on a stuck stderr after a second. */
void log_stop(void);

/* Always one line, whatever the arguments hold. */
PRINTF_LIKE(2) void log_line(enum log_level level, const char *format, ...);

/* One line of the log for each line of `lines`, up to `most`. They repeat only as a whole. */
void log_lines(enum log_level level, struct slice lines, size_t max);

#define LOG_EVENTS 100

struct log_event {
    nanos time;
    enum log_level level;
    char message[300];
};

/* A line that is also kept for the status page, whatever the level. */
PRINTF_LIKE(2) void log_event(enum log_level level, const char *format, ...);

/* Newest first. Returns how many. */
size_t log_recent_events(struct log_event out[LOG_EVENTS]);

struct timestamp {
    char string[40];
} timestamp_of(nanos wall_time);

uint64_t log_dropped_lines(void);

#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_line(LOG_ERROR, __VA_ARGS__)
