#include "io/pipe_pool.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#define MIN_PIPE_SIZE (64 << 10)
#define PAUSE_AFTER_FAILURE SECOND

static void destroy(struct pipe *pipe)
{
    close(pipe->read_fd);
    close(pipe->write_fd);
    free(pipe);
}

/* Past the user's quota the kernel silently gives tiny pipes, which are slower than copying. */
static bool make_large(int fd)
{
    return fcntl(fd, F_SETPIPE_SZ, PIPE_SIZE) >= 0 || fcntl(fd, F_GETPIPE_SZ) >= MIN_PIPE_SIZE;
}

static struct pipe *create(void)
{
    int fds[2];
    struct pipe *pipe = malloc(sizeof *pipe);
    if (!pipe || pipe2(fds, O_NONBLOCK | O_CLOEXEC) != 0) {
        free(pipe);
        return NULL;
    }
    *pipe = (struct pipe){.read_fd = fds[0], .write_fd = fds[1]};
    if (make_large(pipe->write_fd))
        return pipe;
    destroy(pipe);
    return NULL;
}

struct pipe *pipe_pool_get(struct pipe_pool *pipes, nanos now)
{
    struct pipe *pipe = pipes->spare;
    if (pipe) {
        pipes->spare = pipe->next;
        return pipe;
    }
    if (pipes->count == PIPES_PER_THREAD || now < pipes->retry_at)
        return NULL;
    pipe = create();
    if (pipe)
        pipes->count++;
    else
        pipes->retry_at = now + PAUSE_AFTER_FAILURE;
    return pipe;
}

void pipe_pool_put(struct pipe_pool *pipes, struct pipe *pipe)
{
    if (pipe->length > 0) {
        /* One connection's bytes must never reach another. */
        destroy(pipe);
        pipes->count--;
        return;
    }
    pipe->next = pipes->spare;
    pipes->spare = pipe;
}

void pipe_pool_free(struct pipe_pool *pipes)
{
    for (struct pipe *pipe = pipes->spare, *next; pipe; pipe = next) {
        next = pipe->next;
        destroy(pipe);
    }
    *pipes = (struct pipe_pool){0};
}
