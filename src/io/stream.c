/* A stream's life, its events, and reading from it. */
#include "io/stream.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/macros.h"
#include "io/direct.h"
#include "io/socket.h"
#include "io/stream_parts.h"
#include "io/tls/tls.h"

#define POLL_BATCH 128
#define MOST_UNHEEDED 2

static void revisit(struct stream *stream)
{
    if (!list_is_linked(&stream->revisit_link))
        list_append(&stream->home->to_revisit, &stream->revisit_link);
}

void stream_settle(struct stream *stream)
{
    if (!stream->wants_turn)
        list_remove(&stream->revisit_link);
}

void stream_yield(struct stream *stream)
{
    stream->wants_turn = true;
    revisit(stream);
}

static void deafen(struct stream *stream)
{
    stream->is_deaf = true;
    stream->has_lost_bytes |= stream->unsent != NULL;
    stream->readable = true;
    stream->read_to_the_end = true;
}

void stream_break(struct stream *stream)
{
    stream->broken = true;
    deafen(stream);
}

/* An error after the peer's FIN, which is what EPIPE means, takes nothing from what it sent. */
void stream_note_error(struct stream *stream, int error)
{
    stream->broken |=
        is_local_shortage(error) || (!stream->is_deaf && !stream->peer_ended && error != EPIPE);
    deafen(stream);
}

static void on_event(evutil_socket_t fd, short what, void *argument);

static bool watch(struct stream *stream, struct loop *loop)
{
    short what = (stream->is_muted ? 0 : EV_READ) | EV_WRITE | EV_CLOSED | EV_ET | EV_PERSIST;
    return event_assign(&stream->event, loop->base, stream->fd, what, on_event, stream) == 0 &&
           event_add(&stream->event, NULL) == 0;
}

/* While the owner has nowhere to put bytes, each packet would wake the loop for nothing. */
static void set_muted(struct stream *stream, bool is_muted)
{
    stream->is_muted = is_muted;
    event_del(&stream->event);
    if (!watch(stream, stream->home->loop)) {
        stream_break(stream);
        stream_yield(stream);
    }
}

static void on_event(evutil_socket_t fd UNUSED, short what, void *argument)
{
    struct stream *stream = argument;
    if ((what & EV_READ) && stream->readable && ++stream->unheeded == MOST_UNHEEDED)
        set_muted(stream, true);
    stream->readable |= (what & (EV_READ | EV_CLOSED)) != 0;
    stream->writable |= (what & EV_WRITE) != 0;
    stream->peer_ended |= (what & EV_CLOSED) && !stream->broken;
    stream->read_to_the_end |= stream->peer_ended;
    if (stream->is_muted || (what & (EV_READ | EV_CLOSED)) == EV_READ)
        revisit(stream);
    if (stream_is_congested(stream))
        stream_flush(stream);
    stream->on_ready(stream);
}

/* libevent reports a reset as plain readiness, so one that arrives together with data would hide
 * behind a short read, as would the bytes after urgent data. Reading every socket a second time
 * would find them; one poll() over all the sockets of a turn does so for a fraction of the cost. */
static void examine_batch(struct streams *streams, struct list *due)
{
    struct stream *batch[POLL_BATCH];
    struct pollfd polls[POLL_BATCH];
    size_t count = 0;
    for (; count < POLL_BATCH && !list_is_empty(&streams->to_revisit); count++) {
        batch[count] = CONTAINER_OF(streams->to_revisit.next, struct stream, revisit_link);
        polls[count] = (struct pollfd){.fd = batch[count]->fd, .events = POLLPRI};
        list_remove(&batch[count]->revisit_link);
    }
    bool failed = poll(polls, count, 0) < 0;
    for (size_t i = 0; i < count; i++) {
        struct stream *stream = batch[i];
        bool has_news = failed || polls[i].revents != 0;
        stream->readable |= has_news;
        stream->read_to_the_end |= has_news;
        if (polls[i].revents & POLLERR)
            stream_note_error(stream, socket_error(stream->fd));
        if (has_news || stream->wants_turn)
            list_append(due, &stream->revisit_link);
    }
}

static bool revisit_streams(struct chore *chore)
{
    struct streams *streams = CONTAINER_OF(chore, struct streams, chore);
    struct list due;
    list_init(&due);
    while (!list_is_empty(&streams->to_revisit))
        examine_batch(streams, &due);
    while (!list_is_empty(&due)) {
        struct stream *stream = CONTAINER_OF(due.next, struct stream, revisit_link);
        list_remove(&stream->revisit_link);
        stream->wants_turn = false;
        stream->on_ready(stream);
    }
    return !list_is_empty(&streams->to_revisit);
}

void streams_init(struct streams *streams, struct loop *loop)
{
    streams->loop = loop;
    streams->pipes = (struct pipes){0};
    streams->sealed = (struct text){0};
    streams->chore.run = revisit_streams;
    list_init(&streams->to_revisit);
    list_append(&loop->chores, &streams->chore.link);
}

void streams_finish(struct streams *streams)
{
    pipes_free(&streams->pipes);
    text_free(&streams->sealed);
}

bool stream_open(struct stream *stream, struct streams *home, int fd,
                 void (*on_ready)(struct stream *stream))
{
    *stream = (struct stream){.on_ready = on_ready, .fd = fd};
    list_init(&stream->revisit_link);
    if (!watch(stream, home->loop)) {
        socket_reset(fd);
        errno = ENOMEM;
        return false;
    }
    stream->home = home;
    return true;
}

static bool detach(struct stream *stream)
{
    if (!stream_is_open(stream))
        return false;
    event_del(&stream->event);
    list_remove(&stream->revisit_link);
    stream_drop_unsent(stream);
    stream->home = NULL;
    tls_free(tls_detach(stream));
    return true;
}

void stream_close(struct stream *stream)
{
    if (stream->tls && !stream->ending && !stream->unsent && !stream->is_deaf) {
        stream->is_corked = true;
        tls_write(stream, NULL, 0, true);
    }
    if (detach(stream))
        close(stream->fd);
}

void stream_reset(struct stream *stream)
{
    if (detach(stream))
        socket_reset(stream->fd);
}

int stream_release(struct stream *stream)
{
    return detach(stream) ? stream->fd : -1;
}

void stream_note_read(struct stream *stream, bool has_more)
{
    stream->readable = has_more;
    stream->unheeded = 0;
    if (!has_more && stream->is_muted)
        set_muted(stream, false);
}

static ssize_t receive(struct stream *stream, char *buffer, size_t size, int flags)
{
    if (!stream->readable)
        return STREAM_BLOCKED;
    ssize_t length = direct_recv(stream->fd, buffer, size, flags);
    if (length > 0) {
        stream_note_read(stream, (size_t)length == size || stream->read_to_the_end || flags != 0);
        return length;
    }
    if (length < 0 && errno != EAGAIN) {
        stream->broken |= is_local_shortage(errno) || (!stream->peer_ended && errno != EPIPE);
        deafen(stream);
    }
    /* Once a write has taken the socket's error, a read sees what looks like an orderly end. */
    if (stream->broken)
        return STREAM_BROKEN;
    bool has_ended = length == 0 || errno != EAGAIN;
    stream->peer_ended |= has_ended;
    stream_note_read(stream, has_ended);
    return has_ended ? STREAM_ENDED : STREAM_BLOCKED;
}

ssize_t stream_read_bare(struct stream *stream, char *buffer, size_t size)
{
    return receive(stream, buffer, size, 0);
}

ssize_t stream_read(struct stream *stream, char *buffer, size_t size)
{
    return stream->tls ? tls_read(stream, buffer, size, false) : receive(stream, buffer, size, 0);
}

ssize_t stream_peek(struct stream *stream, char *buffer, size_t size)
{
    return stream->tls ? tls_read(stream, buffer, size, true)
                       : receive(stream, buffer, size, MSG_PEEK);
}

ssize_t stream_discard(struct stream *stream)
{
    ssize_t length = stream_read(stream, stream->home->scratch, STREAM_SCRATCH_SIZE);
    if (length > 0 && stream->readable)
        stream_yield(stream);
    return length;
}
