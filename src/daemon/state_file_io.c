#include "daemon/state_file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "runtime/state.h"

#define LARGEST_STATE ((size_t)4 << 30)
#define MOST_SET_ASIDE 100
#define LONGEST_NAME (PATH_MAX + 16) /* a path and a suffix */

static bool is_symbolic_link(const char *path)
{
    struct stat file;
    return lstat(path, &file) == 0 && S_ISLNK(file.st_mode);
}

/* Takes the first of PATH.damaged, PATH.damaged.2 and so on that is free. */
static bool set_aside(const char *path, char aside[LONGEST_NAME])
{
    char target[PATH_MAX];
    if (!file_follow_links(path, target))
        return false;
    snprintf(aside, LONGEST_NAME, "%s.damaged", target);
    struct stat file;
    for (int number = 2; lstat(aside, &file) == 0; number++) {
        if (number > MOST_SET_ASIDE)
            return false;
        snprintf(aside, LONGEST_NAME, "%s.damaged.%d", target, number);
    }
    return errno == ENOENT && rename(target, aside) == 0;
}

/* Loading the configuration has refused a file that is not ours, but it may have changed since. */
void state_file_load(const char *path, struct text *state)
{
    bool is_read = file_read(path, LARGEST_STATE, state);
    const char *fault = is_read ? state_fault(text_slice(state)) : strerror(errno);
    if (!fault)
        return;
    /* This may run as root, who must not rename some empty file because a link leads to it. */
    bool may_move = state->length > 0 || !is_symbolic_link(path);
    text_free(state);
    enum state_kind kind = state_kind_at(path);
    char aside[LONGEST_NAME];
    if (kind == STATE_OURS && may_move && set_aside(path, aside))
        log_event(LOG_WARNING, "starting without the state in %s: %s; it is set aside as %s", path,
                  fault, aside);
    else if (kind != STATE_MISSING)
        log_event(LOG_WARNING, "starting without the state in %s: %s", path, fault);
}

static void make_folder_of(const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    (void)mkdir(dirname(folder), 0700); /* writing the file judges the outcome */
}

/* The temporary file is PATH.new, so that one left by a crash is cleared away by the next write. If
 * a file that is not ours has that name, it gets a random one. */
static int create_temporary(const char *target, char name[LONGEST_NAME])
{
    snprintf(name, LONGEST_NAME, "%s.new", target);
    enum state_kind kind = is_symbolic_link(name) ? STATE_FOREIGN : state_kind_at(name);
    if (kind == STATE_FOREIGN || kind == STATE_NEWER || kind == STATE_UNREADABLE) {
        snprintf(name, LONGEST_NAME, "%s.new.XXXXXX", target);
        return mkostemp(name, O_CLOEXEC);
    }
    if (kind == STATE_OURS)
        (void)unlink(name); /* O_EXCL judges the outcome */
    return open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static bool explain_errno(struct text *reason)
{
    text_printf(reason, "%s; let the daemon's user write to its folder", strerror(errno));
    return false;
}

static bool may_replace(const char *path, struct text *reason)
{
    const char *objection = state_kind_objection(state_kind_at(path));
    if (objection)
        text_printf(reason, "it %s", objection);
    return !objection;
}

bool state_file_write(const char *path, struct slice state, struct text *reason)
{
    char target[PATH_MAX];
    char temporary[LONGEST_NAME];
    make_folder_of(path);
    if (!file_follow_links(path, target))
        return explain_errno(reason);
    int fd = create_temporary(target, temporary);
    if (fd < 0 && errno == EEXIST) {
        text_printf(reason, "%s is in the way; move it", temporary);
        return false;
    }
    if (fd < 0)
        return explain_errno(reason);
    /* The old file is examined last, since writing can take long. */
    bool ok = ((file_write_to(fd, state) && fsync(fd) == 0) || explain_errno(reason)) &&
              may_replace(path, reason) &&
              (rename(temporary, target) == 0 || explain_errno(reason));
    close(fd);
    if (ok)
        file_sync_folder(target);
    else
        (void)unlink(temporary);
    return ok;
}
