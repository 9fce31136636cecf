#include "http/segment.h"

#include <ctype.h>

#include "base/scan.h"

int escaped_byte(struct slice text)
{
    if (text.length < 3 || text.data[0] != '%')
        return -1;
    int high = hex_digit_value(text.data[1]);
    int low = hex_digit_value(text.data[2]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

char *path_decode_segment(struct slice segment, char *out)
{
    while (segment.length > 0) {
        int byte = escaped_byte(segment);
        if (byte < 0 && segment.data[0] == '%') {
            out = mempcpy(out, "%25", 3); /* or later decoded bytes could complete an escape */
        } else if (byte < 0) {
            *out++ = segment.data[0];
        } else if (byte == '/' || byte == '%' || byte < ' ' || byte == 0x7f) {
            *out++ = '%';
            *out++ = (char)toupper(segment.data[1]);
            *out++ = (char)toupper(segment.data[2]);
        } else {
            *out++ = (char)byte;
        }
        segment = slice_from(segment, byte < 0 ? 1 : 3);
    }
    return out;
}

struct slice path_take_segment(struct slice *path)
{
    struct slice segment = {path->data + 1, 0};
    while (segment.length + 1 < path->length && segment.data[segment.length] != '/')
        segment.length++;
    *path = slice_from(*path, segment.length + 1);
    return segment;
}

/* Returns the number of dots in the segment, or 0 if it holds anything else. */
static size_t count_dots(struct slice segment, unsigned rules)
{
    size_t count = 0;
    while (scan_skip(&segment, ".") || ((rules & PATH_ESCAPED_DOTS) && scan_skip(&segment, "%2e")))
        count++;
    return segment.length == 0 ? count : 0;
}

struct resolved_path path_resolve(struct slice path, unsigned rules, char *out)
{
    bool climbs_above_root = false;
    char *end = out;
    while (path.length > 0) {
        struct slice segment = path_take_segment(&path);
        size_t dots = rules & PATH_KEEP_DOTS ? 0 : count_dots(segment, rules);
        if (dots == 2) {
            while ((rules & PATH_UP_PAST_EMPTY) && end > out && end[-1] == '/')
                end--;
            climbs_above_root |= end == out;
            end = end > out ? memrchr(out, '/', end - out) : out;
        }
        bool is_kept =
            dots != 1 && dots != 2 && (segment.length > 0 || !(rules & PATH_MERGE_SLASHES));
        if (is_kept || path.length == 0)
            *end++ = '/';
        if (is_kept && (rules & PATH_DECODE))
            end = path_decode_segment(segment, end);
        else if (is_kept)
            end = (char *)memmove(end, segment.data, segment.length) + segment.length;
    }
    return (struct resolved_path){slice_between(out, end), climbs_above_root};
}
