/* The errors and warnings found in a file and those that it includes, gathered so that all are
 * shown at once, in order. */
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
    const struct source *source; /* being parsed */
    /* For the log and the stats, which must show no line of the file and no variable's value. */
    bool is_redacted;
    struct variables variables; /* collected only when it is redacted */
};

/* A message says what is wrong, and then what would be right. */
PRINTF_LIKE(3) void report_error(struct problems *, struct position, const char *format, ...);
PRINTF_LIKE(3) void report_warning(struct problems *, struct position, const char *format, ...);

/* What a message may quote of some text from a file: all of it, or "..." if it is redacted. */
struct slice shown_text(const struct problems *problems, struct slice text);

/* Writes each as FILE:LINE:COLUMN and the message, then the line and a caret unless it is redacted.
 * Empties the list. */
void problems_flush(struct problems *problems, struct text *out);
