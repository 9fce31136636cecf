#include "fastcgi/script.h"

#include <ctype.h>

#include "route/path.h"

static bool has_extension(const struct fastcgi_config *config, struct slice name)
{
    ARRAY_EACH (extension, config->extensions) {
        if (name.length >= extension->length &&
            slice_equal(slice_from(name, name.length - extension->length), *extension))
            return true;
    }
    return false;
}

/* Whether `path` is `folder`, or lies in it. */
static bool is_within(struct slice path, struct slice folder)
{
    return path.length >= folder.length &&
           slice_equal((struct slice){path.data, folder.length}, folder) &&
           (path.length == folder.length || path.data[folder.length] == '/');
}

static bool runs_index(const struct fastcgi_config *config, struct slice folder)
{
    ARRAY_EACH (listed, config->folders) {
        if (is_within(folder, *listed))
            return true;
    }
    return config->script.length == 0;
}

static bool is_known_folder(const struct fastcgi_config *config, struct slice path)
{
    ARRAY_EACH (listed, config->folders) {
        if (is_within(*listed, path))
            return true;
    }
    return false;
}

/* A name such as upload.jpg does, and one such as v1.2 does not. */
static bool looks_like_file(struct slice name)
{
    size_t end = name.length;
    while (end > 0 && isdigit((unsigned char)name.data[end - 1]))
        end--;
    bool ends_in_number = end > 0 && end < name.length && name.data[end - 1] == '.';
    return !ends_in_number && memchr(name.data, '.', name.length);
}

/* If a script does not exist, PHP drops segments from the end of its path until it finds a file,
 * and runs that. No variable turns this off. So a path must not lead through what may be a file. */
static bool may_run(const struct fastcgi_config *config, struct slice script)
{
    for (struct slice rest = script; rest.length > 0;) {
        struct slice name = path_take_segment(&rest);
        struct slice so_far = slice_between(script.data, rest.data);
        bool is_folder = rest.length > 0;
        if (is_folder && (slice_is(so_far, "/.well-known") || is_known_folder(config, so_far)))
            continue;
        if (slice_starts_with(name, ".") || (is_folder && looks_like_file(name)))
            return false;
    }
    return true;
}

/* Decodes the escapes that a path's normal form keeps. Returns false for a control character. */
static bool decode(struct slice *path, struct arena *arena)
{
    char *start = memchr(path->data, '%', path->length) ? arena_take(arena, path->length) : NULL;
    if (!start)
        return true;
    char *end = start;
    for (struct slice rest = *path; rest.length > 0;) {
        int byte = escaped_byte(rest);
        if (byte >= 0 && iscntrl(byte))
            return false;
        *end++ = (char)(byte < 0 ? rest.data[0] : byte);
        rest = slice_from(rest, byte < 0 ? 1 : 3);
    }
    *path = slice_between(start, end);
    return true;
}

/* Routes take an escaped slash or a backslash for part of a name. A file system may not. */
static bool decode_name(struct slice *name, struct arena *arena)
{
    return !memmem(name->data, name->length, "%2F", strlen("%2F")) &&
           !memchr(name->data, '\\', name->length) && decode(name, arena);
}

static bool decode_path_info(struct slice *path_info, struct arena *arena)
{
    if (!decode(path_info, arena))
        return false;
    for (struct slice rest = *path_info; rest.length > 0;) {
        struct slice name = path_take_segment(&rest);
        if (slice_is(name, ".") || slice_is(name, ".."))
            return false;
    }
    return true;
}

static struct fastcgi_script named_script(const struct fastcgi_config *config, struct slice name,
                                          struct slice path_info, struct arena *arena)
{
    struct fastcgi_script script = {SCRIPT_NAMED, name, path_info};
    if (!decode_name(&script.name, arena) || !decode_path_info(&script.path_info, arena))
        script.status = SCRIPT_AMBIGUOUS;
    else if (!may_run(config, script.name))
        script.status = SCRIPT_NOT_FOUND;
    return script;
}

static struct fastcgi_script default_script(const struct fastcgi_config *config, struct slice path,
                                            struct arena *arena)
{
    struct fastcgi_script script = {SCRIPT_DEFAULT, config->script,
                                    config->path_info ? path : slice_of("")};
    if (script.name.length == 0)
        script.status = SCRIPT_NOT_FOUND;
    else if (!decode_path_info(&script.path_info, arena))
        script.status = SCRIPT_AMBIGUOUS;
    return script;
}

struct fastcgi_script fastcgi_find_script(const struct fastcgi_config *config, struct slice path,
                                          struct arena *arena)
{
    if (!slice_starts_with(path, "/")) /* OPTIONS * */
        return default_script(config, slice_of(""), arena);

    path = path_normalise(path, arena);
    for (struct slice rest = path; rest.length > 0;) {
        if (has_extension(config, path_take_segment(&rest)))
            return named_script(config, slice_between(path.data, rest.data), rest, arena);
    }
    if (path.data[path.length - 1] == '/' && runs_index(config, path))
        return named_script(config, ARENA_JOIN(arena, path, config->index), slice_of(""), arena);
    return default_script(config, path, arena);
}
