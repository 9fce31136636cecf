#include "cli/replay/sorter.h"

#include <stdlib.h>

#define MAX_HELD_BYTES (32 << 20)

struct held_request {
    uint64_t order;
    size_t size;
    struct logged logged;
    char bytes[];
};

static bool is_earlier(const struct held_request *a, const struct held_request *b)
{
    return a->logged.time != b->logged.time ? a->logged.time < b->logged.time : a->order < b->order;
}

static void push(struct sorter *sorter, struct held_request *held)
{
    struct held_request **items = sorter->heap.items;
    size_t hole = sorter->heap.count++;
    for (; hole > 0 && is_earlier(held, items[(hole - 1) / 2]); hole = (hole - 1) / 2)
        items[hole] = items[(hole - 1) / 2];
    items[hole] = held;
}

/* Leaves the earliest request just past the end of the heap. */
static void pop(struct sorter *sorter)
{
    struct held_request **items = sorter->heap.items;
    struct held_request *earliest = items[0];
    size_t count = --sorter->heap.count;
    size_t hole = 0;
    for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
        child += child + 1 < count && is_earlier(items[child + 1], items[child]);
        if (!is_earlier(items[child], items[count]))
            break;
        items[hole] = items[child];
    }
    items[hole] = items[count];
    items[count] = earliest;
}

/* Passes on the requests that have the earliest time. */
static void pass_on(struct sorter *sorter)
{
    struct held_request **items = sorter->heap.items;
    size_t end = sorter->heap.count;
    nanos start = items[0]->logged.time;
    while (sorter->heap.count > 0 && items[0]->logged.time == start)
        pop(sorter);

    size_t count = end - sorter->heap.count;
    for (size_t i = 0; i < count; i++) {
        struct held_request *held = items[end - 1 - i];
        nanos time = start + (held->logged.has_whole_second ? (nanos)(SECOND * i / count) : 0);
        bool is_late = start == 0 || time < sorter->clock - SECOND;
        sorter->clock = MAX(sorter->clock, time);
        sorter->on_next(&held->logged, is_late ? 0 : time, sorter->context);
        sorter->bytes -= held->size;
        free(held);
    }
}

bool sorter_add(struct sorter *sorter, const struct logged *logged)
{
    if (sorter->heap.count == sorter->capacity) {
        size_t capacity = MAX(1024, 2 * sorter->capacity);
        void *items = reallocarray(sorter->heap.items, capacity, sizeof(void *));
        if (!items)
            return false;
        sorter->heap.items = items;
        sorter->capacity = capacity;
    }
    size_t size = sizeof(struct held_request);
    for (size_t i = 0; i < LOGGED_TEXT_COUNT; i++)
        size += logged->texts[i].length;
    struct held_request *held = malloc(size);
    if (!held)
        return false;

    *held = (struct held_request){sorter->added++, size, *logged};
    char *next = held->bytes;
    for (size_t i = 0; i < LOGGED_TEXT_COUNT; i++) {
        held->logged.texts[i].data = next;
        next = mempcpy(next, logged->texts[i].data, logged->texts[i].length);
    }
    push(sorter, held);
    sorter->bytes += size;
    while (sorter->bytes > MAX_HELD_BYTES)
        pass_on(sorter);
    return true;
}

void sorter_finish(struct sorter *sorter)
{
    while (sorter->heap.count > 0)
        pass_on(sorter);
    free(sorter->heap.items);
}
