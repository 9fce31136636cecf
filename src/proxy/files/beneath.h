/* Opens a file only if it is inside a root. This waits for the disk, so it is for disk threads. */
#pragma once

#include <limits.h>

/* `root` is a folder with no symlink in its path, as realpath gives it. Follows the symlinks of
 * `name`, and writes the path that they lead to in `real`. Returns a regular file that is open for
 * reading, or a directory that is open with O_PATH.
 *
 * Otherwise returns -1 with errno, which is EXDEV if the name leads out of the root, and ENXIO for
 * a FIFO, a socket or a device. */
int open_beneath(const char *root, const char *name, char real[PATH_MAX]);
