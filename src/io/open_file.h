/* A regular file that is open for reading, shared by a worker and the jobs that read it. Any thread
 * may call these, and none of them waits for the disk unless it says so. */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "io/job.h"

/* What tells one version of a file from another. It is zeroed for a file that does not exist. */
struct file_version {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    struct statx_timestamp modified;
    struct statx_timestamp changed;
    unsigned mode;
};

struct open_file {
    struct job closing;
    atomic_uint users;
    int fd;
    bool closes_quickly;         /* unless it has been deleted; the file's opener may set this */
    struct file_version version; /* when it was opened */
};

/* `flags` are those of statx, which may wait unless they have AT_STATX_DONT_SYNC. */
bool file_version_of(int folder, const char *path, int flags, struct file_version *version);
bool file_version_equal(const struct file_version *a, const struct file_version *b);

/* Takes over `fd`. Returns a file with one user, or NULL when memory runs out. */
struct open_file *open_file_create(int fd, const struct file_version *version);
struct open_file *open_file_retain(struct open_file *file);

/* Accepts NULL. Closing can wait for the disk too, so a disk thread does it if need be. */
void open_file_release(struct open_file *file);

/* Whether the file has not been written to since it was opened. It may have been renamed, replaced
 * or deleted, which leaves its bytes as they were. */
bool open_file_is_intact(const struct open_file *file, bool may_wait);

/* Whether the kernel has all of these bytes in memory, so that reading or sending them will not
 * wait for the disk. The kernel tells only the file's owner, or a user who may write to the file.
 */
bool file_is_cached(int fd, uint64_t offset, uint64_t size);

/* Waits for the disk. Returns fewer than `size` bytes only at the end of the file, and -1 with
 * errno after an error. */
ssize_t file_read_at(int fd, char *buffer, size_t size, uint64_t offset);

/* Reads only what the kernel has in memory. Returns -1 if that is nothing, or if the file system
 * cannot tell. */
ssize_t file_read_cached(int fd, char *buffer, size_t size, uint64_t offset);
