#include "config/verify/paths.h"

#include <sys/stat.h>

#include "base/file.h"
#include "config/links_format.h"
#include "config/values/values.h"
#include "config/verify/verify.h"

struct output_path {
    const char *setting;
    struct position position;
    bool is_reported;
};

struct paths {
    struct reader *reader;
    struct table outputs;             /* from identity_of(path) to its output_path */
    const struct source *last_source; /* the configuration file that was last compared */
};

/* Returns a path that is the same for every spelling of one file, even if the file does not exist
 * yet. */
static const char *identity_of(struct reader *reader, const char *path)
{
    char target[PATH_MAX];
    return folder_identity(reader, file_follow_symlinks(path, target) ? target : path);
}

static void add_output(struct paths *paths, const char *path, const char *setting,
                       struct position position)
{
    struct reader *reader = paths->reader;
    struct output_path *output = arena_take(reader->arena, sizeof *output);
    if (!output)
        return;
    *output = (struct output_path){setting, position, false};
    const struct output_path *other =
        find_or_insert(reader, &paths->outputs, identity_of(reader, path), output);
    if (other)
        report_error(reader->problems, position, "%s is also written by %s; give %s its own path",
                     path, other->setting, setting);
}

static void add_suffixed_output(struct paths *paths, const char *path, const char *suffix,
                                const char *setting, struct position position)
{
    struct slice file = slice_of(identity_of(paths->reader, path));
    add_output(paths, ARENA_JOIN(paths->reader->arena, file, slice_of(suffix)).data, setting,
               position);
}

static void add_socket(struct paths *paths, const char *path, const char *setting,
                       struct position position)
{
    struct stat file;
    if (lstat(path, &file) == 0 && !S_ISSOCK(file.st_mode))
        report_error(paths->reader->problems, position,
                     "cannot listen on %s: a file that is not a socket is in the way; move it, or "
                     "choose another path",
                     path);
    else
        add_output(paths, path, setting, position);
}

static void add_bind(struct paths *paths, const struct address_config *bind, const char *setting)
{
    if (bind->text && address_is_unix(&bind->address))
        add_socket(paths, bind->address.local.sun_path, setting, bind->node->position);
}

static void add_all_outputs(struct paths *paths, const struct config *config)
{
    if (config->state_file) {
        struct position position = position_of(&config->section, "state_file");
        add_output(paths, config->state_file, "state_file", position);
        add_suffixed_output(paths, config->state_file, ".new", "state_file", position);
    }
    ARRAY_EACH (links, config->links) {
        struct position position = position_of(&links->section, "file");
        add_output(paths, links->file, "a link table", position);
        add_suffixed_output(paths, links->file, LINKS_JOURNAL_SUFFIX, "a link table", position);
    }
    ARRAY_EACH (cache, config->caches) {
        if (cache->dir)
            add_output(paths, cache->dir, "a cache", position_of(&cache->section, "dir"));
    }
    if (config->access_log.path && strcmp(config->access_log.path, "-") != 0)
        add_output(paths, config->access_log.path, "access_log",
                   position_of(&config->section, "access_log"));
    if (config->admin.socket)
        add_socket(paths, config->admin.socket, "admin.socket",
                   position_of(&config->admin.section, "socket"));
    add_bind(paths, &config->admin.http, "admin.http");
    ARRAY_EACH (listener, config->listeners) {
        ARRAY_EACH (bind, listener->bind)
            add_bind(paths, bind, "a listener");
    }
}

/* Reports an input file that the daemon would also write to. Only regular files count, since
 * /dev/null may be both a log and a list of networks. */
static void check_input(struct paths *paths, const char *path)
{
    struct stat file;
    if (!path || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return;
    struct output_path *output =
        table_get(&paths->outputs, slice_of(identity_of(paths->reader, path)));
    if (!output || output->is_reported)
        return;
    output->is_reported = true;
    report_error(paths->reader->problems, output->position,
                 "%s would write to %s, which is part of the configuration; name another path",
                 output->setting, path);
}

static void check_sources(struct paths *paths, const struct node *node)
{
    if (node->position.source && node->position.source != paths->last_source) {
        paths->last_source = node->position.source;
        check_input(paths, paths->last_source->path);
    }
    ARRAY_EACH (child, node->children)
        check_sources(paths, child->value);
}

static void check_lists_and_pages(struct paths *paths, const struct access *access,
                                  const struct http_options *http)
{
    ARRAY_EACH (file, access->allow.files)
        check_input(paths, file->path);
    ARRAY_EACH (file, access->deny.files)
        check_input(paths, file->path);
    ARRAY_EACH (page, http->error_pages)
        check_input(paths, page->path);
}

void verify_paths(struct reader *reader, const struct config *config)
{
    if (reader->purpose != CONFIG_TO_SERVE || reader->problems->has_error)
        return;
    struct paths paths = {.reader = reader};
    add_all_outputs(&paths, config);
    check_sources(&paths, config->section.node);
    ARRAY_EACH (listener, config->listeners) {
        check_lists_and_pages(&paths, &listener->access, &listener->http);
        ARRAY_EACH (route, listener->routes)
            check_lists_and_pages(&paths, &route->access, &route->http);
    }
    table_free(&paths.outputs);
}
