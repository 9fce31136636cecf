/* The work that routing one request may take, over all its routes and all readings of its path.
 * It is counted and not timed, so a request gets the same answer on any machine. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The unit is about what it takes to look at one byte of a path, or to pass over one route. */
#define WORK_PER_STEP 4L /* one item of a regex */
#define MAX_ROUTING_WORK (100000 * WORK_PER_STEP)

struct routing_work {
    size_t spent;
    size_t extra; /* allowed beyond MOST_WORK, where there are many regexes */
};

static inline size_t routing_work_left(const struct routing_work *work)
{
    size_t allowed = MAX_ROUTING_WORK + work->extra;
    return work->spent < allowed ? allowed - work->spent : 0;
}

/* False if that leaves none. */
static inline bool routing_work_spend(struct routing_work *work, size_t amount)
{
    work->spent += amount;
    return routing_work_left(work) > 0;
}
