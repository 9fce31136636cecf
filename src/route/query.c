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
                            bool (*drops)(struct slice parameter, slice_list names,
                                          struct arena *arena),
                            struct arena *arena)
{
    char *start = NULL;
    char *end = NULL;
    for (struct slice rest = query; rest.length > 0;) {
        struct slice parameter = slice_split(&rest, '&');
        bool is_dropped = drops(parameter, names, arena);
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

/* PHP and Rails read id[] as id. PHP reads ". " as "_", and ends a name at a NUL. ASP.NET ignores
 * case. Perl's CGI and older versions of Python and Rack also start a parameter after ";". */
static bool may_override(struct slice parameter, slice_list names, struct arena *arena)
{
    while (parameter.length > 0) {
        struct slice rest = name_of(slice_split(&parameter, ';'), arena);
        scan_while(&rest, " ");
        struct slice name = scan_past(&rest, "%00");
        struct slice array = {name.data, slice_length_before(name, "[")};
        ARRAY_EACH (own, names) {
            if (http_names_are_alike(*own, name) || http_names_are_alike(*own, array))
                return true;
        }
    }
    return false;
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

static bool matches_pattern(struct slice parameter, slice_list patterns, struct arena *arena)
{
    struct slice name = name_of(parameter, arena);
    ARRAY_EACH (pattern, patterns) {
        if (wildcard_matches(*pattern, name, NULL))
            return true;
    }
    return false;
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
