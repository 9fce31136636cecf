#include "observe/entry_queue.h"

#include <stdlib.h>

/* An entry in a ring buffer. After its tries come its texts and then theirs, with no
 * separators. */
struct packed {
    struct log_entry_numbers numbers;
    uint16_t lengths[ENTRY_TEXT_COUNT];
    uint16_t try_count;
    struct try_record tries[];
};

bool entry_queue_init(entry_queue *queue, unsigned workers, size_t ring_size)
{
    queue->count = 0;
    queue->items = aligned_alloc(CACHE_LINE, workers * sizeof *queue->items);
    while (queue->items && queue->count < workers &&
           ring_init(&queue->items[queue->count], ring_size))
        queue->count++;
    return queue->count == workers;
}

void entry_queue_free(entry_queue *queue)
{
    ARRAY_EACH (ring, *queue)
        ring_free(ring);
    free(queue->items);
    *queue = (entry_queue){0};
}

static size_t packed_length(struct slice text)
{
    return MIN(text.length, MAX_ENTRY_TEXT_LENGTH);
}

static size_t packed_size(const struct log_entry *entry)
{
    size_t size = sizeof(struct packed);
    ARRAY_EACH (try, entry->tries)
        size += sizeof *try + packed_length(try->pool) + packed_length(try->backend) +
                packed_length(try->error) + packed_length(try->address);
    for (size_t i = 0; i < ENTRY_TEXT_COUNT; i++)
        size += packed_length(entry->texts[i]);
    return size;
}

/* Copies the text to `*end`, moves that on, and returns the copy. */
static struct slice pack_text(char **end, struct slice text)
{
    struct slice copy = {*end, packed_length(text)};
    if (copy.length > 0)
        *end = mempcpy(*end, text.data, copy.length);
    return copy;
}

bool entry_queue_push(entry_queue *queue, unsigned worker, const struct log_entry *entry)
{
    struct ring *ring = &queue->items[worker];
    struct packed *packed = ring_reserve(ring, packed_size(entry));
    if (!packed)
        return false;
    packed->numbers = entry->numbers;
    packed->try_count = entry->tries.count;
    char *end = (char *)&packed->tries[packed->try_count];
    for (size_t i = 0; i < ENTRY_TEXT_COUNT; i++)
        packed->lengths[i] = pack_text(&end, entry->texts[i]).length;
    for (size_t i = 0; i < packed->try_count; i++) {
        struct try_record *try = &packed->tries[i];
        *try = entry->tries.items[i];
        try->pool = pack_text(&end, try->pool);
        try->backend = pack_text(&end, try->backend);
        try->error = pack_text(&end, try->error);
        try->address = pack_text(&end, try->address);
    }
    ring_publish(ring);
    return true;
}

bool entry_queue_next(struct ring *ring, struct log_entry *entry)
{
    const struct packed *packed = ring_next(ring);
    if (!packed)
        return false;
    entry->numbers = packed->numbers;
    entry->tries = (try_list){(struct try_record *)packed->tries, packed->try_count};
    const char *next = (const char *)&packed->tries[packed->try_count];
    for (size_t i = 0; i < ENTRY_TEXT_COUNT; next += packed->lengths[i++])
        entry->texts[i] = (struct slice){next, packed->lengths[i]};
    return true;
}
