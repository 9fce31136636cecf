#include "io/tls/setup/watched_file.h"

#include <errno.h>
#include <unistd.h>

#include "base/events.h"
#include "base/file_stamp.h"

bool watched_file_is_due(struct watched_file *file, uint64_t stamp, struct watch_pass *pass)
{
    bool is_settled = stamp == file->seen_stamp;
    file->seen_stamp = stamp;
    pass->is_settling |= !is_settled;
    return is_settled && (stamp != file->read_stamp || (pass->retries && file->error.length > 0));
}

bool watch_pass_is_denied(struct watch_pass *pass, const char *path)
{
    if (!path || access(path, R_OK) == 0 || errno != EACCES)
        return false;
    if (!pass->has_denied_file)
        log_info("%s: the daemon's user cannot read %s, so renewing it takes a restart",
                 pass->owner, path);
    pass->has_denied_file = true;
    return true;
}

bool watch_pass_can_read(struct watch_pass *pass, const char *path)
{
    if (access(path, R_OK) != 0)
        report_error(&pass->problems, pass->node.position, "cannot read %s: %s; %s", path,
                     strerror(errno),
                     errno == EACCES ? "let the daemon's user read it" : "put the file back");
    else if (file_stamp(path) == 0)
        report_error(&pass->problems, pass->node.position, "%s is no longer a regular file", path);
    else
        return true;
    return false;
}

const char *watch_pass_take_error(struct watch_pass *pass)
{
    struct problems *problems = &pass->problems;
    const char *error = NULL;
    ARRAY_EACH (problem, *problems) {
        if (!error && !problem->is_warning && !problem->message.failed)
            error = arena_copy(&pass->arena, text_slice(&problem->message));
        text_free(&problem->message);
    }
    if (!error && (problems->has_error || pass->arena.failed))
        error = "out of memory";
    problems->count = 0;
    problems->has_error = pass->arena.failed = false;
    return error;
}

void watched_file_set_error(struct watched_file *file, const char *error, struct watch_pass *pass)
{
    struct text printable = {0};
    text_add_printable(&printable, slice_of(error ? error : ""));
    if (printable.failed || slice_equal(text_slice(&printable), text_slice(&file->error))) {
        text_free(&printable);
        return;
    }
    text_free(&file->error);
    file->error = printable;
    pass->has_news = true;
    if (error)
        log_event(LOG_ERROR, ABOUT(EVENT_CERTIFICATE, file->path),
                  "%s: cannot take up a file, and goes on as before: %s", pass->owner,
                  text_string(&printable));
}
