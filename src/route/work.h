/* The budget of work for routing one request, over all routes and all readings of its path. Work is
 * counted and not timed, so a request gets the same answer on any machine. Only the thread that
 * serves the request may use its budget. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* One unit is about the cost of looking at one byte of a path, or of skipping one route. */
#define WORK_PER_STEP 4L /* one item of a regex */
#define MAX_ROUTING_WORK (100000 * WORK_PER_STEP)

struct routing_work {
    size_t spent;
    size_t extra; /* allowed beyond MAX_ROUTING_WORK, if there are many regexes */
};

static inline size_t routing_work_left(const struct routing_work *work)
{
    size_t allowed = MAX_ROUTING_WORK + work->extra;
    return work->spent < allowed ? allowed - work->spent : 0;
}

/* Spends `amount`, and returns false if the budget is then used up. */
static inline bool routing_work_spend(struct routing_work *work, size_t amount)
{
    work->spent += amount;
    return routing_work_left(work) > 0;
}
