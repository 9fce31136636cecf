/* Scans text. Each function advances `rest` past the bytes that it takes. Any thread may call
 * these. */
#pragma once

#include "base/macros.h"
#include "base/slice.h"

#define BLANKS " \t\r\n\f"

/* Takes `max` bytes, or all that are left if there are fewer. */
static inline struct slice scan_take(struct slice *rest, size_t max)
{
    struct slice taken = {rest->data, MIN(max, rest->length)};
    *rest = slice_from(*rest, taken.length);
    return taken;
}

static inline struct slice scan_while(struct slice *rest, const char *set)
{
    size_t length = 0;
    while (length < rest->length && is_one_of(rest->data[length], set))
        length++;
    return scan_take(rest, length);
}

static inline struct slice scan_until(struct slice *rest, const char *set)
{
    size_t length = 0;
    while (length < rest->length && !is_one_of(rest->data[length], set))
        length++;
    return scan_take(rest, length);
}

/* Takes `prefix`, in any case, if that comes next. */
static inline bool scan_skip(struct slice *rest, const char *prefix)
{
    struct slice after = *rest;
    if (!slice_is_any_case(scan_take(&after, strlen(prefix)), prefix))
        return false;
    *rest = after;
    return true;
}

/* Returns what comes before `ending` (or everything), and takes the ending too. */
static inline struct slice scan_past(struct slice *rest, const char *ending)
{
    const char *found = memmem(rest->data, rest->length, ending, strlen(ending));
    struct slice before = scan_take(rest, found ? (size_t)(found - rest->data) : rest->length);
    scan_take(rest, strlen(ending));
    return before;
}
