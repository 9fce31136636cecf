/* Fuzzes the way from a path to the name of a file. The input is a path without its first slash. */
#include "http/file_name.h"

#include "http/media_type.h"
#include "route/path.h"
#include "support/fuzz.h"

static void check_stays_under_root(struct slice name)
{
    HOLDS(!slice_starts_with(name, "/") && !has_byte(name, '\0'));
    bool is_hidden = file_name_is_hidden(name);
    while (name.length > 0) {
        struct slice segment = slice_split(&name, '/');
        HOLDS(segment.length > 0 && (is_hidden || !slice_is(segment, "..")));
    }
}

void fuzz(struct slice input, struct arena *arena)
{
    struct slice sent = exact_copy(ARENA_JOIN(arena, SLICE("/"), input), arena);
    struct slice name;
    if (file_name_from_path(sent, &name, arena))
        check_stays_under_root(name);

    struct slice normal = path_normalise(sent, arena);
    if (!file_name_from_path(normal, &name, arena))
        return;
    check_stays_under_root(name);
    if (slice_is_any_case(file_name_ending(name), ".php"))
        HOLDS(file_name_is_script(name, slice_of(".php")) && media_type_of(name, NULL).length == 0);

    struct slice location = path_for_location(normal, arena);
    struct slice again;
    HOLDS(!slice_starts_with(location, "//") && !has_byte(location, '\\'));
    HOLDS(file_name_from_path(location, &again, arena) && slice_equal(again, name));
}
