/* Opens an object's file as an object, whose body stays in the file. Any thread may call these.
 *
 * Reading a whole file for every hit would cost more than sending it. So a file's checksum is
 * verified once, and that holds for as long as the file is unchanged and the kernel keeps all of it
 * in memory, up to an hour. */
#pragma once

#include "cache/disk/disk.h"

/* One file of the tier, copied from the index so that it can be read without the lock. */
struct found_file {
    struct open_file *folder;
    struct summary summary;
    struct file_name name;
    uint32_t verified_as;
    struct disk_clock clock;
};

/* What an entry's `verified_as` must be for a file that is now in this state. Never 0. */
uint32_t verification_stamp(const struct file_version *version);

/* Returns NULL unless the object can be had without waiting for the disk. */
struct object *read_without_waiting(struct disk_cache *disk, const struct found_file *found);

/* Waits for the disk, and verifies the file if that is due. With `into_memory` the body is read
 * into memory, if there is space. Returns NULL after a failure, and removes a file that is damaged.
 */
struct object *read_and_wait(struct disk_cache *disk, const struct found_file *found,
                             bool into_memory);

/* These wait for the disk, and fail with errno, which is EBADMSG for a damaged file. */

/* The object's `born_at` is still by the disk clock. */
struct object *read_unverified(struct disk_cache *disk, int folder, const char *name);

/* The version of the format of the file that a body is in, or 0. */
unsigned read_format_version(const struct body *body);

/* Passes a body that is in a file to `on_bytes`, which may be NULL, and verifies the file's
 * checksum. */
bool read_and_verify(const struct body *body, bool (*on_bytes)(struct slice bytes, void *context),
                     void *context);
