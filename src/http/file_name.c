#include "http/file_name.h"

#include <ctype.h>
#include <limits.h>

#include "http/media_type.h"
#include "http/segment.h"

bool file_name_from_path(struct slice path, struct slice *name, struct arena *arena)
{
    char *start = slice_starts_with(path, "/") ? arena_take(arena, path.length) : NULL;
    if (!start)
        return false;
    char *end = start;
    while (path.length > 0) {
        int escaped = escaped_byte(path);
        int byte = escaped >= 0 ? escaped : (unsigned char)path.data[0];
        if (escaped == '/' || byte < ' ' || byte == 0x7f)
            return false;
        if (byte != '/' || (end > start && end[-1] != '/'))
            *end++ = (char)byte;
        path = slice_from(path, escaped >= 0 ? 3 : 1);
    }
    *name = slice_between(start, end);
    return name->length < PATH_MAX;
}

bool file_name_is_hidden(struct slice name)
{
    while (name.length > 0) {
        struct slice segment = slice_split(&name, '/');
        if (slice_starts_with(segment, ".") && !slice_is(segment, ".well-known"))
            return true;
    }
    return false;
}

static bool is_kubernetes_folder(struct slice segment)
{
    return slice_is(segment, "..data") || (slice_starts_with(segment, "..") && segment.length > 2 &&
                                           isdigit((unsigned char)segment.data[2]));
}

bool file_name_is_hidden_target(struct slice name)
{
    while (name.length > 0) {
        struct slice segment = slice_split(&name, '/');
        if (file_name_is_hidden(segment) && !is_kubernetes_folder(segment))
            return true;
    }
    return false;
}

static bool is_asset(struct slice name)
{
    struct slice type = media_type_of(name, NULL);
    return slice_starts_with(type, "image/") || slice_starts_with(type, "text/css") ||
           slice_starts_with(type, "text/javascript");
}

static struct slice last_segment(struct slice name)
{
    const char *slash = name.length > 0 ? memrchr(name.data, '/', name.length) : NULL;
    return slash ? slice_from(name, slash + 1 - name.data) : name;
}

struct slice file_name_ending(struct slice name)
{
    struct slice last = last_segment(name);
    const char *dot = last.length > 0 ? memrchr(last.data, '.', last.length) : NULL;
    return dot ? slice_from(last, dot - last.data) : last;
}

bool file_name_is_script(struct slice name, struct slice ending)
{
    struct slice rest = last_segment(name);
    bool is_copy = false;
    if (slice_starts_with(ending, "."))
        rest = slice_from(rest, slice_length_before(rest, "."));
    for (; rest.length >= ending.length; rest = slice_from(rest, 1)) {
        if (!slice_equal_any_case((struct slice){rest.data, ending.length}, ending))
            continue;
        if (rest.length == ending.length)
            return true;
        is_copy |= !isalnum((unsigned char)rest.data[ending.length]);
    }
    return is_copy && !is_asset(name);
}

/* In a normalised path, each % already begins an escape. */
struct slice path_for_location(struct slice normal, struct arena *arena)
{
    static const char digits[] = "0123456789ABCDEF";
    char *start = arena_take(arena, 3 * normal.length);
    if (!start)
        return slice_of("");
    char *end = start;
    for (size_t i = 0; i < normal.length; i++) {
        unsigned char byte = normal.data[i];
        if (isalnum(byte) || is_one_of((char)byte, "/%-._~!$&'()*+,;=:@")) {
            *end++ = (char)byte;
        } else {
            *end++ = '%';
            *end++ = digits[byte >> 4];
            *end++ = digits[byte & 15];
        }
    }
    return slice_between(start, end);
}
