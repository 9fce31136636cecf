/* Shows a crawl's progress: a bar on stderr if that is a terminal, and a summary on stdout. Only
 * the main thread may call these functions. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"

/* The outcomes are ordered from best to worst. A URL's outcome is the worst among its variants. */
enum warm_outcome {
    WARM_ALREADY,
    WARM_STORED,
    WARM_UNCACHEABLE,
    WARM_FAILED,
    WARM_OUTCOME_COUNT,
};

struct progress {
    size_t counts[WARM_OUTCOME_COUNT];
    bool is_drawn;
    nanos drawn_at;
};

void progress_draw(struct progress *progress, size_t done, size_t total);

/* Erases the bar, so that other output can use its line. */
void progress_erase(struct progress *progress);
void progress_summarise(struct progress *progress);
