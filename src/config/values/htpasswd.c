/* The value type for an htpasswd file. */
#include <errno.h>
#include <unistd.h>

#include "config/schema/basic.h"

#define REWRITE_MICROSECONDS 50000
#define MAX_READS 3

/* A load may fall in the moment between htpasswd emptying the file and filling it again. */
static int read_whole(const char *path, struct users_file *file)
{
    for (int reads = 1;; reads++) {
        int error = users_file_read(path, file);
        bool may_be_partial =
            error ? error == EAGAIN : file->users->count == 0 || file->users->is_cut_short;
        if (!may_be_partial || reads == MAX_READS)
            return error;
        users_release(file->users);
        (void)usleep(REWRITE_MICROSECONDS);
    }
}

static void report_faults(struct reader *reader, const struct node *node, const char *path,
                          const struct users *users)
{
    ARRAY_EACH (fault, users->errors) {
        if (fault->line > 0)
            report_error(reader->problems, node->position, "%s, line %u: %s", path, fault->line,
                         fault->message);
        else
            report_error(reader->problems, node->position, "cannot read %s: %s", path,
                         fault->message);
    }
    ARRAY_EACH (fault, users->warnings)
        report_warning(reader->problems, node->position, "%s, line %u: %s", path, fault->line,
                       fault->message);
    if (users->count == 0 && users->errors.count == 0)
        report_warning(reader->problems, node->position,
                       "%s has no users, so nobody can sign in; add one with htpasswd -B", path);
}

static void release_users(void *users)
{
    users_release(users);
}

static void read_htpasswd(struct reader *reader, const struct setting *setting,
                          const struct node *node, void *value)
{
    struct htpasswd_config *config = value;
    if (node->text[0] == '\0') {
        reject_value(reader, setting, node, "is empty; name a file that htpasswd wrote");
        return;
    }
    config->path = resolve_path(reader, node);
    if (reader->purpose != CONFIG_TO_SERVE || reader->arena->failed)
        return;
    int error = read_whole(config->path, &config->file);
    if (error) {
        report_error(reader->problems, node->position, "cannot read %s: %s; %s", config->path,
                     users_file_error(error),
                     error == EACCES   ? "let the daemon's user read it"
                     : error == ENOENT ? "create it with htpasswd -cB; a relative path starts at "
                                         "this file's folder"
                                       : "name a file that htpasswd wrote");
        return;
    }
    report_faults(reader, node, config->path, config->file.users);
    config->file.users = arena_adopt(reader->arena, config->file.users, release_users);
}

static void write_htpasswd(const struct setting *setting UNUSED, const void *value,
                           struct text *out)
{
    const struct htpasswd_config *config = value;
    if (config->path)
        text_add_string(out, config->path);
}

const struct value_type htpasswd_type = {sizeof(struct htpasswd_config), "users.htpasswd", false,
                                         read_htpasswd, write_htpasswd};
