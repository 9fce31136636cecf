/* Reads the lines of a log in fixed memory. The log may be compressed with gzip, and may be in
 * UTF-16 with a byte order mark. Only one thread may use a reader. */
#pragma once

#include "base/slice.h"

#define LOG_MAX_LINE (256 << 10)

struct log_line {
    struct slice text; /* without its end; it lasts until the next line is read */
    uint64_t number;
    bool is_too_long; /* `text` is then only a part of it */
    bool is_unended;  /* the file ends within this line */
};

/* "-" is standard input. Returns NULL and sets errno on failure. */
struct log_file *log_file_open(const char *path);

/* Returns false at the end of the file, or on an error. */
bool log_file_next(struct log_file *file, struct log_line *line);

/* NULL, or why the file was not read to its end, as a sentence that calls the file "it". */
const char *log_file_error(const struct log_file *file);

void log_file_close(struct log_file *file);
