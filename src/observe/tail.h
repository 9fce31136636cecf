/* A tail carries the requests that one watcher has asked for from the workers to the control
 * thread. When the watcher is slow, the queue fills, and workers count what it misses. */
#pragma once

#include "observe/entry_filter.h"
#include "observe/entry_queue.h"

#define MAX_TAILS 16

struct tail {
    struct entry_filter filter;
    entry_queue queue;
    _Atomic uint64_t missed;
};

struct tail_list {
    size_t count;
    struct tail *items[MAX_TAILS];
};

/* Free the tail even if this fails. The caller sets the filter. */
bool tail_init(struct tail *tail, unsigned workers);
void tail_free(struct tail *tail);

/* For a worker. */
void tails_offer(const struct tail_list *tails, unsigned worker, const struct log_entry *entry);

/* For the control thread. Adds a line for each of a bounded number of requests, in the order in
 * which they ended. Returns whether more may be waiting. */
bool tail_read(struct tail *tail, bool as_json, parameter_names hidden_names, struct text *out);
