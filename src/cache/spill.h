/* The spill file, a temporary file that takes the bytes which only slow clients still need. Those
 * are the detached bodies of body.h: evicted, purged and replaced bodies, and the chunks of a
 * response that will not be stored. Once detached bodies take an eighth of the cache's memory, the
 * maintenance thread moves the oldest to the file. The file has no name, and is open only while it
 * holds something.
 *
 * Any thread may call these functions, and may hold a shard's lock. None of them waits for the
 * disk. */
#pragma once

#include "cache/body.h"
#include "io/conn.h"
#include "io/timer.h"
#include "io/wakeup.h"

struct spill {
    pthread_mutex_t lock;     /* guards the lists; lock order: a shard's lock first */
    struct list detached;     /* those in memory, oldest first */
    struct list free_extents; /* parts of the file that are yet to be given back */
    struct list waiters;
    struct wakeup wakeup;
    _Atomic uint64_t limit; /* the most that the file may hold */

    /* Used only by the maintenance thread. */
    int fd; /* -1 while the file holds nothing */
    uint64_t end;
    uint64_t used;
    size_t extent_count;
    bool is_failing; /* writes are suspended until `retry` expires */
    struct timer retry;
};

/* For the control thread. spill_configure follows a change of the cache's size. */
void spill_init(struct spill *spill);
void spill_configure(struct spill *spill, uint64_t max_spill);
void spill_finish(struct spill *spill);

/* For body.c, when a body becomes detached and when a detached body is freed. */
void spill_add(struct spill *spill, struct body *body);
void spill_forget(struct spill *spill, struct body *body);

/* How many bytes of detached bodies are due to be moved to the file. */
size_t spill_backlog(struct spill *spill);

/* How far the slowest reader of one response may fall behind the fetch. */
uint64_t spill_max_lag(struct spill *spill);

/* A fetch that is paused until detached bodies take less memory. Set up `link` with list_init. */
struct spill_waiter {
    struct list link;
    struct wakeup *wakeup;
};

/* Whether detached bodies take so much memory that no more should be made. If so, the waiter's
 * wakeup is sent when that ends, unless spill_cancel_wait is called first. */
bool spill_must_wait(struct spill *spill, struct spill_waiter *waiter);
void spill_cancel_wait(struct spill *spill, struct spill_waiter *waiter);

/* Where the bytes of a spilled body are, for as long as the body lives. */
struct file_part spill_place_of(const struct body *body);
