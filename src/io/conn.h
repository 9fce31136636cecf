/* A connected socket on one loop. It is registered once, remembers whether it is worth reading or
 * writing, and holds memory only while bytes wait to be sent.
 *
 * `on_ready` is called whenever something may have changed. It is never called from within one of
 * these functions, and it may close the stream. */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "io/loop.h"
#include "io/pipe_pool.h"

#define CONN_SCRATCH_SIZE 65536
#define CONN_PARTS 3

/* Reads of this size make splicing worth its extra call. */
#define CONN_SPLICE_THRESHOLD 16384

/* After moving this much, yield. */
#define CONN_BYTES_PER_TURN (1 << 20)

/* What a read returns when it has no bytes. */
enum {
    CONN_EOF = 0,
    CONN_BLOCKED = -1,
    CONN_BROKEN = -2,
};

/* What all the streams of one loop share. */
struct conn_context {
    struct loop *loop;
    struct loop_hook hook;
    struct list to_revisit;
    struct pipe_pool pipes;
    struct text tls_output;          /* by TLS, on its way to one send */
    char scratch[CONN_SCRATCH_SIZE]; /* anyone's, until they return to the loop */
};

struct conn {
    struct event event;
    struct list revisit_link;
    struct conn_context *context; /* NULL while closed */
    void (*on_ready)(struct conn *conn);
    struct send_buffer *unsent;
    struct tls *tls; /* NULL for a plain stream */
    int fd;
    bool readable : 1;
    bool writable : 1;
    bool read_until_eagain : 1; /* a short read does not mean that all has been read */
    bool broken : 1;            /* reset or failed; bytes that arrived before can still be read */
    bool write_failed : 1; /* writes are lost; unless it is broken too, the peer ended in order */
    bool has_lost_bytes : 1;
    bool is_truncated : 1;     /* it ended without TLS's closing alert, so anyone may have cut it */
    bool is_shutting_down : 1; /* stream_end was called */
    bool peer_ended : 1; /* the peer has sent all that it will, though it may not be read yet */
    bool is_corked : 1;  /* the owner will end or close it straight after writing */
    bool wants_turn : 1;
    bool is_read_paused : 1;     /* arrivals raise no event, until what has arrived is read */
    unsigned char unread_events; /* events for arrivals since the last read */
};

void conn_context_init(struct conn_context *conns, struct loop *loop);
void conn_context_finish(struct conn_context *conns);

/* Takes over `fd`, and closes it on failure. */
bool conn_open(struct conn *conn, struct conn_context *context, int fd,
               void (*on_ready)(struct conn *conn));

/* These accept a stream that is closed or zeroed, and drop whatever is unsent. */
void conn_close(struct conn *conn);
void conn_reset(struct conn *conn);

/* Closes the stream but not its socket, which becomes the caller's; -1 if it was not open. */
int conn_release(struct conn *conn);

ssize_t conn_read(struct conn *conn, char *buffer, size_t size);

/* The same, but the bytes stay in the socket. */
ssize_t conn_peek(struct conn *conn, char *buffer, size_t size);

/* Reads once and drops the bytes. If there are more, `on_ready` is called again. */
ssize_t conn_discard(struct conn *conn);

/* Takes all the bytes, and keeps what the socket will not take yet. A failure sets `write_failed`.
 * To keep memory flat, write no more while the stream is congested. */
void conn_write(struct conn *conn, struct slice bytes);
void conn_write_parts(struct conn *conn, const struct slice parts[CONN_PARTS]);

/* Writes `head` and then `body`, which the kernel may send from where it lies, at any time later.
 * So the pages of `body` must never be written again. */
void conn_write_zero_copy(struct conn *conn, struct slice head, struct slice body);

/* Writes, and then tells the peer that no more will come, in one packet where the bytes fit. */
void conn_write_last(struct conn *conn, struct slice bytes);
void conn_shutdown(struct conn *conn);

/* Beneath TLS, if there is any. */
ssize_t conn_read_raw(struct conn *conn, char *buffer, size_t size);
void conn_write_raw(struct conn *conn, struct slice bytes);

/* Moves up to `most` bytes through a pipe, to a stream that is not congested. It returns 0 for
 * anything but bytes, the lack of a pipe included, and leaves it to stream_read to find out why. */
size_t conn_splice(struct conn *from, struct conn *to, uint64_t max);

/* How long the kernel has been unable to send anything, or FOREVER if it cannot say. A slow reader
 * can take minutes to free enough of a large buffer to raise an event. */
nanos conn_time_stalled(const struct conn *conn);

/* Whether the peer's kernel has all that was written. */
bool conn_is_delivered(const struct conn *conn);

/* Says that what was just read is a whole message, which spares the look for a hidden reset. */
void conn_skip_reset_check(struct conn *conn);

/* Gives the stream up as failed. */
void conn_fail(struct conn *conn);

/* Asks for `on_ready` to be called again once other streams have had their turn. */
void conn_yield(struct conn *conn);

static inline bool conn_is_open(const struct conn *conn)
{
    return conn->context != NULL;
}

static inline bool conn_is_congested(const struct conn *conn)
{
    return conn->unsent && !conn->write_failed;
}
