#include "auth/basic/htpasswd/users_file.h"

#include <errno.h>

#include "base/file.h"
#include "base/file_stamp.h"

int users_file_read(const char *path, struct users_file *file)
{
    *file = (struct users_file){.read_at = clock_now()};
    file->stamp = file_stamp(path);
    if (file->stamp == 0)
        return EINVAL;

    struct text text = {0};
    int error = file_read(path, (size_t)MAX_USERS_FILE_MIB << 20, &text) ? 0 : errno;
    if (file_stamp(path) != file->stamp)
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
    case EISDIR:
        return "it is not a regular file";
    case EFBIG:
        return "it is over 64 MiB";
    case EAGAIN:
        return "it keeps changing";
    default:
        return strerror(error);
    }
}
