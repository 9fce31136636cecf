/* The daemon's log, on stderr and optionally in a sink such as syslog. Any thread may log, and none
 * waits for the write: lines pass through a bounded buffer to a writer thread, and are dropped and
 * counted when the buffer is full. Lines are also dropped while the writer is not running, which
 * keeps the offline commands quiet. */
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

/* A second place for lines. `add` gets a line without its end, and in text form without its time
 * and level. It is called with the log's lock held, so it must neither wait nor log. */
struct log_sink {
    void (*add)(enum log_level level, struct slice line);
    uint64_t (*count_dropped)(void);
    void (*stop)(void);
};

/* The sink stays attached until log_stop. It gets lines only while `uses_sink` is set. */
void log_attach_sink(const struct log_sink *sink);
void log_set_outputs(bool uses_stderr, bool uses_sink);

/* Stops the sink, and writes the buffered lines. It gives up after a second if stderr is blocked.
 */
void log_stop(void);

/* Writes exactly one line, even if the arguments hold line breaks. */
PRINTF_LIKE(2) void log_line(enum log_level level, const char *format, ...);

/* The line reaches stderr even if that is turned off, since it may be about the sink. */
PRINTF_LIKE(2) void log_line_with_stderr(enum log_level level, const char *format, ...);

/* Logs each line of `lines`, up to `max`. Repeats are detected for the text as a whole. */
void log_lines(enum log_level level, struct slice lines, size_t max);

struct timestamp {
    char string[40];
} timestamp_of(nanos wall_time);

uint64_t log_dropped_lines(void);

#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_line(LOG_ERROR, __VA_ARGS__)
