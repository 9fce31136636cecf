#include "route/query.h"

#include "base/scan.h"
#include "base/wildcard.h"
#include "http/head.h"
#include "route/path.h"

/* Each of these names is compared with all of the client's. */
#define MAX_NAMES_COMPARED 64

static struct slice name_of(struct slice parameter, struct arena *arena)
{
    return query_decode(slice_split(&parameter, '='), arena);
}

/* Returns `query` itself if no parameter is dropped. */
static struct slice without(struct slice query, slice_list names,
                            bool (*matches)(struct slice listed, struct slice name),
                            struct arena *arena)
{
    char *start = NULL;
    char *end = NULL;
    for (struct slice rest = query; rest.length > 0;) {
        struct slice parameter = slice_split(&rest, '&');
        struct slice name = name_of(parameter, arena);
        bool is_dropped = false;
        ARRAY_EACH (listed, names)
            is_dropped = is_dropped || matches(*listed, name);
        if (is_dropped && !start) {
            start = arena_take(arena, query.length + 1);
            if (!start)
                return slice_of("");
            end = mempcpy(start, query.data, parameter.data - query.data);
        } else if (!is_dropped && start) {
            end = mempcpy(end, parameter.data, parameter.length);
            *end++ = '&';
        }
    }
    return start ? slice_between(start, end > start ? end - 1 : end) : query;
}

/* PHP and Rails read id[] as id, and PHP reads ". " as "_". ASP.NET ignores case. */
static bool may_override(struct slice own, struct slice name)
{
    scan_while(&name, " ");
    return http_names_are_alike(own, name) || http_names_are_alike(own, scan_until(&name, "["));
}

struct slice query_merge(struct slice own, struct slice sent, struct arena *arena)
{
    if (own.length == 0 || sent.length == 0)
        return own.length > 0 ? own : sent;
    struct slice storage[MAX_NAMES_COMPARED];
    slice_list names = {storage, 0};
    for (struct slice rest = own; rest.length > 0 && names.count < MAX_NAMES_COMPARED;)
        names.items[names.count++] = name_of(slice_split(&rest, '&'), arena);
    sent = without(sent, names, may_override, arena);
    return sent.length > 0 ? ARENA_JOIN(arena, own, SLICE("&"), sent) : own;
}

static bool matches_pattern(struct slice pattern, struct slice name)
{
    return wildcard_matches(pattern, name, NULL);
}

struct slice query_remove(struct slice target, slice_list patterns, struct arena *arena)
{
    if (patterns.count == 0)
        return target;
    struct slice query = target;
    struct slice path = slice_split(&query, '?');
    struct slice kept = without(query, patterns, matches_pattern, arena);
    if (kept.data == query.data)
        return target;
    return kept.length > 0 ? ARENA_JOIN(arena, path, SLICE("?"), kept) : path;
}
