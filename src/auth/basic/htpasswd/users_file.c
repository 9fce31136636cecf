#include "auth/basic/htpasswd/users_file.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"

struct file_stamp file_stamp_of(const char *path)
{
    struct stat found;
    if (stat(path, &found) != 0)
        return (struct file_stamp){.error = errno};
    return (struct file_stamp){
        .device = found.st_dev,
        .inode = found.st_ino,
        .mode = found.st_mode,
        .size = found.st_size,
        .modified_at = found.st_mtim.tv_sec * SECOND + found.st_mtim.tv_nsec,
        .changed_at = found.st_ctim.tv_sec * SECOND + found.st_ctim.tv_nsec,
    };
}

int users_file_read(const char *path, struct users_file *file)
{
    *file = (struct users_file){.read_at = clock_now()};
    file->stamp = file_stamp_of(path);
    if (file->stamp.error)
        return (int)file->stamp.error;
    if (!S_ISREG(file->stamp.mode))
        return EINVAL;

    struct text text = {0};
    int error = file_read(path, (size_t)MAX_USERS_FILE_MIB << 20, &text) ? 0 : errno;
    struct file_stamp after = file_stamp_of(path);
    if (!file_stamp_equal(&file->stamp, &after))
        error = EAGAIN;
    if (!error && !(file->users = users_parse(&text)))
        error = ENOMEM;
    text_free(&text);
    return error;
}

const char *users_file_error(int error)
{
    switch (error) {
    case EINVAL:
        return "it is not a regular file";
    case EFBIG:
        return "it is over 64 MiB";
    case EAGAIN:
        return "it keeps changing";
    default:
        return strerror(error);
    }
}
