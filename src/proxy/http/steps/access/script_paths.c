#include "proxy/http/steps/access/script_paths.h"

#include "fastcgi/script.h"
#include "route/path.h"

static struct slice escape_percent_signs(struct slice decoded, struct arena *arena)
{
    char *start = arena_take(arena, 3 * decoded.length);
    if (!start)
        return decoded;
    char *end = start;
    for (size_t i = 0; i < decoded.length; i++) {
        *end++ = decoded.data[i];
        if (decoded.data[i] == '%')
            end = mempcpy(end, "25", 2);
    }
    return slice_between(start, end);
}

static struct slice as_sent(const struct route *route, struct slice decoded, struct arena *arena)
{
    const struct prefix_config *prefix = &route->config->replace_prefix;
    struct slice path = escape_percent_signs(decoded, arena);
    return prefix->section.is_present ? path_replace_prefix(path, prefix->to, prefix->from, arena)
                                      : path;
}

/* A route for a part of one script, as /api.php/public is, is meant to open that part. */
static bool is_for_part_of(const struct route *route, struct slice script, struct slice path)
{
    ARRAY_EACH (pattern, route->config->match.rule.paths) {
        if (pattern->length > script.length && pattern->data[script.length] == '/' &&
            slice_equal((struct slice){pattern->data, script.length}, script) &&
            pattern_matches(*pattern, path))
            return true;
    }
    return false;
}

struct script_paths script_paths_of(const struct route *route, const struct fastcgi_config *fastcgi,
                                    struct slice path, struct arena *arena)
{
    const struct prefix_config *prefix = &route->config->replace_prefix;
    struct script_paths paths = {0};
    struct fastcgi_script script = fastcgi_find_script(
        fastcgi,
        prefix->section.is_present ? path_replace_prefix(path, prefix->from, prefix->to, arena)
                                   : path,
        arena);
    if (script.status != SCRIPT_NAMED || arena->failed)
        return paths;

    struct slice own = as_sent(route, script.name, arena);
    if (script.path_info.length > 0 && !is_for_part_of(route, own, path))
        paths.script = own;

    /* A front controller takes the path after its name for that of a page in its folder. */
    const char *last_slash = memrchr(script.name.data, '/', script.name.length);
    struct slice folder = slice_between(script.name.data, last_slash);
    if (slice_equal(slice_from(script.name, folder.length + 1), fastcgi->index) ||
        slice_equal(script.name, fastcgi->script)) {
        struct slice rest = script.path_info.length > 0 ? script.path_info : slice_of("/");
        struct slice page = as_sent(route, ARENA_JOIN(arena, folder, rest), arena);
        paths.alias = slice_equal(page, path) ? own : page;
    }
    return paths;
}
