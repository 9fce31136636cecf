/* Carries log entries from the workers to one reading thread. Each worker has a ring buffer of its
 * own, so it never waits. An entry that does not fit is left out. */
#pragma once

#include "base/ring.h"
#include "observe/log_entry.h"

/* Longer texts are truncated. */
#define MAX_ENTRY_TEXT_LENGTH 4096

typedef ARRAY_OF(struct ring) entry_queue;

/* `ring_size` is a power of two. Free the queue even if this fails. */
bool entry_queue_init(entry_queue *queue, unsigned workers, size_t ring_size);
void entry_queue_free(entry_queue *queue);

/* For a worker. Returns false if its ring is full. */
bool entry_queue_push(entry_queue *queue, unsigned worker, const struct log_entry *entry);

/* For the reader. The entry's texts and tries are in the ring, and so are valid until ring_release.
 */
bool entry_queue_next(struct ring *ring, struct log_entry *entry);
