/* What a crawl has achieved: a bar on stderr if that is a terminal, and a summary on stdout. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"

/* From best to worst. A URL counts as the worst of its variants. */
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

/* Clears the line for other output. */
void progress_erase(struct progress *progress);
void progress_summarise(struct progress *progress);
