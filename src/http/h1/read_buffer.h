/* Bytes that were read and are not yet parsed. All the intakes of a loop take turns in one buffer,
 * and one is moved to the heap only if it has bytes left when another needs the room. So a
 * connection between messages holds no memory. A zeroed intake is empty. */
#pragma once

#include "io/conn.h"

#define READ_BUFFER_SIZE (128 << 10)

struct read_buffer {
    char *data;
    uint32_t length;
    bool is_lost; /* there was no memory to move it to */
};

struct shared_read_buffer {
    struct read_buffer *owner;
    char bytes[READ_BUFFER_SIZE];
};

/* Needed before the calls below, and voids whatever any other intake has handed out. */
void read_buffer_acquire(struct read_buffer *buffer, struct shared_read_buffer *shared);

/* Reads up to `most` bytes more, and returns what stream_read does. */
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
