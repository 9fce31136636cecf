#include "http/set_cookie.h"

#include "base/scan.h"

struct slice set_cookie_name(struct slice cookie)
{
    return slice_trim(scan_until(&cookie, "=;"));
}

bool set_cookie_find(struct slice cookie, const char *attribute, struct slice *value)
{
    bool is_found = false;
    for (slice_split(&cookie, ';'); cookie.length > 0;) {
        struct slice each = slice_split(&cookie, ';');
        if (slice_is_any_case(slice_trim(slice_split(&each, '=')), attribute)) {
            *value = slice_trim(each);
            is_found = true;
        }
    }
    return is_found;
}

/* `replacement` takes the place of the first such attribute, or else goes at the end. */
static struct slice replace(struct slice cookie, const char *attribute, struct slice replacement,
                            struct arena *arena)
{
    char *start = arena_take(arena, cookie.length + replacement.length);
    if (!start)
        return cookie;
    struct slice pair = scan_until(&cookie, ";");
    char *end = mempcpy(start, pair.data, pair.length);
    while (scan_skip(&cookie, ";")) {
        struct slice each = scan_until(&cookie, ";");
        if (slice_is_any_case(set_cookie_name(each), attribute)) {
            end = mempcpy(end, replacement.data, replacement.length);
            replacement.length = 0;
        } else if (slice_trim(each).length > 0) {
            *end++ = ';';
            end = mempcpy(end, each.data, each.length);
        }
    }
    return slice_trim(slice_between(start, mempcpy(end, replacement.data, replacement.length)));
}

struct slice set_cookie_remove(struct slice cookie, const char *attribute, struct arena *arena)
{
    return replace(cookie, attribute, slice_of(""), arena);
}

struct slice set_cookie_put(struct slice cookie, const char *attribute, struct slice value,
                            struct arena *arena)
{
    return replace(
        cookie, attribute,
        ARENA_JOIN(arena, SLICE("; "), slice_of(attribute), {"=", value.length > 0}, value), arena);
}

bool set_cookie_needs_root_path(struct slice cookie)
{
    struct slice name = set_cookie_name(cookie);
    return scan_skip(&name, "__Host-");
}
