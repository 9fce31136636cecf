/* Plays the backend of one HTTP or gRPC health check, over a socket pair. The unit tests and the
 * fuzzers share it, and each defines HOLDS before including it. */
#pragma once

#include <errno.h>
#include <math.h>
#include <sys/socket.h>
#include <unistd.h>

#include "upstream/health/check_conn.h"

struct check_backend {
    struct check_conn check;
    const struct health_config *health;
    struct loop *loop;
    int fd;
    int status; /* of the latest check_conn_read */
    struct check_outcome outcome;
};

static inline void backend_on_ready(void *check)
{
    struct check_backend *backend = CONTAINER_OF(check, struct check_backend, check);
    if (backend->status == EINPROGRESS)
        backend->status = check_conn_read(check, backend->health, false, &backend->outcome);
}

/* Runs the loop until the check has nothing left to do. Returns whether it has a verdict. */
static inline bool backend_settle(struct check_backend *backend)
{
    for (bool has_more = true; has_more;) {
        HOLDS(event_base_loop(backend->loop->base, EVLOOP_ONCE | EVLOOP_NONBLOCK) == 0);
        has_more = false;
        LIST_EACH (node, &backend->loop->hooks) {
            struct loop_hook *hook = CONTAINER_OF(node, struct loop_hook, link);
            has_more |= hook->run(hook);
        }
        has_more &= backend->status == EINPROGRESS;
    }
    return backend->status == 0;
}

/* Starts a check, whose request can then be read from `fd`. */
static inline void backend_open(struct check_backend *backend, const struct health_config *health)
{
    static struct loop loop;
    static struct check_context context;
    HOLDS(loop.base || (loop_init(&loop) && check_context_init(&context, &loop)));
    int ends[2];
    HOLDS(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    *backend =
        (struct check_backend){.health = health, .loop = &loop, .fd = ends[1], .outcome.load = NAN};
    HOLDS(check_conn_open(&backend->check, &context, ends[0], health, backend_on_ready));
    backend_settle(backend);
    HOLDS(check_conn_send(&backend->check, health, &(struct backend_config){.address.text = "b"}));
    backend->status = EINPROGRESS;
    HOLDS(!backend_settle(backend));
}

/* These two return whether the check has a verdict. */
static inline bool backend_send(struct check_backend *backend, struct slice bytes)
{
    while (bytes.length > 0 && backend->status == EINPROGRESS) {
        ssize_t sent = write(backend->fd, bytes.data, bytes.length);
        HOLDS(sent > 0);
        bytes = slice_from(bytes, sent);
        backend_settle(backend);
    }
    return backend->status == 0;
}

static inline bool backend_shutdown(struct check_backend *backend)
{
    HOLDS(shutdown(backend->fd, SHUT_WR) == 0);
    return backend_settle(backend);
}

static inline void backend_close(struct check_backend *backend)
{
    check_conn_close(&backend->check);
    close(backend->fd);
}
