/* Opens and closes connections, handles their events, and reads from them. */
#include "io/conn.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/macros.h"
#include "io/conn_internal.h"
#include "io/direct.h"
#include "io/socket.h"
#include "io/tls/tls.h"

#define POLL_BATCH 128
#define MAX_UNREAD_EVENTS 2

static void revisit(struct conn *conn)
{
    if (!list_is_linked(&conn->revisit_link))
        list_append(&conn->context->to_revisit, &conn->revisit_link);
}

void conn_skip_reset_check(struct conn *conn)
{
    if (!conn->wants_turn)
        list_remove(&conn->revisit_link);
}

void conn_yield(struct conn *conn)
{
    conn->wants_turn = true;
    revisit(conn);
}

static void fail_writes(struct conn *conn)
{
    conn->write_failed = true;
    conn->has_lost_bytes |= conn->unsent != NULL;
    conn->readable = true;
    conn->read_until_eagain = true;
}

void conn_fail(struct conn *conn)
{
    conn->broken = true;
    fail_writes(conn);
}

/* An error after the peer's FIN, which is what EPIPE means, does not invalidate what the peer
 * sent. */
void conn_set_error(struct conn *conn, int error)
{
    conn->broken |=
        is_local_shortage(error) || (!conn->write_failed && !conn->peer_ended && error != EPIPE);
    fail_writes(conn);
}

static void on_event(evutil_socket_t fd, short what, void *argument);

static bool watch(struct conn *conn, struct loop *loop)
{
    short what = (conn->is_read_paused ? 0 : EV_READ) | EV_WRITE | EV_CLOSED | EV_ET | EV_PERSIST;
    return event_assign(&conn->event, loop->base, conn->fd, what, on_event, conn) == 0 &&
           event_add(&conn->event, NULL) == 0;
}

/* Read events are paused while the owner is not reading, or each packet would wake the loop for
 * nothing. */
static void set_read_paused(struct conn *conn, bool is_paused)
{
    conn->is_read_paused = is_paused;
    event_del(&conn->event);
    if (!watch(conn, conn->context->loop)) {
        conn_fail(conn);
        conn_yield(conn);
    }
}

static void on_event(evutil_socket_t fd UNUSED, short what, void *argument)
{
    struct conn *conn = argument;
    if ((what & EV_READ) && conn->readable && ++conn->unread_events == MAX_UNREAD_EVENTS)
        set_read_paused(conn, true);
    conn->readable |= (what & (EV_READ | EV_CLOSED)) != 0;
    conn->writable |= (what & EV_WRITE) != 0;
    conn->peer_ended |= (what & EV_CLOSED) && !conn->broken;
    conn->read_until_eagain |= conn->peer_ended;
    if (conn->is_read_paused || (what & (EV_READ | EV_CLOSED)) == EV_READ)
        revisit(conn);
    if (conn_is_congested(conn))
        conn_flush(conn);
    conn->on_ready(conn);
}

/* libevent reports a reset as plain readiness, so a short read would miss a reset that arrives
 * together with data. It would also miss the bytes after urgent data. Reading every socket a second
 * time would find both, but one poll() over all the sockets of a turn costs far less. */
static void poll_batch(struct conn_context *conns, struct list *due)
{
    struct conn *batch[POLL_BATCH];
    struct pollfd polls[POLL_BATCH];
    size_t count = 0;
    for (; count < POLL_BATCH && !list_is_empty(&conns->to_revisit); count++) {
        batch[count] = CONTAINER_OF(conns->to_revisit.next, struct conn, revisit_link);
        polls[count] = (struct pollfd){.fd = batch[count]->fd, .events = POLLPRI};
        list_remove(&batch[count]->revisit_link);
    }
    bool failed = poll(polls, count, 0) < 0;
    for (size_t i = 0; i < count; i++) {
        struct conn *conn = batch[i];
        bool has_events = failed || polls[i].revents != 0;
        conn->readable |= has_events;
        conn->read_until_eagain |= has_events;
        if (polls[i].revents & POLLERR)
            conn_set_error(conn, socket_error(conn->fd));
        if (has_events || conn->wants_turn)
            list_append(due, &conn->revisit_link);
    }
}

static bool revisit_conns(struct loop_hook *hook)
{
    struct conn_context *conns = CONTAINER_OF(hook, struct conn_context, hook);
    struct list due;
    list_init(&due);
    while (!list_is_empty(&conns->to_revisit))
        poll_batch(conns, &due);
    while (!list_is_empty(&due)) {
        struct conn *conn = CONTAINER_OF(due.next, struct conn, revisit_link);
        list_remove(&conn->revisit_link);
        conn->wants_turn = false;
        conn->on_ready(conn);
    }
    bool has_handshakes = tls_resume_handshakes(conns);
    return has_handshakes || !list_is_empty(&conns->to_revisit);
}

void conn_context_init(struct conn_context *conns, struct loop *loop)
{
    conns->loop = loop;
    conns->pipes = (struct pipe_pool){0};
    conns->tls_output = (struct text){0};
    conns->hook.run = revisit_conns;
    list_init(&conns->to_revisit);
    pacer_init(&conns->handshakes);
    list_append(&loop->hooks, &conns->hook.link);
}

void conn_context_finish(struct conn_context *conns)
{
    pipe_pool_free(&conns->pipes);
    text_free(&conns->tls_output);
}

bool conn_open(struct conn *conn, struct conn_context *context, int fd,
               void (*on_ready)(struct conn *conn))
{
    *conn = (struct conn){.on_ready = on_ready, .fd = fd};
    list_init(&conn->revisit_link);
    if (!watch(conn, context->loop)) {
        socket_reset(fd);
        errno = ENOMEM;
        return false;
    }
    conn->context = context;
    return true;
}

static bool detach(struct conn *conn)
{
    if (!conn_is_open(conn))
        return false;
    event_del(&conn->event);
    list_remove(&conn->revisit_link);
    conn_drop_unsent(conn);
    conn->context = NULL;
    tls_free(tls_detach(conn));
    return true;
}

void conn_close(struct conn *conn)
{
    if (conn->tls && !conn->is_shutting_down && !conn->unsent && !conn->write_failed) {
        conn->is_corked = true;
        tls_write(conn, NULL, 0, true);
    }
    if (detach(conn))
        close(conn->fd);
}

void conn_reset(struct conn *conn)
{
    if (detach(conn))
        socket_reset(conn->fd);
}

int conn_release(struct conn *conn)
{
    return detach(conn) ? conn->fd : -1;
}

void conn_after_read(struct conn *conn, bool has_more)
{
    conn->readable = has_more;
    conn->unread_events = 0;
    if (!has_more && conn->is_read_paused)
        set_read_paused(conn, false);
}

static ssize_t receive(struct conn *conn, char *buffer, size_t size, int flags)
{
    if (!conn->readable)
        return CONN_BLOCKED;
    ssize_t length = direct_recv(conn->fd, buffer, size, flags);
    if (length > 0) {
        conn_after_read(conn, (size_t)length == size || conn->read_until_eagain || flags != 0);
        return length;
    }
    if (length < 0 && errno != EAGAIN) {
        conn->broken |= is_local_shortage(errno) || (!conn->peer_ended && errno != EPIPE);
        fail_writes(conn);
    }
    /* Once a write has consumed the socket's error, a read sees what looks like an orderly
     * close. */
    if (conn->broken)
        return CONN_BROKEN;
    bool has_ended = length == 0 || errno != EAGAIN;
    conn->peer_ended |= has_ended;
    conn_after_read(conn, has_ended);
    return has_ended ? CONN_EOF : CONN_BLOCKED;
}

ssize_t conn_read_raw(struct conn *conn, char *buffer, size_t size)
{
    return receive(conn, buffer, size, 0);
}

ssize_t conn_read(struct conn *conn, char *buffer, size_t size)
{
    return conn->tls ? tls_read(conn, buffer, size, false) : receive(conn, buffer, size, 0);
}

ssize_t conn_peek(struct conn *conn, char *buffer, size_t size)
{
    return conn->tls ? tls_read(conn, buffer, size, true) : receive(conn, buffer, size, MSG_PEEK);
}

ssize_t conn_discard(struct conn *conn)
{
    ssize_t length = conn_read(conn, conn->context->scratch, CONN_SCRATCH_SIZE);
    if (length > 0 && conn->readable)
        conn_yield(conn);
    return length;
}
