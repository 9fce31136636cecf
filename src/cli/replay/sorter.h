/* Puts logged requests into the order of their times, as far as a fixed amount of memory allows. A
 * line is written when its request ends, so a log is never quite in order. Only one thread may use
 * a sorter. */
#pragma once

#include "base/macros.h"
#include "cli/replay/logged.h"

/* Set `on_next` and `context`, and zero the rest. */
struct sorter {
    /* The requests of a second that has no fraction are spread evenly over it. `time` is 0 for a
     * request that came too late to be put in order. */
    void (*on_next)(const struct logged *logged, nanos time, void *context);
    void *context;
    ARRAY_OF(struct held_request *) heap;
    size_t capacity;
    size_t bytes;
    uint64_t added;
    nanos clock;
};

/* Copies the request. Returns false if memory ran out. */
bool sorter_add(struct sorter *sorter, const struct logged *logged);

/* Passes on all that is held, and frees the sorter's memory. */
void sorter_finish(struct sorter *sorter);
