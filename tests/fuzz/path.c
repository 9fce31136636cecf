/* Fuzzes path matching. The input is a path and two patterns, each on a line and without its first
 * slash. */
#include "route/path.h"

#include "http/syntax.h"
#include "route/case.h"
#include "route/readings.h"
#include "support/fuzz.h"

#define LONGEST_FOR_SLOW_MATCH 40

static struct slice take_path(struct slice *input, struct arena *arena)
{
    struct slice line = slice_split(input, '\n');
    line.length = http_target_length(line);
    return exact_copy(ARENA_JOIN(arena, SLICE("/"), line), arena);
}

/* A reading of a path may keep dots and empty segments, but has nothing left to decode. */
static void check_reading(struct slice reading, struct arena *arena)
{
    HOLDS(slice_starts_with(reading, "/"));
    char *storage = arena_take(arena, 3 * reading.length);
    HOLDS(storage &&
          slice_equal(slice_between(storage, path_decode_segment(reading, storage)), reading));
    struct slice folded = case_fold(reading, arena);
    HOLDS(slice_equal(case_fold(folded, arena), folded));
}

/* Whether `path` is `prefix` or lies under it. Both must be normalised. */
static bool is_below(struct slice path, struct slice prefix)
{
    prefix.length -= prefix.data[prefix.length - 1] == '/';
    return path.length >= prefix.length && memcmp(path.data, prefix.data, prefix.length) == 0 &&
           (path.length == prefix.length || path.data[prefix.length] == '/');
}

static void check_is_normal(struct slice path, struct arena *arena)
{
    HOLDS(slice_starts_with(path, "/") && slice_equal(path_normalise(path, arena), path));
    while (path.length > 0) {
        struct slice segment = path_take_segment(&path);
        HOLDS(!slice_is(segment, ".") && !slice_is(segment, ".."));
        HOLDS(segment.length > 0 || path.length == 0);
    }
}

/* The reference matcher, which tries every possibility. */
static bool slowly_matches(struct slice pattern, struct slice path)
{
    if (pattern.length == 0)
        return path.length == 0;
    struct slice after = pattern;
    struct slice wanted = path_take_segment(&after);
    if (slice_is(wanted, "**") && slowly_matches(after, path))
        return true;
    if (path.length == 0)
        return false;
    struct slice segment = path_take_segment(&path);
    if (slice_is(wanted, "**"))
        return slowly_matches(pattern, path);
    return (slice_is(wanted, "*") ? segment.length > 0 : slice_equal(wanted, segment)) &&
           slowly_matches(after, path);
}

void fuzz(struct slice input, struct arena *arena)
{
    struct slice sent = take_path(&input, arena);
    struct slice pattern = path_normalise(take_path(&input, arena), arena);
    struct slice other = path_normalise(take_path(&input, arena), arena);
    struct slice path = path_normalise(sent, arena);
    check_is_normal(path, arena);
    struct readings readings;
    if (path_readings(sent, true, &readings, &(struct routing_work){0}, arena)) {
        HOLDS(slice_equal(readings.paths.items[0], path));
        ARRAY_EACH (reading, readings.paths)
            check_reading(*reading, arena);
    }
    if (path_hides_dot_segment(path, arena))
        HOLDS(!path_is_plain(sent));

    bool matches = pattern_matches(pattern, path);
    if (pattern.length + path.length <= LONGEST_FOR_SLOW_MATCH)
        HOLDS(matches == slowly_matches(pattern, path));
    HOLDS(matches || !pattern_covers(pattern, other) || !pattern_matches(other, path));

    struct slice moved = path_replace_prefix(sent, pattern, slice_of("/to"), arena);
    if (is_below(path, pattern))
        HOLDS(is_below(path_normalise(moved, arena), slice_of("/to")));
    else
        HOLDS(slice_equal(moved, sent));

    struct slice decoded = query_decode(sent, arena);
    HOLDS(decoded.length <= sent.length && !has_byte(decoded, '\0'));
}
