/* A constant table of the reasons for which a connection or a request ends: which party caused it,
 * and what an HTTP client is told if it has had no response yet. */
#pragma once

#include "observe/counters.h"

enum party {
    BY_PROXY,
    BY_CLIENT,
    BY_BACKEND,
};

struct end_reason_info {
    enum party by;
    unsigned status; /* of the error page; 0 if there is none */
    const char *explanation;
};

extern const char *const party_names[];
extern const struct end_reason_info end_reasons[END_REASON_COUNT];

/* The reason as the access log spells it. */
static inline const char *end_reason_name(enum end_reason reason)
{
    return listener_counters.items[reason].cause;
}

/* Whether the client was turned away only because the backends were busy. */
static inline bool end_reason_is_busy(enum end_reason reason)
{
    return reason == REJECTED_QUEUE_FULL || reason == REJECTED_QUEUE_TIMEOUT ||
           reason == REJECTED_OVERLOAD;
}

static inline bool end_reason_is_error(enum end_reason reason)
{
    return end_reasons[reason].status != 0;
}
