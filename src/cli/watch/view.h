/* One frame of `stats --watch`, as plain lines. Those about trouble start with '!'. */
#pragma once

#include <jansson.h>

#include "base/clock.h"
#include "base/text.h"

struct watch_view {
    json_t *stats;    /* the last answer, after rates_derive; NULL before the first */
    nanos seen_at;    /* on the wall clock */
    const char *lost; /* why the daemon no longer answers, or NULL */
    bool has_unicode;
    size_t columns;  /* a narrow view leaves out the lesser columns */
    size_t max_rows; /* of each pool, and of the events */
};

void view_render(const struct watch_view *view, struct text *out);
