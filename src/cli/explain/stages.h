/* Watches an offline proxy, and writes what each stage does into a report. Only the main thread may
 * use it. */
#pragma once

#include "cli/explain/report.h"

struct stage_observer {
    struct offline_observer base;
    struct report *report;
    const struct stage_kind *running;          /* the stage that has begun last, or NULL */
    struct http_head before;                   /* the request as that stage got it */
    const struct request_message *own_message; /* the exchange's; a cache's fetch has another */
    bool is_fetched;
};

void stage_observer_init(struct stage_observer *observer, struct report *report);
