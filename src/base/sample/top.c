#include "base/sample/top.h"

#include <math.h>
#include <stdlib.h>

double weighted_score(double u, double weight)
{
    return weight > 0 ? log(u) / weight : -INFINITY;
}

static void sift_up(struct top *top, struct scored item)
{
    size_t at = top->count++;
    for (; at > 0 && top->items[(at - 1) / 2].score > item.score; at = (at - 1) / 2)
        top->items[at] = top->items[(at - 1) / 2];
    top->items[at] = item;
}

static void sift_down(struct top *top, struct scored item)
{
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < top->count; at = child) {
        child += child + 1 < top->count && top->items[child + 1].score < top->items[child].score;
        if (top->items[child].score >= item.score)
            break;
        top->items[at] = top->items[child];
    }
    top->items[at] = item;
}

size_t top_offer(struct top *top, double score)
{
    if (top->count < top->capacity) {
        sift_up(top, (struct scored){score, top->count});
        return top->count - 1;
    }
    if (top->count == 0 || score <= top->items[0].score)
        return NO_SLOT;
    size_t slot = top->items[0].slot;
    sift_down(top, (struct scored){score, slot});
    return slot;
}

static int highest_first(const void *left, const void *right)
{
    double a = ((const struct scored *)left)->score;
    double b = ((const struct scored *)right)->score;
    return (a < b) - (a > b);
}

void top_sort(struct top *top)
{
    qsort(top->items, top->count, sizeof *top->items, highest_first);
}
