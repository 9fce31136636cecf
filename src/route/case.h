/* Case folding: paths that a case-insensitive backend treats as equal fold to the same bytes. Text
 * that needs no change is returned without a copy. Any thread. */
#pragma once

#include "base/arena.h"

/* Converts ASCII letters to lower case. */
struct slice case_fold_ascii(struct slice text, struct arena *arena);

/* Folds the non-ASCII letters of UTF-8 text. A few become ASCII: the Kelvin sign folds to k. */
struct slice case_fold_unicode(struct slice text, struct arena *arena);

static inline struct slice case_fold(struct slice text, struct arena *arena)
{
    return case_fold_ascii(case_fold_unicode(text, arena), arena);
}
