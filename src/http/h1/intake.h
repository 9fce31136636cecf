/* Bytes that were read and are not yet parsed. All the intakes of a loop take turns in one buffer,
 * and one is moved to the heap only if it has bytes left when another needs the room. So a
 * connection between messages holds no memory. A zeroed intake is empty. */
#pragma once

#include "io/conn.h"

#define INTAKE_SIZE (128 << 10)

struct intake {
    char *data;
    uint32_t length;
    bool is_lost; /* there was no memory to move it to */
};

struct intake_buffer {
    struct intake *tenant;
    char bytes[INTAKE_SIZE];
};

/* Needed before the calls below, and voids whatever any other intake has handed out. */
void intake_load(struct intake *intake, struct intake_buffer *buffer);

/* Reads up to `most` bytes more, and returns what stream_read does. */
ssize_t intake_fill(struct intake *intake, struct intake_buffer *buffer, struct conn *conn,
                    size_t most);

/* Drops all that comes before `rest`. */
void intake_keep(struct intake *intake, struct intake_buffer *buffer, struct slice rest);

void intake_free(struct intake *intake, struct intake_buffer *buffer);

static inline struct slice intake_bytes(const struct intake *intake)
{
    return (struct slice){intake->data, intake->length};
}
