#include "upstream/pick/circle.h"

#include <stdlib.h>

struct circle *circle_create(struct candidates all, size_t max)
{
    struct circle *circle =
        calloc(1, sizeof *circle + max * sizeof(struct point) + all.count * sizeof(int));
    if (!circle)
        return NULL;
    circle->owners = (int *)(circle->points + max);
    for (size_t i = 0; i < all.count; i++) {
        if (all.items[i].weight > 0)
            circle->owners[circle->owner_count++] = (int)i;
    }
    return circle;
}

static void distribute(const struct point *from, struct point *to, size_t count, unsigned shift)
{
    size_t starts[256 + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i].position >> shift & 0xff) + 1]++;
    for (size_t byte = 1; byte < LENGTH_OF(starts); byte++)
        starts[byte] += starts[byte - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[from[i].position >> shift & 0xff]++] = from[i];
}

/* A radix sort: it keeps equal points in order, and is far quicker than qsort on millions. */
struct picker *circle_close(struct circle *circle)
{
    struct point *spare = calloc(circle->count + 1, sizeof *spare);
    if (!spare) {
        free(circle);
        return NULL;
    }
    for (unsigned shift = 0; shift < 32; shift += 16) {
        distribute(circle->points, spare, circle->count, shift);
        distribute(spare, circle->points, circle->count, shift + 8);
    }
    free(spare);
    return &circle->picker;
}

/* Positions are even, so a guess and a few widening steps beat a search of the whole. */
static size_t first_at_or_after(const struct circle *circle, uint32_t position)
{
    size_t low = (uint64_t)position * circle->count >> 32;
    size_t high = low;
    for (size_t step = 16; low > 0 && circle->points[low - 1].position >= position; step *= 4)
        low -= MIN(low, step);
    for (size_t step = 16; high < circle->count && circle->points[high].position < position;
         step *= 4)
        high = MIN(circle->count, high + step);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (circle->points[middle].position < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int circle_pick(const struct picker *self, const struct pick_request *request, uint32_t position)
{
    const struct circle *circle = (const struct circle *)self;
    size_t start = first_at_or_after(circle, position);
    for (size_t step = 0; step < circle->count; step++) {
        int owner = circle->points[(start + step) % circle->count].owner;
        if (request->is_usable(request, owner))
            return owner;
        if (step == circle->owner_count &&
            !any_is_usable(request, circle->owners, circle->owner_count))
            break;
    }
    return PICK_NONE;
}

static bool split_label(const char *label, struct host_and_port *parts)
{
    const char *colon = strrchr(label, ':');
    uint64_t port;
    if (slice_starts_with(slice_of(label), "unix:"))
        *parts = (struct host_and_port){slice_of(label + strlen("unix:")), SLICE("")};
    else if (colon && slice_to_number(slice_of(colon + 1), &port))
        *parts = (struct host_and_port){slice_between(label, colon), slice_of(colon + 1)};
    else
        return false;
    return true;
}

struct host_and_port host_and_port_of(const struct candidate *candidate)
{
    struct host_and_port parts = {slice_of(candidate->name), SLICE("")};
    if (!split_label(candidate->name, &parts) && candidate->address)
        split_label(candidate->address, &parts);
    return parts;
}
