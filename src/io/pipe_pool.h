/* One thread's pool of large pipes, for splicing. A pipe is borrowed only while it holds bytes. The
 * pool is small because the kernel limits a user's pipes to 64 MiB in all. */
#pragma once

#include <stddef.h>

#include "base/clock.h"

struct pipe {
    struct pipe *next;
    int read_fd;
    int write_fd;
    size_t length;
};

/* A zeroed pool is empty. */
struct pipe_pool {
    struct pipe *spare;
    unsigned count;
    nanos retry_at;
};

#define PIPES_PER_THREAD 8
#define PIPE_SIZE (1 << 20) /* unless the kernel allows only less */

/* Returns NULL if no pipe is available. The caller then copies instead. */
struct pipe *pipe_pool_get(struct pipe_pool *pipes, nanos now);
void pipe_pool_put(struct pipe_pool *pipes, struct pipe *pipe);
void pipe_pool_free(struct pipe_pool *pipes);
