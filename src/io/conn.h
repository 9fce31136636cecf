/* A connected socket. It is registered with its loop once, remembers whether it is readable and
 * writable, and holds a buffer only while bytes wait to be sent. Only the loop's thread may use it.
 *
 * `on_ready` is called whenever something may have changed. It is never called from within one of
 * these functions, and it may close the connection. */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "io/loop.h"
#include "io/pipe_pool.h"
#include "io/tls/pacer.h"

#define CONN_SCRATCH_SIZE 65536
#define CONN_PARTS 3

/* From this read size on, splicing is worth its extra system call. */
#define CONN_SPLICE_THRESHOLD 16384

/* An owner should yield after moving this many bytes. */
#define CONN_BYTES_PER_TURN (1 << 20)

/* What a read returns when it has no bytes. */
enum {
    CONN_EOF = 0,
    CONN_BLOCKED = -1,
    CONN_BROKEN = -2,
};

/* The state that all the connections of one loop share. */
struct conn_context {
    struct loop *loop;
    struct loop_hook hook;
    struct list to_revisit;
    struct pipe_pool pipes;
    struct pacer handshakes;
    struct text tls_output;          /* TLS records that are being gathered for one send */
    char scratch[CONN_SCRATCH_SIZE]; /* free for any use until control returns to the loop */
};

struct conn {
    struct event event;
    struct list revisit_link;
    struct conn_context *context; /* NULL while closed */
    void (*on_ready)(struct conn *conn);
    struct send_buffer *unsent;
    struct tls *tls; /* NULL without TLS */
    int fd;
    bool readable : 1;
    bool writable : 1;
    bool read_until_eagain : 1; /* a short read does not mean that all has been read */
    bool broken : 1;            /* reset or failed; bytes that arrived before can still be read */
    bool write_failed : 1;      /* writes are lost; unless `broken`, the peer closed cleanly */
    bool has_lost_bytes : 1;
    bool is_truncated : 1;     /* ended without TLS's close_notify, so data may be missing */
    bool is_shutting_down : 1; /* conn_shutdown or conn_write_last was called */
    bool peer_ended : 1;       /* the peer will send no more, though bytes may be unread */
    bool is_corked : 1;        /* the owner will shut down or close right after writing */
    bool wants_turn : 1;
    bool is_read_paused : 1;     /* no read events until the waiting bytes have been read */
    unsigned char unread_events; /* read events since the last read */
};

void conn_context_init(struct conn_context *conns, struct loop *loop);
void conn_context_finish(struct conn_context *conns);

/* Takes over `fd`, and closes it on failure. */
bool conn_open(struct conn *conn, struct conn_context *context, int fd,
               void (*on_ready)(struct conn *conn));

/* These drop any unsent bytes. The connection may already be closed, or zeroed. */
void conn_close(struct conn *conn);
void conn_reset(struct conn *conn);

/* Closes the connection but not its socket, which is returned. Returns -1 if it was not open. */
int conn_release(struct conn *conn);

ssize_t conn_read(struct conn *conn, char *buffer, size_t size);

/* Like conn_read, but the bytes stay available to the next read. */
ssize_t conn_peek(struct conn *conn, char *buffer, size_t size);

/* Reads once and drops the bytes. If there are more, `on_ready` is called again. */
ssize_t conn_discard(struct conn *conn);

/* These accept all the bytes, and buffer what the socket cannot take yet. A failure sets
 * `write_failed`. To bound memory, write no more while the connection is congested. */
void conn_write(struct conn *conn, struct slice bytes);
void conn_write_parts(struct conn *conn, const struct slice parts[CONN_PARTS]);

/* Writes `head` and then `body`. The kernel may send `body` straight from its pages at any later
 * time, so those pages must never be written again. */
void conn_write_zero_copy(struct conn *conn, struct slice head, struct slice body);

/* Bytes of a file that the kernel has in memory; see file_is_cached. */
struct file_part {
    int fd;
    uint64_t offset;
};

/* Writes `head` and then `length` bytes of a file, to a connection without TLS. Only what the
 * socket cannot take at once is copied. If the file is too short, the connection breaks. */
void conn_write_file(struct conn *conn, struct slice head, struct file_part part, size_t length);

/* How large a body conn_write_zero_copy could take now without copying any of it, or 0. */
size_t conn_zero_copy_size(const struct conn *conn);

/* Writes the bytes and then shuts down the sending side, in one packet if the bytes fit. */
void conn_write_last(struct conn *conn, struct slice bytes);
void conn_shutdown(struct conn *conn);

/* These read and write the socket directly, bypassing any TLS. */
ssize_t conn_read_raw(struct conn *conn, char *buffer, size_t size);
void conn_write_raw(struct conn *conn, struct slice bytes);

/* Splices up to `max` bytes through a pipe to a connection that is not congested. Returns 0 if
 * nothing moved, for any reason, including the lack of a pipe. The caller then tries conn_read. */
size_t conn_splice(struct conn *from, struct conn *to, uint64_t max);

/* How long the kernel has been unable to send anything, or FOREVER if it cannot say. A slow reader
 * can take minutes to free enough of a large buffer to raise an event. */
nanos conn_time_stalled(const struct conn *conn);

/* Whether the peer's kernel has received everything that was written. */
bool conn_is_delivered(const struct conn *conn);

/* Skips this turn's check for a reset that arrived with the data. Call it after reading a complete
 * message. */
void conn_skip_reset_check(struct conn *conn);

/* Marks the connection as broken. */
void conn_fail(struct conn *conn);

/* Has `on_ready` called again after other connections have had their turn. */
void conn_yield(struct conn *conn);

static inline bool conn_is_open(const struct conn *conn)
{
    return conn->context != NULL;
}

static inline bool conn_is_congested(const struct conn *conn)
{
    return conn->unsent && !conn->write_failed;
}
