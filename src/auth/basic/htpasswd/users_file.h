/* Reads an htpasswd file from the disk. These functions block, so neither a worker nor the control
 * thread may call them. */
#pragma once

#include "auth/basic/htpasswd/users.h"
#include "base/clock.h"

#define MAX_USERS_FILE_MIB 64

struct users_file {
    struct users *users; /* the caller releases this */
    uint64_t stamp;
    nanos read_at;
};

/* Returns 0, or an errno and no users. That is EAGAIN if the file changed while it was read. */
int users_file_read(const char *path, struct users_file *file);

/* Says in words what an error of users_file_read means. */
const char *users_file_error(int error);
