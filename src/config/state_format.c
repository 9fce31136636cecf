#include "config/state_format.h"

static const struct slice heading = SLICE(STATE_HEADING_OF(STATE_VERSION));

enum file_kind state_kind_of(struct slice content)
{
    return file_kind_of(content, heading);
}

enum file_kind state_kind_at(const char *path)
{
    return file_kind_at(path, heading);
}

bool state_file_has_signature(int fd)
{
    return file_kind_of_open(fd, heading) == FILE_OURS;
}

const char *state_kind_error(enum file_kind kind)
{
    switch (kind) {
    case FILE_NEWER:
        return "is a state file from a newer version of evenkeel; run that version, or move the "
               "file away to start without its state";
    case FILE_FOREIGN:
        return "is not a state file, and is left as it is; name another path, or move the file "
               "away";
    case FILE_NOT_REGULAR:
        return "is not a file; name one, or remove state_file";
    case FILE_UNREADABLE:
        return "cannot be read, so it may not be a state file; let the daemon's user read it, or "
               "name another path";
    default:
        return NULL;
    }
}
