/* Encodes and decodes object files. These functions do no I/O, and any thread may call them.
 *
 * Version 2 is the line "evenkeel-cache 2", then the numbers listed in object_file.c (8 bytes each,
 * little-endian), then the four texts and the body. Last is the XXH3 of the body, seeded with the
 * XXH3 of all that precedes the body. Version 1 has the same layout, but its source hash covers
 * fewer settings, and it marks no field as never-indexed. */
#pragma once

#include "cache/object.h"

#define OBJECT_FILE_MAGIC "evenkeel-cache "
#define OBJECT_FILE_CHECKSUM_SIZE 8

/* Encodes the bytes that go before the body. `clock_offset` is the disk clock's offset. */
void object_file_write_header(const struct object *object, nanos now, nanos clock_offset,
                              struct text *header);

/* The bytes that go after the body, as they are stored. */
uint64_t object_file_checksum(struct slice header, struct slice body);

/* The size of all that precedes the body, or 0 if `start` does not begin a file that can be read.
 * `start` need not hold the texts. */
size_t object_file_header_size(struct slice start);

/* These fill in `draft`, except for its hash. The draft points into the input and is dated by the
 * disk clock. They return the file's version, or 0 if it is damaged or has a newer version. Only
 * the second can verify the checksum. */
unsigned object_file_read_header(struct slice header, struct object_draft *draft);
unsigned object_file_read(struct slice file, struct object_draft *draft, struct slice *body);
