/* An object as a file. It sees only bytes.
 *
 * Version 1 is the line "evenkeel-cache 1", then the numbers below, each of 8 bytes with the lowest
 * first, then the four texts and the body, and last the XXH3 of the body, seeded with that of all
 * that comes before it. */
#pragma once

#include "cache/object.h"

#define IMAGE_NAME "evenkeel-cache "
#define IMAGE_CHECKSUM_SIZE 8

/* All that comes before the body, and what comes after it. `lead` is that of the folder's clock. */
void image_write(const struct object *object, nanos now, nanos lead, struct text *front,
                 char back[IMAGE_CHECKSUM_SIZE]);

/* Fills all of the draft but its hash; it points into `file`, and is dated by the folder's clock.
 * False if that is damaged. */
bool image_read(struct slice file, struct object_draft *draft, struct slice *body);
