#include "http/etag.h"

#include "http/list.h"

#define WEAK "W/"
#define MARK "-ek-" /* a suffix is this and the name of a coding */

static bool strip_suffix(struct slice *text, const char *end)
{
    size_t length = strlen(end);
    if (text->length < length || !slice_is(slice_from(*text, text->length - length), end))
        return false;
    text->length -= length;
    return true;
}

/* Some origins leave out the quotes. */
struct slice etag_for_coding(struct slice tag, enum coding coding, struct arena *arena)
{
    if (tag.length == 0 || slice_starts_with(tag, WEAK))
        return tag;
    bool is_quoted = strip_suffix(&tag, "\"");
    return ARENA_JOIN(arena, SLICE(WEAK), tag, SLICE(MARK), slice_of(coding_name(coding)),
                      slice_of(is_quoted ? "\"" : ""));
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

/* Finds the first suffix that ends a tag. Its `data` is NULL if there is none. */
static struct slice find_suffix(struct slice text)
{
    for (const char *mark;
         text.length > 0 && (mark = memmem(text.data, text.length, MARK, strlen(MARK)));) {
        struct slice rest = slice_from(text, mark - text.data + strlen(MARK));
        struct slice name = {rest.data, slice_length_before(rest, "\",-")};
        if (coding_named(name) != CODING_IDENTITY &&
            !slice_starts_with(slice_from(rest, name.length), "-"))
            return slice_between(mark, name.data + name.length);
        text = slice_from(text, mark - text.data + 1);
    }
    return (struct slice){0};
}

/* Searches the text instead of parsing a list, so that WebDAV's If field works too. */
struct slice etag_restore_all(struct slice value, struct arena *arena)
{
    char *restored = find_suffix(value).data ? arena_take(arena, value.length) : NULL;
    if (!restored)
        return value;
    char *end = restored;
    struct slice rest = value;
    for (struct slice suffix; (suffix = find_suffix(rest)).data;) {
        struct slice before = slice_between(rest.data, suffix.data);
        rest = slice_from(rest, before.length + suffix.length);
        bool is_quoted = slice_starts_with(rest, "\"");
        struct slice tag = slice_from(before, start_of_last_tag(before, is_quoted));
        before.length -= tag.length;
        strip_suffix(&before, WEAK);
        end = mempcpy(mempcpy(end, before.data, before.length), tag.data, tag.length);
    }
    return slice_between(restored, mempcpy(end, rest.data, rest.length));
}

/* Removes the closing quote and any suffix, and returns the coding that the suffix names. */
static enum coding strip_coding(struct slice *tag)
{
    strip_suffix(tag, "\"");
    for (enum coding coding = CODING_IDENTITY + 1; coding < CODING_COUNT; coding++) {
        struct slice rest = *tag;
        if (strip_suffix(&rest, coding_name(coding)) && strip_suffix(&rest, MARK)) {
            *tag = rest;
            return coding;
        }
    }
    return CODING_IDENTITY;
}

static struct slice base_tag(struct slice tag)
{
    if (slice_starts_with(tag, WEAK))
        tag = slice_from(tag, strlen(WEAK));
    strip_coding(&tag);
    return tag;
}

bool etag_matches_weakly(struct slice a, struct slice b)
{
    return a.length > 0 && b.length > 0 && slice_equal(base_tag(a), base_tag(b));
}

/* A cache in front sends the tags of all its variants, and serves the one that the 304 names. */
static bool accepts_coding_of(const struct http_head *request, struct slice tag)
{
    enum coding coding = strip_coding(&tag);
    return coding == CODING_IDENTITY ||
           http_choose_coding(request, &(struct codings){{coding}, 1}) == coding;
}

struct slice etag_for_304(const struct http_head *request, struct slice tag)
{
    struct http_list tags = http_list_named(request, "If-None-Match");
    for (struct slice held; !slice_starts_with(tag, WEAK) && http_list_next(&tags, &held);) {
        if (slice_starts_with(held, WEAK) && etag_matches_weakly(held, tag) &&
            accepts_coding_of(request, held))
            return held;
    }
    return tag;
}
