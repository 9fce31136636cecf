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

/* Encodes the bytes that go before and after the body. `clock_offset` is the disk clock's
 * offset. */
void object_file_write(const struct object *object, nanos now, nanos clock_offset,
                       struct text *header, char trailer[OBJECT_FILE_CHECKSUM_SIZE]);

/* Fills in `draft`, except for its hash. The draft points into `file` and is dated by the disk
 * clock. Returns the file's version, or 0 if the file is damaged or has a newer version. */
unsigned object_file_read(struct slice file, struct object_draft *draft, struct slice *body);
