#include "base/file_stamp.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/hash.h"

uint64_t file_stamp(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return errno;
    if (!S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode))
        return 0;
    uint64_t parts[] = {file.st_dev,         file.st_ino,          file.st_size,
                        file.st_mtim.tv_sec, file.st_mtim.tv_nsec, file.st_ctim.tv_sec,
                        file.st_ctim.tv_nsec};
    return hash_bytes((struct slice){(const char *)parts, sizeof parts}) | 1;
}
