/* Every connection and request ends for one of the causes that a listener counts. This says who
 * brought each about, and what an HTTP client is told if it has been told nothing yet. */
#pragma once

#include "observe/counters.h"

enum party {
    BY_PROXY,
    BY_CLIENT,
    BY_BACKEND,
};

struct end_reason_info {
    enum party by;
    unsigned status; /* 0: there is nobody to tell */
    const char *explanation;
};

extern const char *const party_names[];
extern const struct end_reason_info end_reasons[END_REASON_COUNT];
