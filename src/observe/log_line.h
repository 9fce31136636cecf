/* Writes a line of the access log by its template: reads each value, masks its credentials and
 * escapes it. One thread at a time may use a writer, and it must own the entry's sources. */
#pragma once

#include "config/log_template.h"
#include "observe/log_entry.h"

/* A zeroed writer is ready, but for the formatter's `wall_clock_offset`. */
struct log_line_writer {
    struct log_formatter formatter;
    struct text line;
    struct text value;
    struct text masked_value;
    struct text masked_target;
};

/* Returns the line with its line feed, valid until the next call. It is empty if memory ran out. */
struct slice log_line_write(struct log_line_writer *writer, const struct log_template *template,
                            const struct log_entry *entry);

void log_line_writer_free(struct log_line_writer *writer);
