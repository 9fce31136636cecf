/* Points on a circle, each with an owner. A key belongs to the first usable point at or after its
 * own position. The three ketama rings differ only in how they make points and positions. */
#pragma once

#include "upstream/pick/picker.h"

#define POINTS_PER_WEIGHT 160
#define MOST_CIRCLE_WEIGHT 25000

struct point {
    uint32_t position;
    int owner;
};

struct circle {
    struct picker picker;
    size_t owner_count;
    int *owners; /* each candidate that has weight, once, in listed order */
    size_t count;
    struct point points[];
};

/* With room for `most` points, for the caller to add. NULL without memory. */
struct circle *circle_create(struct candidates all, size_t max);

static inline void circle_add(struct circle *circle, uint32_t position, int owner)
{
    circle->points[circle->count++] = (struct point){position, owner};
}

/* Sorts the points, and leaves equal ones in the order of adding. Frees the circle on failure. */
struct picker *circle_close(struct circle *circle);

int circle_pick(const struct picker *self, const struct pick_request *request, uint32_t position);

/* As the other programs know a backend: its name if that is a host and port, or else
 * its address. */
struct host_and_port {
    struct slice host;
    struct slice port;
} host_and_port_of(const struct candidate *candidate);
