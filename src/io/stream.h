/* A connected socket on one loop. It is registered once, remembers whether it is worth reading or
 * writing, and holds memory only while bytes wait to be sent.
 *
 * `on_ready` is called whenever something may have changed. It is never called from within one of
 * these functions, and it may close the stream. */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "io/loop.h"
#include "io/pipes.h"

#define STREAM_SCRATCH_SIZE 65536
#define STREAM_PARTS 3

/* Reads of this size make splicing worth its extra call. */
#define STREAM_BULK 16384

/* After moving this much, yield. */
#define STREAM_BYTES_PER_TURN (1 << 20)

/* What a read returns when it has no bytes. */
enum {
    STREAM_ENDED = 0,
    STREAM_BLOCKED = -1,
    STREAM_BROKEN = -2,
};

/* What all the streams of one loop share. */
struct streams {
    struct loop *loop;
    struct chore chore;
    struct list to_revisit;
    struct pipes pipes;
    struct text sealed;                /* by TLS, on its way to one send */
    char scratch[STREAM_SCRATCH_SIZE]; /* anyone's, until they return to the loop */
};

struct stream {
    struct event event;
    struct list revisit_link;
    struct streams *home; /* NULL while closed */
    void (*on_ready)(struct stream *stream);
    struct unsent *unsent;
    struct tls *tls; /* NULL for a plain stream */
    int fd;
    bool readable : 1;
    bool writable : 1;
    bool read_to_the_end : 1; /* a short read does not mean that all has been read */
    bool broken : 1;          /* reset or failed; bytes that arrived before can still be read */
    bool is_deaf : 1; /* writes are lost; unless it is broken too, the peer ended in order */
    bool has_lost_bytes : 1;
    bool is_truncated : 1; /* it ended without TLS's closing alert, so anyone may have cut it */
    bool ending : 1;       /* stream_end was called */
    bool peer_ended : 1;   /* the peer has sent all that it will, though it may not be read yet */
    bool is_corked : 1;    /* the owner will end or close it straight after writing */
    bool wants_turn : 1;
    bool is_muted : 1;      /* arrivals raise no event, until what has arrived is read */
    unsigned char unheeded; /* events for arrivals since the last read */
};

void streams_init(struct streams *streams, struct loop *loop);
void streams_finish(struct streams *streams);

/* Takes over `fd`, and closes it on failure. */
bool stream_open(struct stream *stream, struct streams *home, int fd,
                 void (*on_ready)(struct stream *stream));

/* These accept a stream that is closed or zeroed, and drop whatever is unsent. */
void stream_close(struct stream *stream);
void stream_reset(struct stream *stream);

/* Closes the stream but not its socket, which becomes the caller's; -1 if it was not open. */
int stream_release(struct stream *stream);

ssize_t stream_read(struct stream *stream, char *buffer, size_t size);

/* The same, but the bytes stay in the socket. */
ssize_t stream_peek(struct stream *stream, char *buffer, size_t size);

/* Reads once and drops the bytes. If there are more, `on_ready` is called again. */
ssize_t stream_discard(struct stream *stream);

/* Takes all the bytes, and keeps what the socket will not take yet. A failure sets `is_deaf`. To
 * keep memory flat, write no more while the stream is congested. */
void stream_write(struct stream *stream, struct slice bytes);
void stream_write_parts(struct stream *stream, const struct slice parts[STREAM_PARTS]);

/* Writes `head` and then `body`, which the kernel may send from where it lies, at any time later.
 * So the pages of `body` must never be written again. */
void stream_lend(struct stream *stream, struct slice head, struct slice body);

/* Writes, and then tells the peer that no more will come, in one packet where the bytes fit. */
void stream_write_last(struct stream *stream, struct slice bytes);
void stream_end(struct stream *stream);

/* Beneath TLS, if there is any. */
ssize_t stream_read_bare(struct stream *stream, char *buffer, size_t size);
void stream_write_bare(struct stream *stream, struct slice bytes);

/* Moves up to `most` bytes through a pipe, to a stream that is not congested. It returns 0 for
 * anything but bytes, the lack of a pipe included, and leaves it to stream_read to find out why. */
size_t stream_splice(struct stream *from, struct stream *to, uint64_t most);

/* How long the kernel has been unable to send anything, or FOREVER if it cannot say. A slow reader
 * can take minutes to free enough of a large buffer to raise an event. */
nanos stream_time_stalled(const struct stream *stream);

/* Whether the peer's kernel has all that was written. */
bool stream_is_delivered(const struct stream *stream);

/* Says that what was just read is a whole message, which spares the look for a hidden reset. */
void stream_settle(struct stream *stream);

/* Gives the stream up as failed. */
void stream_break(struct stream *stream);

/* Asks for `on_ready` to be called again once other streams have had their turn. */
void stream_yield(struct stream *stream);

static inline bool stream_is_open(const struct stream *stream)
{
    return stream->home != NULL;
}

static inline bool stream_is_congested(const struct stream *stream)
{
    return stream->unsent && !stream->is_deaf;
}
