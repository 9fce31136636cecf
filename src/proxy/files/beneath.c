/* openat2 with RESOLVE_BENEATH would refuse an absolute symlink even if it stays inside the root,
 * and older kernels and some sandboxes lack the call. So the name is resolved first, and the result
 * is then opened a segment at a time without following any symlink. A symlink that is planted
 * between the two steps makes the second one fail. */
#include "proxy/files/beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* O_NONBLOCK is for a FIFO that takes the place of the file at the last moment. */
#define FILE_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

static int fail_with(int error)
{
    errno = error;
    return -1;
}

/* Closes `folder`. */
static int descend(int folder, const char *segment, int flags)
{
    int fd = openat(folder, segment, flags);
    int error = errno;
    close(folder);
    errno = error;
    return fd;
}

static int walk(const char *root, char *rest, int last_flags)
{
    int fd = open(root, FOLDER_FLAGS);
    for (char *slash; fd >= 0 && (slash = strchr(rest, '/')); rest = slash + 1) {
        *slash = '\0';
        fd = descend(fd, rest, FOLDER_FLAGS);
        *slash = '/';
    }
    return fd < 0 || *rest == '\0' ? fd : descend(fd, rest, last_flags);
}

int open_beneath(const char *root, const char *name, char real[PATH_MAX])
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", root, name) >= (int)sizeof path)
        return fail_with(ENAMETOOLONG);
    if (!realpath(path, real))
        return -1;
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(real, root, length) != 0 || (real[length] != '/' && real[length] != '\0'))
        return fail_with(EXDEV);

    struct stat found;
    if (stat(real, &found) != 0)
        return -1;
    if (!S_ISREG(found.st_mode) && !S_ISDIR(found.st_mode))
        return fail_with(ENXIO);
    return walk(root, real + length + (real[length] == '/'),
                S_ISDIR(found.st_mode) ? FOLDER_FLAGS : FILE_FLAGS);
}
