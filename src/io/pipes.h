/* One thread's small stock of large pipes, for splicing. A pipe is borrowed only while it holds
 * bytes. The stock is small because the kernel limits a user's pipes to 64 MiB in all. */
#pragma once

#include <stddef.h>

#include "base/clock.h"

struct pipe {
    struct pipe *next;
    int read_fd;
    int write_fd;
    size_t held;
};

/* A zeroed stock is empty. */
struct pipes {
    struct pipe *spare;
    unsigned count;
    nanos retry_at;
};

#define PIPES_PER_THREAD 8

/* NULL when none can be had; the caller then copies. */
struct pipe *pipes_borrow(struct pipes *pipes, nanos now);
void pipes_return(struct pipes *pipes, struct pipe *pipe);
void pipes_free(struct pipes *pipes);
