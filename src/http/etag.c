#include "http/etag.h"

#include "http/list.h"

#define WEAK "W/"
#define SUFFIX "-ek-gzip"

static bool strip_suffix(struct slice *text, const char *end)
{
    size_t length = strlen(end);
    if (text->length < length || !slice_is(slice_from(*text, text->length - length), end))
        return false;
    text->length -= length;
    return true;
}

/* Some origins leave out the quotes. */
struct slice etag_for_gzip(struct slice tag, struct arena *arena)
{
    if (tag.length == 0 || slice_starts_with(tag, WEAK))
        return tag;
    bool is_quoted = strip_suffix(&tag, "\"");
    return ARENA_JOIN(arena, SLICE(WEAK), tag, slice_of(is_quoted ? SUFFIX "\"" : SUFFIX));
}

/* `text` ends inside a tag. Returns the offset at which that tag starts, after any W/. */
static size_t start_of_last_tag(struct slice text, bool is_quoted)
{
    const char *found = memrchr(text.data, is_quoted ? '"' : ',', text.length);
    if (is_quoted && found)
        return found - text.data;
    size_t start = found ? found + 1 - text.data : 0;
    while (start < text.length && text.data[start] == ' ')
        start++;
    return start + (slice_starts_with(slice_from(text, start), WEAK) ? strlen(WEAK) : 0);
}

static const char *find_suffix(struct slice text)
{
    return text.length > 0 ? memmem(text.data, text.length, SUFFIX, strlen(SUFFIX)) : NULL;
}

/* Searches the text instead of parsing a list, so that WebDAV's If field works too. */
struct slice etag_restore_all(struct slice value, struct arena *arena)
{
    char *restored = find_suffix(value) ? arena_take(arena, value.length) : NULL;
    if (!restored)
        return value;
    char *end = restored;
    struct slice rest = value;
    for (const char *suffix; (suffix = find_suffix(rest));) {
        struct slice before = slice_between(rest.data, suffix);
        rest = slice_from(rest, before.length + strlen(SUFFIX));
        bool is_quoted = slice_starts_with(rest, "\"");
        if (!is_quoted && rest.length > 0 && rest.data[0] != ',') {
            end = mempcpy(end, before.data, before.length + strlen(SUFFIX));
            continue;
        }
        struct slice tag = slice_from(before, start_of_last_tag(before, is_quoted));
        before.length -= tag.length;
        strip_suffix(&before, WEAK);
        end = mempcpy(mempcpy(end, before.data, before.length), tag.data, tag.length);
    }
    return slice_between(restored, mempcpy(end, rest.data, rest.length));
}

static struct slice base_tag(struct slice tag)
{
    if (slice_starts_with(tag, WEAK))
        tag = slice_from(tag, strlen(WEAK));
    strip_suffix(&tag, "\"");
    strip_suffix(&tag, SUFFIX);
    return tag;
}

bool etag_matches_weakly(struct slice a, struct slice b)
{
    return a.length > 0 && b.length > 0 && slice_equal(base_tag(a), base_tag(b));
}

struct slice etag_for_304(const struct http_head *request, struct slice tag)
{
    struct http_list tags = http_list_named(request, "If-None-Match");
    for (struct slice held; !slice_starts_with(tag, WEAK) && http_list_next(&tags, &held);) {
        if (slice_starts_with(held, WEAK) && etag_matches_weakly(held, tag))
            return held;
    }
    return tag;
}
