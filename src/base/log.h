/* The daemon's log, on stderr. Any thread may log, and none waits for the write: lines pass through
 * a bounded buffer to a writer thread, and are dropped and counted when the buffer is full. Lines
 * are also dropped while the writer is not running, which keeps the offline commands quiet. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"
#include "base/slice.h"

enum log_level {
    LOG_DEBUG,
    LOG_INFO,
    LOG_WARNING,
    LOG_ERROR,  /* a repeated error is summarised every ten seconds */
    LOG_ALWAYS, /* information that no level hides */
};

extern const char *const log_level_names[];

bool log_start(void);
void log_configure(enum log_level min_level, bool as_json);

/* Writes the buffered lines, but gives up after a second if stderr is blocked. */
void log_stop(void);

/* Writes exactly one line, even if the arguments hold line breaks. */
PRINTF_LIKE(2) void log_line(enum log_level level, const char *format, ...);

/* Logs each line of `lines`, up to `max`. Repeats are detected for the text as a whole. */
void log_lines(enum log_level level, struct slice lines, size_t max);

struct timestamp {
    char string[40];
} timestamp_of(nanos wall_time);

uint64_t log_dropped_lines(void);

#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_line(LOG_ERROR, __VA_ARGS__)
