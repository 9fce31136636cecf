/* Renders one frame of `stats --watch` as plain lines. A line that reports trouble starts with '!'.
 * Only the main thread calls it. */
#pragma once

#include <jansson.h>

#include "base/clock.h"
#include "base/text.h"

struct watch_view {
    json_t *stats;    /* the last answer, after rates_derive; NULL before the first */
    nanos seen_at;    /* on the wall clock */
    const char *lost; /* why the daemon no longer answers, or NULL */
    bool has_unicode;
    size_t columns;  /* terminal width; a narrow one gets fewer table columns */
    size_t max_rows; /* for each table, and for the list of events */
    size_t max_pools;
    bool is_brief; /* leaves out blank lines, the events, and limits that refuse nothing */
};

static inline void view_add_gap(const struct watch_view *view, struct text *out)
{
    text_add_string(out, view->is_brief ? "" : "\n");
}

void view_render(const struct watch_view *view, struct text *out);
