/* Regular expressions (PCRE2), with a bound on their work. Any thread may match. */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "route/trigrams.h"
#include "route/work.h"

enum regex_result {
    REGEX_NO_MATCH,
    REGEX_MATCH,
    REGEX_LIMIT_EXCEEDED,
};

/* NULL on failure, with `error` saying why. It is freed with the arena. */
const struct regex *regex_compile(const char *pattern, struct arena *arena, struct text *error);

/* The same pattern as if it began with (?i), for a subject from case_fold_unicode. */
const struct regex *regex_ignoring_case(const struct regex *regex);

/* What a subject must hold to match either form. */
struct required_trigrams regex_trigrams(const struct regex *regex);

/* Gives up once `work` has run out. Under (*UTF), a byte that is not UTF-8 is read as U+FFFD. */
enum regex_result regex_match(const struct regex *regex, struct slice subject,
                              struct routing_work *work);
