/* Holds bytes that have been read but not yet parsed. All the read buffers of a loop take turns in
 * one shared buffer. Leftover bytes move to the heap only when another connection needs the shared
 * buffer, so a connection between messages holds no memory. A zeroed read buffer is empty. Only the
 * loop's thread may call these. */
#pragma once

#include "io/conn.h"

#define READ_BUFFER_SIZE (128 << 10)

struct read_buffer {
    char *data;
    uint32_t length;
    bool is_lost; /* the bytes were dropped for lack of memory */
};

struct shared_read_buffer {
    struct read_buffer *owner;
    char bytes[READ_BUFFER_SIZE];
};

/* Must precede the calls below. Invalidates the bytes returned by any other read buffer. */
void read_buffer_acquire(struct read_buffer *buffer, struct shared_read_buffer *shared);

/* Reads up to `max` more bytes, and returns the result of conn_read. */
ssize_t read_buffer_fill(struct read_buffer *buffer, struct shared_read_buffer *shared,
                         struct conn *conn, size_t max);

/* Drops all that comes before `rest`. */
void read_buffer_consume(struct read_buffer *buffer, struct shared_read_buffer *shared,
                         struct slice rest);

void read_buffer_free(struct read_buffer *buffer, struct shared_read_buffer *shared);

static inline struct slice read_buffer_bytes(const struct read_buffer *buffer)
{
    return (struct slice){buffer->data, buffer->length};
}
