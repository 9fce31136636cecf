#include "http/h1/read_buffer.h"

#include <stdlib.h>

#include "base/macros.h"

static void move_to_heap(struct read_buffer *buffer)
{
    char *own = malloc(buffer->length);
    if (own)
        buffer->data = memcpy(own, buffer->data, buffer->length);
    else
        *buffer = (struct read_buffer){.is_lost = true};
}

void read_buffer_acquire(struct read_buffer *buffer, struct shared_read_buffer *shared)
{
    if (shared->owner == buffer)
        return;
    if (shared->owner)
        move_to_heap(shared->owner);
    shared->owner = NULL;
    if (buffer->length > 0) {
        memcpy(shared->bytes, buffer->data, buffer->length);
        free(buffer->data);
        shared->owner = buffer;
    }
    buffer->data = shared->bytes;
}

ssize_t read_buffer_fill(struct read_buffer *buffer, struct shared_read_buffer *shared,
                         struct conn *conn, size_t max)
{
    if (buffer->is_lost)
        return CONN_BROKEN;
    if (!conn->readable)
        return CONN_BLOCKED;
    buffer->data = memmove(shared->bytes, buffer->data, buffer->length);
    ssize_t length =
        conn_read(conn, buffer->data + buffer->length, MIN(max, READ_BUFFER_SIZE - buffer->length));
    if (length > 0) {
        buffer->length += length;
        shared->owner = buffer;
    }
    return length;
}

void read_buffer_consume(struct read_buffer *buffer, struct shared_read_buffer *shared,
                         struct slice rest)
{
    buffer->data += buffer->length - rest.length;
    buffer->length = rest.length;
    if (rest.length == 0)
        shared->owner = NULL;
}

void read_buffer_free(struct read_buffer *buffer, struct shared_read_buffer *shared)
{
    if (shared->owner == buffer)
        shared->owner = NULL;
    else if (buffer->length > 0)
        free(buffer->data);
    *buffer = (struct read_buffer){0};
}
