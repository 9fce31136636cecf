#include "route/path.h"

#include "http/escape.h"

static bool is_normal(struct slice path)
{
    for (size_t i = 1; i < path.length; i++) {
        char c = path.data[i];
        if (c == '%' || (path.data[i - 1] == '/' && (c == '/' || c == '.')))
            return false;
    }
    return true;
}

static size_t max_normalised_length(struct slice path)
{
    size_t size = path.length;
    for (size_t i = 0; i < path.length; i++)
        size += path.data[i] == '%' && escaped_byte(slice_from(path, i)) < 0 ? 2 : 0;
    return size;
}

static struct slice resolve(struct slice path, unsigned rules, struct arena *arena)
{
    char *out = is_normal(path) ? NULL : arena_take(arena, max_normalised_length(path));
    return out ? path_resolve(path, PATH_ESCAPED_DOTS | rules, out).path : path;
}

struct slice path_normalise(struct slice path, struct arena *arena)
{
    return resolve(path, PATH_MERGE_SLASHES | PATH_DECODE, arena);
}

/* Each .. removes the same segment as in the normal form, so the backend gets the path that was
 * routed. */
struct slice path_without_dots(struct slice path, struct arena *arena)
{
    return slice_starts_with(path, "/") ? resolve(path, PATH_UP_PAST_EMPTY, arena) : path;
}

static struct slice without_final_slash(struct slice path)
{
    path.length -= path.length > 0 && path.data[path.length - 1] == '/';
    return path;
}

/* Dot segments are resolved first, or they could climb out of what replaces the prefix. */
bool path_after_prefix(struct slice path, struct slice prefix, struct slice *rest,
                       struct arena *arena)
{
    struct slice normal = path_normalise(path, arena);
    *rest = path_without_dots(path, arena);
    if (!slice_starts_with(path, "/") || arena->failed)
        return false;
    for (prefix = without_final_slash(prefix); prefix.length > 0; path_take_segment(rest)) {
        if (normal.length == 0 ||
            !slice_equal(path_take_segment(&prefix), path_take_segment(&normal)))
            return false;
        while (slice_starts_with(*rest, "//"))
            *rest = slice_from(*rest, 1);
    }
    return true;
}

struct slice path_spell_prefix(struct slice prefix, struct arena *arena)
{
    return escape_url(without_final_slash(prefix), URL_PATH_CHARACTERS, arena);
}

struct slice path_join(struct slice prefix, struct slice rest, struct arena *arena)
{
    return rest.length == 0 ? prefix : ARENA_JOIN(arena, without_final_slash(prefix), rest);
}

struct slice path_replace_prefix(struct slice path, struct slice from, struct slice to,
                                 struct arena *arena)
{
    struct slice rest;
    return path_after_prefix(path, from, &rest, arena) ? path_join(to, rest, arena) : path;
}

static bool segment_matches(struct slice wanted, struct slice segment, bool is_pattern)
{
    if (!slice_is(wanted, "*"))
        return slice_equal(wanted, segment);
    return segment.length > 0 && !(is_pattern && slice_is(segment, "**"));
}

/* On a mismatch, the latest ** takes one more segment. Going back to an earlier ** could not find
 * any other match. */
static bool match(struct slice pattern, struct slice path, bool is_pattern)
{
    struct slice resume_pattern = {0};
    struct slice resume_path = {0};
    while (pattern.length > 0 || path.length > 0) {
        bool has_wanted = pattern.length > 0;
        struct slice wanted = has_wanted ? path_take_segment(&pattern) : pattern;
        if (slice_is(wanted, "**")) {
            if (pattern.length == 0)
                return true;
            resume_pattern = pattern;
            resume_path = path;
        } else if (!has_wanted || path.length == 0 ||
                   !segment_matches(wanted, path_take_segment(&path), is_pattern)) {
            if (resume_path.length == 0)
                return false;
            path_take_segment(&resume_path);
            pattern = resume_pattern;
            path = resume_path;
        }
    }
    return true;
}

bool pattern_matches(struct slice pattern, struct slice path)
{
    return match(pattern, path, false);
}

bool pattern_covers(struct slice pattern, struct slice other)
{
    return match(pattern, other, true);
}

struct slice query_decode(struct slice text, struct arena *arena)
{
    bool is_plain = !memchr(text.data, '%', text.length) && !memchr(text.data, '+', text.length);
    char *start = is_plain ? NULL : arena_take(arena, text.length);
    if (!start)
        return text;
    char *end = start;
    while (text.length > 0) {
        int byte = escaped_byte(text);
        *end++ = (char)(byte > 0 ? byte : text.data[0] == '+' ? ' ' : text.data[0]);
        text = slice_from(text, byte > 0 ? 3 : 1);
    }
    return slice_between(start, end);
}
