/* The literal text that a regex or a path pattern starts with, so that the two can be compared when
 * a file is loaded. What is reported is always true, but may be less than the truth. Any thread. */
#pragma once

#include "base/arena.h"

struct literal_start {
    struct slice text;
    bool is_needed; /* every subject that matches starts with `text` */
    bool is_enough; /* every subject that starts with `text` matches */
    bool is_whole;  /* no subject but `text` itself matches */
};

/* `pattern` must be a valid regex, and its subjects must have no line break. */
struct literal_start regex_literal_start(const char *pattern, struct arena *arena);

/* The text is always needed, and is empty for a pattern that starts with **. */
struct literal_start path_literal_start(struct slice pattern);

/* Whether one subject could start with both texts. */
bool literal_starts_agree(struct slice a, struct slice b);
