#include "config/state_format.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/macros.h"
#include "base/utf8.h"

#define ROOM_FOR_THE_HEADING 64

enum state_kind state_kind_of(struct slice content)
{
    static const struct slice heading = SLICE(STATE_HEADING " ");
    content = utf8_skip_mark(content);
    if (content.length <= heading.length)
        return slice_equal(content, (struct slice){heading.data, content.length}) ? STATE_OURS
                                                                                  : STATE_FOREIGN;
    if (!slice_starts_with(content, heading.data))
        return STATE_FOREIGN;
    struct slice rest = slice_from(content, heading.length);
    struct slice digits = {rest.data, 0};
    while (digits.length < rest.length && isdigit((unsigned char)rest.data[digits.length]))
        digits.length++;
    uint64_t version;
    if (digits.length == 0)
        return STATE_FOREIGN;
    if (!slice_to_number(digits, &version) || version > STATE_VERSION)
        return STATE_NEWER;
    return slice_length_before(rest, "\r\n") == digits.length ? STATE_OURS : STATE_FOREIGN;
}

enum state_kind state_kind_at(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return errno == ENOENT ? STATE_MISSING : STATE_UNREADABLE;
    if (!S_ISREG(file.st_mode))
        return STATE_NOT_A_FILE;
    char start[ROOM_FOR_THE_HEADING];
    ssize_t length = file.st_size > 0 ? file_read_start(path, start, sizeof start) : 0;
    return length < 0 ? STATE_UNREADABLE : state_kind_of((struct slice){start, length});
}

bool state_file_is_marked(int fd)
{
    char start[ROOM_FOR_THE_HEADING];
    ssize_t length = pread(fd, start, sizeof start, 0);
    return length >= 0 && state_kind_of((struct slice){start, length}) == STATE_OURS;
}

const char *state_kind_objection(enum state_kind kind)
{
    switch (kind) {
    case STATE_NEWER:
        return "is a state file from a newer version of evenkeel; run that version, or move the "
               "file away to start without its state";
    case STATE_FOREIGN:
        return "is not a state file, and is left as it is; name another path, or move the file "
               "away";
    case STATE_NOT_A_FILE:
        return "is not a file; name one, or remove state_file";
    case STATE_UNREADABLE:
        return "cannot be read, so it may not be a state file; let the daemon's user read it, or "
               "name another path";
    default:
        return NULL;
    }
}
