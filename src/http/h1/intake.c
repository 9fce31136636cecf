#include "http/h1/intake.h"

#include <stdlib.h>

#include "base/macros.h"

static void move_out(struct intake *intake)
{
    char *own = malloc(intake->length);
    if (own)
        intake->data = memcpy(own, intake->data, intake->length);
    else
        *intake = (struct intake){.is_lost = true};
}

void intake_load(struct intake *intake, struct intake_buffer *buffer)
{
    if (buffer->tenant == intake)
        return;
    if (buffer->tenant)
        move_out(buffer->tenant);
    buffer->tenant = NULL;
    if (intake->length > 0) {
        memcpy(buffer->bytes, intake->data, intake->length);
        free(intake->data);
        buffer->tenant = intake;
    }
    intake->data = buffer->bytes;
}

ssize_t intake_fill(struct intake *intake, struct intake_buffer *buffer, struct conn *conn,
                    size_t most)
{
    if (intake->is_lost)
        return CONN_BROKEN;
    if (!conn->readable)
        return CONN_BLOCKED;
    intake->data = memmove(buffer->bytes, intake->data, intake->length);
    ssize_t length =
        conn_read(conn, intake->data + intake->length, MIN(most, INTAKE_SIZE - intake->length));
    if (length > 0) {
        intake->length += length;
        buffer->tenant = intake;
    }
    return length;
}

void intake_keep(struct intake *intake, struct intake_buffer *buffer, struct slice rest)
{
    intake->data += intake->length - rest.length;
    intake->length = rest.length;
    if (rest.length == 0)
        buffer->tenant = NULL;
}

void intake_free(struct intake *intake, struct intake_buffer *buffer)
{
    if (buffer->tenant == intake)
        buffer->tenant = NULL;
    else if (intake->length > 0)
        free(intake->data);
    *intake = (struct intake){0};
}
