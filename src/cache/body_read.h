/* Reads a body that is not in memory on a disk thread: one in the spill file, or in its object's
 * file. For the reader's worker. */
#pragma once

#include "cache/body.h"
#include "io/conn.h"

/* One read. Its owner waits for `job.is_done`, and frees it with job_release. */
struct body_read {
    struct job job;
    struct wakeup *done;
    struct body *body;
    size_t offset;
    size_t length;
    bool has_failed;
    char bytes[];
};

/* Where the first byte is, for a body that body_pin refuses. */
struct file_part body_place_of(const struct body *body);

/* Sends `done` afterwards. Returns NULL if there is no memory or no thread. */
struct body_read *body_read_start(struct body *body, size_t offset, size_t length,
                                  struct wakeup *done);
