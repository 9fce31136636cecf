#include "observe/tail.h"

#include <assert.h>
#include <stdlib.h>

#include "observe/tail_line.h"

#define RING_SIZE (1 << 20)
#define ENTRIES_PER_READ 512

bool tail_init(struct tail *tail, unsigned workers)
{
    return entry_queue_init(&tail->queue, workers, RING_SIZE);
}

void tail_free(struct tail *tail)
{
    entry_queue_free(&tail->queue);
}

void tails_offer(const struct tail_list *tails, unsigned worker, const struct log_entry *entry)
{
    for (size_t i = 0; i < tails->count; i++) {
        struct tail *tail = tails->items[i];
        if (entry_filter_accepts(&tail->filter, entry) &&
            !entry_queue_push(&tail->queue, worker, entry))
            tail->missed++;
    }
}

/* Each worker gets an equal part of a read. Returns whether one of them filled its part. */
static bool take_entries(struct tail *tail, struct log_entry *entries, size_t *count)
{
    bool has_more = false;
    ARRAY_EACH (ring, tail->queue) {
        size_t end = *count + ENTRIES_PER_READ / tail->queue.count;
        while (*count < end && entry_queue_next(ring, &entries[*count]))
            ++*count;
        has_more |= *count == end;
    }
    return has_more;
}

static int compare_ends(const void *left, const void *right)
{
    const struct log_entry_numbers *a = &((const struct log_entry *)left)->numbers;
    const struct log_entry_numbers *b = &((const struct log_entry *)right)->numbers;
    return COMPARE(a->started_at + a->until_end, b->started_at + b->until_end);
}

bool tail_read(struct tail *tail, bool as_json, parameter_names hidden_names, struct text *out)
{
    static_assert(ENTRIES_PER_READ >= MAX_WORKERS, "each worker needs a part of a read");
    struct log_entry *entries = malloc(ENTRIES_PER_READ * sizeof *entries);
    if (!entries)
        return false;
    size_t count = 0;
    bool has_more = take_entries(tail, entries, &count);
    qsort(entries, count, sizeof *entries, compare_ends);

    struct log_formatter formatter = {FORMAT_JSON, .wall_clock_offset = clock_wall() - clock_now()};
    struct text target = {0};
    struct text referer = {0};
    for (struct log_entry *entry = entries; entry < entries + count; entry++) {
        entry->target = url_mask(entry->target, hidden_names, &target);
        entry->referer = url_mask(entry->referer, hidden_names, &referer);
        if (as_json)
            log_entry_format(&formatter, entry, out);
        else
            tail_line_add(out, entry, formatter.wall_clock_offset);
    }
    text_free(&target);
    text_free(&referer);
    free(entries);
    ARRAY_EACH (ring, tail->queue)
        ring_release(ring);
    return has_more;
}
