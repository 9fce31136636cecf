/* An object as a file. It sees only bytes.
 *
 * Version 2 is the line "evenkeel-cache 2", then the numbers below, each of 8 bytes with the lowest
 * first, then the four texts and the body, and last the XXH3 of the body, seeded with that of all
 * that comes before it. Version 1 has the same layout, but its source is a hash of fewer things,
 * and it marks no field as never-indexed. */
#pragma once

#include "cache/object.h"

#define OBJECT_FILE_MAGIC "evenkeel-cache "
#define OBJECT_FILE_CHECKSUM_SIZE 8

/* All that comes before the body, and what comes after it. `lead` is that of the folder's clock. */
void object_file_write(const struct object *object, nanos now, nanos clock_offset,
                       struct text *header, char trailer[OBJECT_FILE_CHECKSUM_SIZE]);

/* Fills all of the draft but its hash; it points into `file`, and is dated by the folder's clock.
 * Returns the file's version, or 0 if it is damaged or newer. */
unsigned object_file_read(struct slice file, struct object_draft *draft, struct slice *body);
