/* Reads an htpasswd file from the disk. These functions block, so neither a worker nor the control
 * thread may call them. */
#pragma once

#include "auth/basic/htpasswd/users.h"
#include "base/clock.h"

#define MAX_USERS_FILE_MIB 64

/* What stat says of a file. It has no padding, so memcmp can compare two. */
struct file_stamp {
    int64_t error; /* of stat; the rest is then zero */
    uint64_t device;
    uint64_t inode;
    uint64_t mode;
    int64_t size;
    nanos modified_at;
    nanos changed_at;
};

struct users_file {
    struct users *users; /* the caller releases this */
    struct file_stamp stamp;
    nanos read_at;
};

struct file_stamp file_stamp_of(const char *path);

static inline bool file_stamp_equal(const struct file_stamp *a, const struct file_stamp *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* Returns 0, or an errno and no users. That is EAGAIN if the file changed while it was read. */
int users_file_read(const char *path, struct users_file *file);

/* Says in words what an error of users_file_read means. */
const char *users_file_error(int error);
