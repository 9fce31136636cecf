/* Case folding: spellings that a backend which ignores case takes for the same path fold to the
 * same bytes. Text that needs no change is returned as it is. */
#pragma once

#include "base/arena.h"

/* Makes ASCII capitals small. */
struct slice case_fold_ascii(struct slice text, struct arena *arena);

/* Folds every other letter in UTF-8. A few become ASCII: the Kelvin sign is a k. */
struct slice case_fold_unicode(struct slice text, struct arena *arena);

static inline struct slice case_fold(struct slice text, struct arena *arena)
{
    return case_fold_ascii(case_fold_unicode(text, arena), arena);
}
