#include "observe/syslog_sender.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "io/resolve.h"

#define MAX_PENDING_BYTES ((size_t)4 << 20)
#define MESSAGES_PER_CALL 64
#define POLL_MILLISECONDS 100
#define RESOLVE_INTERVAL (5 * SECOND)
#define STOP_TIMEOUT (2 * SECOND)
#define TOO_SLOW "the server is too slow"

/* Losses that are less than this apart are one outage, which is reported once. */
#define QUIET_PERIOD (10 * SECOND)

/* Precedes the lines of one call to syslog_sender_add, in the buffer. */
struct chunk {
    nanos wall_time;
    size_t length;
    size_t level;
};

struct syslog_sender {
    const char *log_name;
    pthread_t thread;
    _Atomic uint64_t dropped;
    atomic_bool has_overflowed;
    _Atomic nanos gives_up_at; /* FOREVER until the sender is stopped */

    pthread_mutex_t lock; /* guards the four fields below */
    pthread_cond_t changed;
    struct text pending;
    struct syslog_target next_target;
    atomic_bool has_next_target;

    /* Used only by the sender's thread. */
    struct syslog_target target;
    int fd; /* -1 while it is not connected */
    char hostname[HOST_NAME_MAX + 1];
    nanos next_lookup_at;
    const char *lookup_error;
    nanos last_loss_at; /* 0 unless an outage has been reported */
    uint64_t dropped_before_outage;
};

static size_t count_lines(struct slice lines)
{
    size_t count = 0;
    for (; lines.length > 0; count++)
        slice_split(&lines, '\n');
    return count;
}

static void report_loss(struct syslog_sender *sender, const char *why)
{
    if (sender->last_loss_at == 0)
        log_line_with_stderr(LOG_ERROR,
                             "cannot send %s to syslog: %s; dropping its lines until that passes",
                             sender->log_name, why);
    sender->last_loss_at = clock_now();
}

static void lose(struct syslog_sender *sender, size_t count, const char *why)
{
    sender->dropped += count;
    report_loss(sender, why);
}

static void report_overflow(struct syslog_sender *sender)
{
    if (atomic_exchange(&sender->has_overflowed, false))
        report_loss(sender, TOO_SLOW);
}

/* Says how many lines were dropped since it last said so. */
static void end_outage(struct syslog_sender *sender, const char *how)
{
    uint64_t dropped = sender->dropped;
    uint64_t count = dropped - sender->dropped_before_outage;
    if (count > 0)
        log_line_with_stderr(LOG_WARNING, "%s; %llu %s of %s did not reach syslog", how,
                             (unsigned long long)count, count == 1 ? "line" : "lines",
                             sender->log_name);
    sender->last_loss_at = 0;
    sender->dropped_before_outage = dropped;
}

static void report_recovery(struct syslog_sender *sender)
{
    if (sender->last_loss_at != 0 && clock_now() - sender->last_loss_at >= QUIET_PERIOD)
        end_outage(sender, "syslog takes lines again");
}

static void disconnect(struct syslog_sender *sender)
{
    if (sender->fd >= 0)
        close(sender->fd);
    sender->fd = -1;
}

/* If the new target names the same host, its old address serves until a lookup succeeds. */
static void take_next_target(struct syslog_sender *sender)
{
    if (!sender->has_next_target)
        return;
    pthread_mutex_lock(&sender->lock);
    struct syslog_target next = sender->next_target;
    sender->has_next_target = false;
    pthread_mutex_unlock(&sender->lock);

    const struct syslog_target *old = &sender->target;
    bool is_same_name = next.host[0] && strcmp(next.host, old->host) == 0 && next.port == old->port;
    if (is_same_name)
        next.address = old->address;
    else if (next.host[0] || !address_equal(&next.address, &old->address))
        end_outage(sender, "the syslog server has changed");
    sender->target = next;
    sender->next_lookup_at = 0;
    if (gethostname(sender->hostname, sizeof sender->hostname - 1) != 0)
        sender->hostname[0] = '\0';
    disconnect(sender);
}

static bool is_lookup_due(const struct syslog_sender *sender)
{
    return sender->target.host[0] && clock_now() >= sender->next_lookup_at;
}

/* Returns NULL, or why there is no connection. The socket is connected since only then does poll
 * tell when a Unix socket has room, and does UDP report a closed port. */
static const char *connect_if_needed(struct syslog_sender *sender)
{
    struct syslog_target *target = &sender->target;
    if (sender->fd >= 0)
        return NULL;
    if (is_lookup_due(sender)) {
        sender->lookup_error = resolve_name(target->host, target->port, &target->address);
        sender->next_lookup_at = clock_now() + RESOLVE_INTERVAL;
    }
    if (target->address.any.sa_family == AF_UNSPEC)
        return sender->lookup_error;
    sender->fd =
        socket(target->address.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (sender->fd >= 0 &&
        connect(sender->fd, &target->address.any, address_length(&target->address)) == 0)
        return NULL;
    const char *why = strerror(errno);
    disconnect(sender);
    return why;
}

/* A closed UDP port is reported after the datagram has gone. The server may have moved. */
static void note_refused_datagram(struct syslog_sender *sender)
{
    lose(sender, 1, strerror(ECONNREFUSED));
    if (is_lookup_due(sender))
        disconnect(sender);
}

static bool has_refusal_pending(const struct syslog_sender *sender)
{
    int error = 0;
    return getsockopt(sender->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) == 0 &&
           error == ECONNREFUSED;
}

static bool wait_for_room(const struct syslog_sender *sender, int milliseconds)
{
    return poll(&(struct pollfd){.fd = sender->fd, .events = POLLOUT}, 1, milliseconds) > 0;
}

/* Sends some lines from the start of `lines` with one system call, and takes them off. Returns 0 or
 * an error number. */
static int send_some(struct syslog_sender *sender, const struct chunk *chunk, struct slice *lines)
{
    struct syslog_header header =
        syslog_header_for(&sender->target, (struct syslog_origin){sender->hostname, getpid()},
                          chunk->level, chunk->wall_time);
    struct mmsghdr messages[MESSAGES_PER_CALL];
    struct iovec parts[MESSAGES_PER_CALL][3];
    struct slice rests[MESSAGES_PER_CALL];
    int count = 0;
    for (struct slice rest = *lines; rest.length > 0 && count < MESSAGES_PER_CALL; count++) {
        struct slice line = slice_split(&rest, '\n');
        struct slice kept = syslog_cut(line, sender->target.max_length - header.length);
        parts[count][0] = (struct iovec){header.string, header.length};
        parts[count][1] = (struct iovec){(char *)kept.data, kept.length};
        parts[count][2] = (struct iovec){(char *)SYSLOG_CUT_MARK, strlen(SYSLOG_CUT_MARK)};
        messages[count] = (struct mmsghdr){
            .msg_hdr = {.msg_iov = parts[count], .msg_iovlen = kept.length < line.length ? 3 : 2}};
        rests[count] = rest;
    }
    int sent = sendmmsg(sender->fd, messages, count, MSG_NOSIGNAL);
    if (sent <= 0)
        return sent < 0 ? errno : EIO;
    *lines = rests[sent - 1];

    /* sendmmsg hides the error that stopped it. With room to spare, that was a refusal. */
    if (!address_is_unix(&sender->target.address) &&
        (sent < count ? wait_for_room(sender, 0) : has_refusal_pending(sender)))
        note_refused_datagram(sender);
    else
        report_recovery(sender);
    return 0;
}

/* An error is tried once more on a new socket, since the server may have restarted. */
static void send_chunk(struct syslog_sender *sender, const struct chunk *chunk, struct slice lines)
{
    for (bool is_retry = false; lines.length > 0;) {
        report_overflow(sender);
        take_next_target(sender);
        const char *why = clock_now() >= sender->gives_up_at ? TOO_SLOW : connect_if_needed(sender);
        int error = why ? 0 : send_some(sender, chunk, &lines);
        if (error == EAGAIN) {
            wait_for_room(sender, POLL_MILLISECONDS);
        } else if (error == ECONNREFUSED && !address_is_unix(&sender->target.address)) {
            note_refused_datagram(sender);
        } else if (why || (error != 0 && is_retry)) {
            lose(sender, count_lines(lines), why ? why : strerror(error));
            return;
        } else if (error != 0) {
            disconnect(sender);
            is_retry = true;
        } else {
            is_retry = false;
        }
    }
}

/* Takes the pending lines. The result is empty if the sender is to stop. */
static struct text wait_for_batch(struct syslog_sender *sender)
{
    pthread_mutex_lock(&sender->lock);
    while (sender->pending.length == 0 && sender->gives_up_at == FOREVER)
        pthread_cond_wait(&sender->changed, &sender->lock);
    struct text batch = sender->pending;
    sender->pending = (struct text){0};
    pthread_mutex_unlock(&sender->lock);
    return batch;
}

static void *run_sender(void *argument)
{
    struct syslog_sender *sender = argument;
    for (struct text batch; (batch = wait_for_batch(sender)).length > 0;) {
        for (struct slice rest = text_slice(&batch); rest.length > 0;) {
            struct chunk chunk;
            memcpy(&chunk, rest.data, sizeof chunk);
            send_chunk(sender, &chunk, (struct slice){rest.data + sizeof chunk, chunk.length});
            rest = slice_from(rest, sizeof chunk + chunk.length);
        }
        text_free(&batch);
    }
    end_outage(sender, "the daemon is exiting");
    disconnect(sender);
    return NULL;
}

struct syslog_sender *syslog_sender_start(const char *log_name)
{
    struct syslog_sender *sender = malloc(sizeof *sender);
    if (!sender)
        return NULL;
    *sender = (struct syslog_sender){.log_name = log_name,
                                     .gives_up_at = FOREVER,
                                     .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .changed = PTHREAD_COND_INITIALIZER,
                                     .fd = -1};
    int error = pthread_create(&sender->thread, NULL, run_sender, sender);
    if (error != 0) {
        free(sender);
        errno = error;
        return NULL;
    }
    (void)pthread_setname_np(sender->thread, "syslog"); /* only a label for top */
    return sender;
}

void syslog_sender_switch(struct syslog_sender *sender, const struct syslog_target *target)
{
    pthread_mutex_lock(&sender->lock);
    sender->next_target = *target;
    sender->has_next_target = true;
    pthread_mutex_unlock(&sender->lock);
}

void syslog_sender_add(struct syslog_sender *sender, enum log_level level, struct slice lines)
{
    struct chunk chunk = {clock_wall(), lines.length, level};
    struct text *pending = &sender->pending;
    pthread_mutex_lock(&sender->lock);
    bool fits =
        pending->length < MAX_PENDING_BYTES && text_reserve(pending, sizeof chunk + lines.length);
    if (fits) {
        text_add(pending, (struct slice){(const char *)&chunk, sizeof chunk});
        text_add(pending, lines);
        pthread_cond_signal(&sender->changed);
    }
    pending->failed = false;
    pthread_mutex_unlock(&sender->lock);
    if (!fits) {
        sender->dropped += count_lines(lines);
        sender->has_overflowed = true;
    }
}

uint64_t syslog_sender_dropped(const struct syslog_sender *sender)
{
    return sender ? sender->dropped : 0;
}

void syslog_sender_stop(struct syslog_sender *sender)
{
    if (!sender)
        return;
    pthread_mutex_lock(&sender->lock);
    sender->gives_up_at = clock_now() + STOP_TIMEOUT;
    pthread_cond_signal(&sender->changed);
    pthread_mutex_unlock(&sender->lock);

    /* The thread gives up by itself, unless it is waiting for DNS. */
    nanos deadline = clock_wall() + STOP_TIMEOUT + SECOND;
    if (pthread_timedjoin_np(sender->thread, NULL,
                             &(struct timespec){deadline / SECOND, deadline % SECOND}) != 0) {
        pthread_detach(sender->thread);
        return;
    }
    text_free(&sender->pending);
    free(sender);
}
