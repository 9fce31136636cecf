/* Writing to a stream, and keeping what its socket will not take yet. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "base/macros.h"
#include "io/direct.h"
#include "io/socket.h"
#include "io/stream_parts.h"
#include "io/tls/tls.h"

/* Below this, a copy costs less than the two further calls. */
#define SMALLEST_LOAN (48 << 10)

struct unsent {
    struct pipe *pipe; /* goes first */
    size_t start;
    size_t end;
    char bytes[];
};

static void note_write_error(struct stream *stream)
{
    stream->writable = false;
    if (errno == EAGAIN)
        return;
    stream_note_error(stream, errno);
    stream->has_lost_bytes = true;
}

/* MSG_MORE holds the last bytes back for the FIN that follows at once. */
static int flags_for(const struct stream *stream)
{
    return MSG_NOSIGNAL | (stream->ending || stream->is_corked ? MSG_MORE : 0);
}

static size_t note_sent(struct stream *stream, ssize_t sent, size_t wanted)
{
    if (sent < 0) {
        note_write_error(stream);
        return 0;
    }
    stream->writable = (size_t)sent == wanted;
    return sent;
}

static size_t send_some(struct stream *stream, struct slice bytes)
{
    if (!stream->writable || bytes.length == 0)
        return 0;
    return note_sent(stream, direct_send(stream->fd, bytes.data, bytes.length, flags_for(stream)),
                     bytes.length);
}

/* Gives the pipe back once it is empty, and returns it otherwise. */
static struct pipe *send_from_pipe(struct stream *stream, struct pipe *pipe)
{
    while (pipe->held > 0 && stream->writable) {
        ssize_t sent = splice(pipe->read_fd, NULL, stream->fd, NULL, pipe->held, SPLICE_F_NONBLOCK);
        if (sent > 0)
            pipe->held -= sent;
        else
            note_write_error(stream);
    }
    if (pipe->held > 0)
        return pipe;
    pipes_return(&stream->home->pipes, pipe);
    return NULL;
}

static void end_if_all_sent(struct stream *stream)
{
    if (stream->ending && !stream->unsent && !stream->is_deaf && shutdown(stream->fd, SHUT_WR) != 0)
        stream_note_error(stream, socket_error(stream->fd));
}

void stream_flush(struct stream *stream)
{
    struct unsent *unsent = stream->unsent;
    if (unsent->pipe)
        unsent->pipe = send_from_pipe(stream, unsent->pipe);
    if (unsent->pipe)
        return;
    unsent->start += send_some(
        stream, slice_between(unsent->bytes + unsent->start, unsent->bytes + unsent->end));
    if (unsent->start < unsent->end)
        return;
    free(unsent);
    stream->unsent = NULL;
    end_if_all_sent(stream);
}

void stream_drop_unsent(struct stream *stream)
{
    if (stream->unsent && stream->unsent->pipe)
        pipes_return(&stream->home->pipes, stream->unsent->pipe);
    free(stream->unsent);
    stream->unsent = NULL;
}

static void keep_unsent(struct stream *stream, struct slice bytes)
{
    if (stream->is_deaf) {
        stream->has_lost_bytes = true;
        return;
    }
    struct unsent *old = stream->unsent;
    size_t kept = old ? old->end - old->start : 0;
    struct unsent *unsent = malloc(sizeof *unsent + kept + bytes.length);
    if (!unsent) {
        stream_break(stream);
        return;
    }
    *unsent = (struct unsent){.pipe = old ? old->pipe : NULL, .end = kept + bytes.length};
    if (old)
        memcpy(unsent->bytes, old->bytes + old->start, kept);
    memcpy(unsent->bytes + kept, bytes.data, bytes.length);
    free(old);
    stream->unsent = unsent;
}

void stream_write_bare(struct stream *stream, struct slice bytes)
{
    if (!stream->unsent && !stream->is_deaf)
        bytes = slice_from(bytes, send_some(stream, bytes));
    if (bytes.length > 0)
        keep_unsent(stream, bytes);
}

void stream_write(struct stream *stream, struct slice bytes)
{
    if (stream->tls)
        tls_write(stream, &bytes, 1, false);
    else
        stream_write_bare(stream, bytes);
}

void stream_write_parts(struct stream *stream, const struct slice parts[STREAM_PARTS])
{
    if (stream->tls) {
        tls_write(stream, parts, STREAM_PARTS, false);
        return;
    }
    struct iovec vectors[STREAM_PARTS];
    size_t total = 0;
    for (size_t i = 0; i < STREAM_PARTS; i++) {
        vectors[i] = (struct iovec){(void *)parts[i].data, parts[i].length};
        total += parts[i].length;
    }
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = STREAM_PARTS};
    size_t sent = 0;
    if (stream->writable && !stream->unsent && !stream->is_deaf)
        sent = note_sent(stream, sendmsg(stream->fd, &message, flags_for(stream)), total);
    for (size_t i = 0; i < STREAM_PARTS; i++) {
        size_t gone = MIN(sent, parts[i].length);
        sent -= gone;
        if (gone < parts[i].length)
            keep_unsent(stream, slice_from(parts[i], gone));
    }
}

void stream_write_last(struct stream *stream, struct slice bytes)
{
    if (stream->ending)
        return;
    stream->ending = true;
    if (stream->tls)
        tls_write(stream, &bytes, 1, true);
    else
        stream_write_bare(stream, bytes);
    end_if_all_sent(stream);
}

void stream_end(struct stream *stream)
{
    stream_write_last(stream, slice_of(""));
}

static void write_pipe(struct stream *stream, struct pipe *pipe)
{
    if (!send_from_pipe(stream, pipe))
        return;
    keep_unsent(stream, slice_of(""));
    if (stream->unsent)
        stream->unsent->pipe = pipe;
    else
        pipes_return(&stream->home->pipes, pipe);
}

void stream_lend(struct stream *stream, struct slice head, struct slice body)
{
    struct pipes *pipes = &stream->home->pipes;
    bool can_lend = body.length >= SMALLEST_LOAN && stream->writable && !stream->unsent &&
                    !stream->is_deaf && !stream->tls;
    struct pipe *pipe = can_lend ? pipes_borrow(pipes, loop_now(stream->home->loop)) : NULL;
    if (!pipe) {
        stream_write_parts(stream, (struct slice[STREAM_PARTS]){head, body, slice_of("")});
        return;
    }
    if (head.length > 0) {
        ssize_t sent = direct_send(stream->fd, head.data, head.length, MSG_NOSIGNAL | MSG_MORE);
        head = slice_from(head, note_sent(stream, sent, head.length));
    }
    struct iovec pages = {(void *)body.data, body.length};
    ssize_t lent = head.length == 0 ? vmsplice(pipe->write_fd, &pages, 1, SPLICE_F_NONBLOCK) : 0;
    pipe->held = MAX(lent, 0);
    body = slice_from(body, pipe->held);
    write_pipe(stream, pipe);
    stream_write_bare(stream, head);
    stream_write_bare(stream, body);
}

size_t stream_splice(struct stream *from, struct stream *to, uint64_t most)
{
    struct pipes *pipes = &from->home->pipes;
    bool can_splice = from->readable && !to->is_deaf && !from->tls && !to->tls;
    struct pipe *pipe = can_splice ? pipes_borrow(pipes, loop_now(from->home->loop)) : NULL;
    if (!pipe)
        return 0;
    ssize_t length =
        splice(from->fd, NULL, pipe->write_fd, NULL, MIN(most, INT_MAX), SPLICE_F_NONBLOCK);
    if (length < 0 && errno != EAGAIN && errno != EINVAL && errno != ENOSYS && errno != EPERM)
        stream_note_error(from, errno);
    size_t moved = pipe->held = MAX(length, 0);
    stream_note_read(from, true);
    write_pipe(to, pipe);
    return moved;
}

nanos stream_time_stalled(const struct stream *stream)
{
    struct tcp_info info;
    socklen_t length = sizeof info;
    if (getsockopt(stream->fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0)
        return FOREVER;
    return info.tcpi_last_data_sent * MILLISECOND;
}

bool stream_is_delivered(const struct stream *stream)
{
    int queued = 0;
    return !stream->unsent && (ioctl(stream->fd, TIOCOUTQ, &queued) != 0 || queued == 0);
}
