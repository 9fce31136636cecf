#include "route/literal_start.h"

#include <ctype.h>

#include "base/scan.h"

/* A | outside every group makes the start optional. Brackets, comments and quoted text could hide a
 * parenthesis, so with those any | counts. */
static bool may_have_alternatives(const char *pattern)
{
    if (strpbrk(pattern, "[#") || strstr(pattern, "\\Q") || strstr(pattern, "\\c") ||
        strstr(pattern, "(*") || strstr(pattern, "(?C"))
        return strchr(pattern, '|');
    int depth = 0;
    for (const char *c = pattern; *c; c += *c == '\\' && c[1] ? 2 : 1) {
        depth += (*c == '(') - (*c == ')');
        if (*c == '|' && depth == 0)
            return true;
    }
    return false;
}

/* The length of the literal item at the start of `rest`, or 0. */
static size_t literal_length(const char *rest)
{
    if (rest[0] == '\\')
        return ispunct((unsigned char)rest[1]) ? 2 : 0;
    return isalnum((unsigned char)rest[0]) || (rest[0] && strchr("/-_~%=,:;@&!", rest[0]));
}

/* Whether the rest of a regex matches any text, as .* and (?<name>.*)$ do. */
static bool matches_any_rest(struct slice rest)
{
    if (rest.length == 0)
        return true;
    bool is_group = scan_skip(&rest, "(");
    if (is_group && (scan_skip(&rest, "?<") || scan_skip(&rest, "?P<"))) {
        scan_while(&rest, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
        if (!scan_skip(&rest, ">"))
            return false;
    }
    return scan_skip(&rest, is_group ? ".*)" : ".*") && (rest.length == 0 || slice_is(rest, "$"));
}

struct literal_start regex_literal_start(const char *pattern, struct arena *arena)
{
    bool is_anchored = pattern[0] == '^';
    const char *rest = pattern + is_anchored;
    char *text = arena_take(arena, strlen(rest) + 1);
    if (!text)
        return (struct literal_start){.text = SLICE("")};

    /* An item that a quantifier follows may be missing. \E, \Q\E and comments can come between. */
    size_t length = 0;
    for (size_t size; (size = literal_length(rest)) > 0; rest += size) {
        struct slice next = slice_of(rest + size);
        if ((next.length > 0 && strchr("?*+{", next.data[0])) || slice_starts_with(next, "\\E") ||
            slice_starts_with(next, "\\Q") || slice_starts_with(next, "(?#"))
            break;
        text[length++] = rest[size - 1];
    }
    text[length] = '\0';
    bool is_needed = is_anchored && !may_have_alternatives(pattern);
    return (struct literal_start){{text, length},
                                  is_needed,
                                  .is_enough = matches_any_rest(slice_of(rest)),
                                  .is_whole = is_needed && strcmp(rest, "$") == 0};
}

/* A ** may match no segment at all, and then not its slash either. */
struct literal_start path_literal_start(struct slice pattern)
{
    struct slice text = {pattern.data, slice_length_before(pattern, "*")};
    bool is_whole = text.length == pattern.length;
    if (slice_starts_with(slice_from(pattern, text.length), "**") && text.length > 0)
        text.length--;
    return (struct literal_start){text, .is_needed = true, .is_whole = is_whole};
}

bool literal_starts_agree(struct slice a, struct slice b)
{
    return memcmp(a.data, b.data, MIN(a.length, b.length)) == 0;
}
