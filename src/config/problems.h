/* Collects the errors and warnings of a file and its included files, so that all are shown together
 * and in order. One thread at a time. */
#pragma once

#include "config/yaml/source.h"
#include "config/yaml/variables.h"

#define MAX_PROBLEMS 200

struct problem {
    struct position position;
    bool is_warning;
    struct text message;
};

/* A zeroed list is empty. */
struct problems {
    struct problem items[MAX_PROBLEMS];
    size_t count;
    size_t omitted;
    bool has_error;
    const struct source *source; /* the file being parsed */
    /* Set when the messages go to the log or the stats, which must show no line of the file and no
     * variable's value. */
    bool is_redacted;
    struct variables variables; /* collected only if `is_redacted` */
};

/* A message says what is wrong, and then what would be right. */
PRINTF_LIKE(3) void report_error(struct problems *, struct position, const char *format, ...);
PRINTF_LIKE(3) void report_warning(struct problems *, struct position, const char *format, ...);

/* The message is never cut, for text that is to be copied from it. */
PRINTF_LIKE(3)
void report_long_warning(struct problems *, struct position, const char *format, ...);

/* Returns text from the file as a message may quote it: unchanged, or "..." if `is_redacted`. */
struct slice shown_text(const struct problems *problems, struct slice text);

/* Writes each problem as FILE:LINE:COLUMN and its message, and empties the list. Unless
 * `is_redacted`, the line of the file and a caret follow each message. */
void problems_flush(struct problems *problems, struct text *out);
