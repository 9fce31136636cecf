/* Writes to a connection, and buffers what its socket cannot take yet. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include "base/macros.h"
#include "io/conn_internal.h"
#include "io/direct.h"
#include "io/open_file.h"
#include "io/socket.h"
#include "io/tls/tls.h"

/* This much fits one segment. A larger sendfile hands TCP two segments at once, and BBR then sets a
 * timer for the second, which costs far more than another call. */
#define MAX_SENDFILE_SIZE (60 << 10)

/* Below this size, a copy costs less than the two extra system calls of vmsplice and splice. */
#define MIN_ZERO_COPY_SIZE (48 << 10)

struct send_buffer {
    struct pipe *pipe; /* sent before `bytes` */
    size_t start;
    size_t end;
    char bytes[];
};

static void handle_write_error(struct conn *conn)
{
    conn->writable = false;
    if (errno == EAGAIN)
        return;
    conn_set_error(conn, errno);
    conn->has_lost_bytes = true;
}

/* MSG_MORE holds the last bytes back for the FIN that follows at once. */
static int flags_for(const struct conn *conn)
{
    return MSG_NOSIGNAL | (conn->is_shutting_down || conn->is_corked ? MSG_MORE : 0);
}

static size_t handle_send_result(struct conn *conn, ssize_t sent, size_t wanted)
{
    if (sent < 0) {
        handle_write_error(conn);
        return 0;
    }
    conn->writable = (size_t)sent == wanted;
    return sent;
}

static size_t send_some(struct conn *conn, struct slice bytes)
{
    if (!conn->writable || bytes.length == 0)
        return 0;
    return handle_send_result(
        conn, direct_send(conn->fd, bytes.data, bytes.length, flags_for(conn)), bytes.length);
}

/* Sends from the pipe. Returns the pipe if bytes remain, or else puts it back and returns NULL. */
static struct pipe *send_from_pipe(struct conn *conn, struct pipe *pipe)
{
    while (pipe->length > 0 && conn->writable) {
        ssize_t sent = splice(pipe->read_fd, NULL, conn->fd, NULL, pipe->length, SPLICE_F_NONBLOCK);
        if (sent > 0)
            pipe->length -= sent;
        else
            handle_write_error(conn);
    }
    if (pipe->length > 0)
        return pipe;
    pipe_pool_put(&conn->context->pipes, pipe);
    return NULL;
}

static void shutdown_if_all_sent(struct conn *conn)
{
    if (conn->is_shutting_down && !conn->unsent && !conn->write_failed &&
        shutdown(conn->fd, SHUT_WR) != 0)
        conn_set_error(conn, socket_error(conn->fd));
}

void conn_flush(struct conn *conn)
{
    struct send_buffer *unsent = conn->unsent;
    if (unsent->pipe)
        unsent->pipe = send_from_pipe(conn, unsent->pipe);
    if (unsent->pipe)
        return;
    unsent->start +=
        send_some(conn, slice_between(unsent->bytes + unsent->start, unsent->bytes + unsent->end));
    if (unsent->start < unsent->end)
        return;
    free(unsent);
    conn->unsent = NULL;
    shutdown_if_all_sent(conn);
}

void conn_drop_unsent(struct conn *conn)
{
    if (conn->unsent && conn->unsent->pipe)
        pipe_pool_put(&conn->context->pipes, conn->unsent->pipe);
    free(conn->unsent);
    conn->unsent = NULL;
}

static void buffer_unsent(struct conn *conn, struct slice bytes)
{
    if (conn->write_failed) {
        conn->has_lost_bytes = true;
        return;
    }
    struct send_buffer *old = conn->unsent;
    size_t kept = old ? old->end - old->start : 0;
    struct send_buffer *unsent = malloc(sizeof *unsent + kept + bytes.length);
    if (!unsent) {
        conn_fail(conn);
        return;
    }
    *unsent = (struct send_buffer){.pipe = old ? old->pipe : NULL, .end = kept + bytes.length};
    if (old)
        memcpy(unsent->bytes, old->bytes + old->start, kept);
    memcpy(unsent->bytes + kept, bytes.data, bytes.length);
    free(old);
    conn->unsent = unsent;
}

void conn_write_raw(struct conn *conn, struct slice bytes)
{
    if (!conn->unsent && !conn->write_failed)
        bytes = slice_from(bytes, send_some(conn, bytes));
    if (bytes.length > 0)
        buffer_unsent(conn, bytes);
}

void conn_write(struct conn *conn, struct slice bytes)
{
    if (conn->tls)
        tls_write(conn, &bytes, 1, false);
    else
        conn_write_raw(conn, bytes);
}

void conn_write_parts(struct conn *conn, const struct slice parts[CONN_PARTS])
{
    if (conn->tls) {
        tls_write(conn, parts, CONN_PARTS, false);
        return;
    }
    struct iovec vectors[CONN_PARTS];
    size_t total = 0;
    for (size_t i = 0; i < CONN_PARTS; i++) {
        vectors[i] = (struct iovec){(void *)parts[i].data, parts[i].length};
        total += parts[i].length;
    }
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = CONN_PARTS};
    size_t sent = 0;
    if (conn->writable && !conn->unsent && !conn->write_failed)
        sent = handle_send_result(conn, sendmsg(conn->fd, &message, flags_for(conn)), total);
    for (size_t i = 0; i < CONN_PARTS; i++) {
        size_t part_sent = MIN(sent, parts[i].length);
        sent -= part_sent;
        if (part_sent < parts[i].length)
            buffer_unsent(conn, slice_from(parts[i], part_sent));
    }
}

void conn_write_last(struct conn *conn, struct slice bytes)
{
    if (conn->is_shutting_down)
        return;
    conn->is_shutting_down = true;
    if (conn->tls)
        tls_write(conn, &bytes, 1, true);
    else
        conn_write_raw(conn, bytes);
    shutdown_if_all_sent(conn);
}

void conn_shutdown(struct conn *conn)
{
    conn_write_last(conn, slice_of(""));
}

static void write_pipe(struct conn *conn, struct pipe *pipe)
{
    if (!send_from_pipe(conn, pipe))
        return;
    buffer_unsent(conn, slice_of(""));
    if (conn->unsent)
        conn->unsent->pipe = pipe;
    else
        pipe_pool_put(&conn->context->pipes, pipe);
}

static bool can_lend_pages(const struct conn *conn)
{
    return conn->writable && !conn->unsent && !conn->write_failed && !conn->tls;
}

size_t conn_zero_copy_size(const struct conn *conn)
{
    return can_lend_pages(conn) && conn->context->pipes.spare ? PIPE_SIZE : 0;
}

/* Sends bytes that should share a packet with those that follow. Returns the ones left unsent. */
static struct slice send_before_more(struct conn *conn, struct slice bytes)
{
    if (bytes.length == 0)
        return bytes;
    ssize_t sent = direct_send(conn->fd, bytes.data, bytes.length, MSG_NOSIGNAL | MSG_MORE);
    return slice_from(bytes, handle_send_result(conn, sent, bytes.length));
}

void conn_write_zero_copy(struct conn *conn, struct slice head, struct slice body)
{
    struct pipe_pool *pipes = &conn->context->pipes;
    bool can_vmsplice = body.length >= MIN_ZERO_COPY_SIZE && can_lend_pages(conn);
    struct pipe *pipe = can_vmsplice ? pipe_pool_get(pipes, loop_now(conn->context->loop)) : NULL;
    if (!pipe) {
        conn_write_parts(conn, (struct slice[CONN_PARTS]){head, body, slice_of("")});
        return;
    }
    head = send_before_more(conn, head);
    struct iovec pages = {(void *)body.data, body.length};
    ssize_t spliced = head.length == 0 ? vmsplice(pipe->write_fd, &pages, 1, SPLICE_F_NONBLOCK) : 0;
    pipe->length = MAX(spliced, 0);
    body = slice_from(body, pipe->length);
    write_pipe(conn, pipe);
    conn_write_raw(conn, head);
    conn_write_raw(conn, body);
}

/* sendfile can fail because of either the file or the socket. The copy that follows tells which. */
void conn_write_file(struct conn *conn, struct slice head, struct file_part part, size_t length)
{
    if (can_lend_pages(conn))
        head = send_before_more(conn, head);
    conn_write_raw(conn, head);
    off_t offset = (off_t)part.offset;
    for (bool has_room = can_lend_pages(conn); has_room && length > 0;) {
        size_t size = MIN(length, MAX_SENDFILE_SIZE);
        ssize_t sent = sendfile(conn->fd, part.fd, &offset, size);
        has_room = sent == (ssize_t)size;
        length -= MAX(sent, 0);
    }
    if (length == 0)
        return;

    char *rest = malloc(length);
    if (rest && file_read_at(part.fd, rest, length, offset) == (ssize_t)length)
        conn_write_raw(conn, (struct slice){rest, length});
    else
        conn_fail(conn);
    free(rest);
}

size_t conn_splice(struct conn *from, struct conn *to, uint64_t max)
{
    struct pipe_pool *pipes = &from->context->pipes;
    bool can_splice = from->readable && !to->write_failed && !from->tls && !to->tls;
    struct pipe *pipe = can_splice ? pipe_pool_get(pipes, loop_now(from->context->loop)) : NULL;
    if (!pipe)
        return 0;
    ssize_t length =
        splice(from->fd, NULL, pipe->write_fd, NULL, MIN(max, INT_MAX), SPLICE_F_NONBLOCK);
    if (length < 0 && errno != EAGAIN && errno != EINVAL && errno != ENOSYS && errno != EPERM)
        conn_set_error(from, errno);
    size_t moved = pipe->length = MAX(length, 0);
    conn_after_read(from, true);
    write_pipe(to, pipe);
    return moved;
}

nanos conn_time_stalled(const struct conn *conn)
{
    struct tcp_info info;
    socklen_t length = sizeof info;
    if (getsockopt(conn->fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0)
        return FOREVER;
    return info.tcpi_last_data_sent * MILLISECOND;
}

bool conn_is_delivered(const struct conn *conn)
{
    int queued = 0;
    return !conn->unsent && (ioctl(conn->fd, TIOCOUTQ, &queued) != 0 || queued == 0);
}
