#include "base/file_kind.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/utf8.h"

#define HEADING_BUFFER_SIZE 64

enum file_kind file_kind_of(struct slice content, struct slice heading)
{
    struct slice own_digits = heading;
    slice_split(&own_digits, ' ');
    size_t name_length = heading.length - own_digits.length;
    content = utf8_skip_bom(content);
    size_t compared = MIN(content.length, name_length);
    if (!slice_equal((struct slice){content.data, compared},
                     (struct slice){heading.data, compared}))
        return FILE_FOREIGN;
    if (content.length <= name_length)
        return FILE_OURS;
    struct slice rest = slice_from(content, name_length);
    struct slice digits = {rest.data, 0};
    while (digits.length < rest.length && isdigit((unsigned char)rest.data[digits.length]))
        digits.length++;
    uint64_t own;
    uint64_t version;
    if (digits.length == 0 || !slice_to_number(own_digits, &own))
        return FILE_FOREIGN;
    if (!slice_to_number(digits, &version) || version > own)
        return FILE_NEWER;
    return slice_length_before(rest, "\r\n") == digits.length ? FILE_OURS : FILE_FOREIGN;
}

enum file_kind file_kind_at(const char *path, struct slice heading)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return errno == ENOENT ? FILE_MISSING : FILE_UNREADABLE;
    if (!S_ISREG(file.st_mode))
        return FILE_NOT_REGULAR;
    if (file.st_size == 0)
        return FILE_OURS;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return FILE_UNREADABLE;
    enum file_kind kind = file_kind_of_open(fd, heading);
    int error = errno;
    close(fd);
    errno = error;
    return kind;
}

enum file_kind file_kind_of_open(int fd, struct slice heading)
{
    char start[HEADING_BUFFER_SIZE];
    ssize_t length = pread(fd, start, sizeof start, 0);
    return length < 0 ? FILE_UNREADABLE : file_kind_of((struct slice){start, length}, heading);
}
