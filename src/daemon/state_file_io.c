#include "daemon/state_file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/events.h"
#include "base/file.h"
#include "daemon/runtime/state.h"

#define MAX_STATE_SIZE ((size_t)4 << 30)
#define MAX_DAMAGED_FILES 100
#define MAX_DAMAGED_PATH (PATH_MAX + 32) /* a path and a suffix */

/* Renames a damaged file to the first free name among PATH.damaged, PATH.damaged.2 and so on. */
static bool set_aside(const char *path, char aside[MAX_DAMAGED_PATH])
{
    char target[PATH_MAX];
    if (!file_follow_symlinks(path, target))
        return false;
    snprintf(aside, MAX_DAMAGED_PATH, "%s.damaged", target);
    struct stat file;
    for (int number = 2; lstat(aside, &file) == 0; number++) {
        if (number > MAX_DAMAGED_FILES)
            return false;
        snprintf(aside, MAX_DAMAGED_PATH, "%s.damaged.%d", target, number);
    }
    return errno == ENOENT && rename(target, aside) == 0;
}

/* Loading the configuration refuses a path that holds some other kind of file, but the file may
 * have changed since. */
void state_file_load(const char *path, struct text *state)
{
    bool is_read = file_read(path, MAX_STATE_SIZE, state);
    struct slice whole = text_slice(state);
    const char *error = is_read ? state_recover(&whole) : strerror(errno);
    if (!error) {
        if (whole.length < state->length)
            log_event(LOG_WARNING, ABOUT(EVENT_STATE),
                      "starting without the last change in %s: it is incomplete", path);
        text_truncate(state, whole.length);
        return;
    }
    /* This may run as root, so it must not rename an unrelated empty file that a symbolic link
     * points to. */
    bool may_move = state->length > 0 || !file_is_symlink(path);
    text_free(state);
    enum file_kind kind = state_kind_at(path);
    char aside[MAX_DAMAGED_PATH];
    if (kind == FILE_OURS && may_move && set_aside(path, aside))
        log_event(LOG_WARNING, ABOUT(EVENT_STATE),
                  "starting without the state in %s: %s; it is set aside as %s", path, error,
                  aside);
    else if (kind != FILE_MISSING)
        log_event(LOG_WARNING, ABOUT(EVENT_STATE), "starting without the state in %s: %s", path,
                  error);
}

static void make_folder_of(const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    (void)mkdir(dirname(folder), 0700); /* a failure shows when the file is written */
}

bool state_file_write(const char *path, struct slice state, struct text *reason)
{
    make_folder_of(path);
    if (file_replace(path, state))
        return true;
    int error = errno;
    const char *objection = error == EEXIST ? state_kind_error(state_kind_at(path)) : NULL;
    if (objection)
        text_printf(reason, "it %s", objection);
    else if (error == EEXIST)
        text_add_string(reason, "a folder or a device has its name with .new added; move that");
    else
        text_printf(reason, "%s; let the daemon's user write to its folder", strerror(error));
    return false;
}

static bool ends_with_checksum(int fd, size_t size, uint64_t checksum)
{
    char expected[STATE_END_LINE_LENGTH + 1];
    char found[STATE_END_LINE_LENGTH + 1]; /* the extra byte shows a file that is longer */
    snprintf(expected, sizeof expected, "end %016" PRIx64 "\n", checksum);
    return pread(fd, found, sizeof found, (off_t)(size - STATE_END_LINE_LENGTH)) ==
               STATE_END_LINE_LENGTH &&
           memcmp(found, expected, STATE_END_LINE_LENGTH) == 0;
}

bool state_file_append(const char *path, size_t size, uint64_t checksum, struct slice block)
{
    if (state_kind_at(path) != FILE_OURS)
        return false;
    int flags = block.length > 0 ? O_RDWR | O_APPEND : O_RDONLY;
    int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return false;
    bool is_done = ends_with_checksum(fd, size, checksum) &&
                   (block.length == 0 || (file_write_to(fd, block) && fdatasync(fd) == 0));
    close(fd);
    return is_done;
}
