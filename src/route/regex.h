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

struct regex_group {
    struct slice name; /* empty if it has none */
    struct slice text;
};

/* Indexed by number. Group 0 is the whole match. */
typedef ARRAY_OF(struct regex_group) regex_groups;

/* Returns NULL on failure, with the reason in `error`. The regex is freed with the arena. */
const struct regex *regex_compile(const char *pattern, struct arena *arena, struct text *error);

/* The same pattern as if it began with (?i), for a subject from case_fold_unicode. */
const struct regex *regex_ignoring_case(const struct regex *regex);

/* The trigrams that a subject must contain to match the regex, with or without case. */
struct required_trigrams regex_trigrams(const struct regex *regex);

/* Returns REGEX_LIMIT_EXCEEDED once `work` has run out. Under (*UTF), a byte that is not UTF-8 is
 * read as U+FFFD. */
enum regex_result regex_match(const struct regex *regex, struct slice subject,
                              struct routing_work *work);

/* Like regex_match, and on a match fills `groups`, which then need only the arena. */
enum regex_result regex_capture(const struct regex *regex, struct slice subject,
                                struct routing_work *work, regex_groups *groups,
                                struct arena *arena);

/* Whether the pattern has a group with this name or number. */
bool regex_has_group(const struct regex *regex, const char *name);

/* The name of the pattern's `index`th named group, or NULL after the last. */
const char *regex_group_name(const struct regex *regex, size_t index);
