/* A backend first rewrites the bytes of a path and then resolves its segments. A draft is a path
 * that has been rewritten but not yet resolved. Each rewrite is tried on every draft so far, and
 * equal drafts are merged, so the work grows with the number of different readings and not with the
 * number of combinations. */
#include "route/readings.h"

#include "base/table.h"
#include "route/path.h"

#define MAX_READINGS 512
#define WORK_PER_ATTEMPT (4 * WORK_PER_STEP) /* added to the draft's own `work` */
#define MAX_EXTRA_DECODINGS 3

/* Each rewrite below writes at most path.length bytes to `out`, and returns the end of its
 * output. */

static char *drop_parameters_from(struct slice path, bool also_escaped, char *out)
{
    bool is_dropping = false;
    for (size_t i = 0; i < path.length; i++) {
        char c = path.data[i];
        is_dropping = c == ';' || (is_dropping && c != '/') ||
                      (also_escaped && c == '%' && escaped_byte(slice_from(path, i)) == ';');
        if (!is_dropping)
            *out++ = c;
    }
    return out;
}

static char *drop_parameters(struct slice path, char *out)
{
    return drop_parameters_from(path, false, out);
}

static char *drop_decoded_parameters(struct slice path, char *out)
{
    return drop_parameters_from(path, true, out);
}

static int escape_at(struct slice path, size_t at)
{
    return path.data[at] == '%' ? escaped_byte(slice_from(path, at)) : -1;
}

/* Decodes the escapes of % and of hexadecimal digits, which can form another escape: %252e and
 * %25%32%65 both become %2e. */
static char *decode_again(struct slice path, char *out)
{
    for (size_t i = 0; i < path.length; i++) {
        int byte = escape_at(path, i);
        bool is_decoded = byte == '%' || (byte > ' ' && hex_digit_value((char)byte) >= 0);
        *out++ = is_decoded ? (char)byte : path.data[i];
        i += is_decoded ? 2 : 0;
    }
    return out;
}

static char *stop_at_nul(struct slice path, char *out)
{
    for (size_t i = 0; i < path.length && escape_at(path, i) != 0; i++)
        *out++ = path.data[i];
    return out;
}

static char *replace_with_slash(struct slice path, char separator, char *out)
{
    for (size_t i = 0; i < path.length; i++) {
        bool is_escape = escape_at(path, i) == separator;
        *out++ = is_escape || path.data[i] == separator ? '/' : path.data[i];
        i += is_escape ? 2 : 0;
    }
    return out;
}

static char *decode_slashes(struct slice path, char *out)
{
    return replace_with_slash(path, '/', out);
}

static char *convert_backslashes(struct slice path, char *out)
{
    return replace_with_slash(path, '\\', out);
}

/* Reads //host/path as a URL without a scheme, and drops the host. */
static char *skip_authority(struct slice path, char *out)
{
    if (slice_starts_with(path, "//")) {
        while (slice_starts_with(path, "//"))
            path = slice_from(path, 1);
        path_take_segment(&path);
    }
    return mempcpy(out, path.data, path.length);
}

/* The features of a path that backends treat differently. */
enum feature {
    HAS_SEMICOLON = 1 << 0,
    HAS_ESCAPED_SEMICOLON = 1 << 1,
    HAS_LEFTOVER_PERCENT = 1 << 2, /* decoding leaves a %, as with %252e and %2%65 */
    HAS_NUL = 1 << 3,
    HAS_ESCAPED_SLASH = 1 << 4,
    HAS_BACKSLASH = 1 << 5,
    HAS_AUTHORITY = 1 << 6,
    HAS_EMPTY_SEGMENT = 1 << 7,
    HAS_LEADING_DOT = 1 << 8, /* a segment starts with a dot */
    HAS_ESCAPED_DOT = 1 << 9,
};

/* The rewrites, in the order in which they are applied. */
static const struct rewrite {
    unsigned changes; /* the rewrite applies to a draft with any of these features */
    char *(*apply)(struct slice path, char *out);
} rewrites[] = {
    {HAS_SEMICOLON, drop_parameters},
    {HAS_LEFTOVER_PERCENT, decode_again},
    {HAS_LEFTOVER_PERCENT, decode_again},
    {HAS_LEFTOVER_PERCENT, decode_again},
    {HAS_NUL, stop_at_nul},
    {HAS_ESCAPED_SLASH, decode_slashes},
    {HAS_BACKSLASH, convert_backslashes},
    {HAS_SEMICOLON | HAS_ESCAPED_SEMICOLON, drop_decoded_parameters},
};

static const struct rewrite authority_rewrite = {HAS_AUTHORITY, skip_authority};

static unsigned feature_of_escape(int byte)
{
    switch (byte) {
    case -1:
    case '%':
        return HAS_LEFTOVER_PERCENT;
    case ';':
        return HAS_ESCAPED_SEMICOLON;
    case '\0':
        return HAS_NUL;
    case '/':
        return HAS_ESCAPED_SLASH;
    case '\\':
        return HAS_BACKSLASH;
    case '.':
        return HAS_ESCAPED_DOT;
    default:
        return 0;
    }
}

static unsigned features_of(struct slice path)
{
    unsigned features = slice_starts_with(path, "//") ? HAS_AUTHORITY : 0;
    for (size_t i = 1; i < path.length; i++) {
        char c = path.data[i];
        if (c == '%')
            features |= feature_of_escape(escape_at(path, i));
        else if (c == ';' || c == '\\')
            features |= c == ';' ? HAS_SEMICOLON : HAS_BACKSLASH;
        else if ((c == '/' || c == '.') && path.data[i - 1] == '/')
            features |= c == '/' ? HAS_EMPTY_SEGMENT : HAS_LEADING_DOT;
    }
    return features;
}

bool path_is_plain(struct slice path)
{
    return features_of(path) == 0;
}

/* Removes the dots, plain or escaped, from the start of `segment`, and returns their number. */
static size_t take_dots(struct slice *segment)
{
    size_t dots = 0;
    for (; segment->length > 0 && (segment->data[0] == '.' || escape_at(*segment, 0) == '.');
         dots++)
        *segment = slice_from(*segment, segment->data[0] == '.' ? 1 : 3);
    return dots;
}

bool path_removes_ambiguous_segment(struct slice sent)
{
    bool has_ambiguous = false;
    size_t names_since = 0; /* plain segments after the latest ambiguous one */
    while (sent.length > 0) {
        struct slice segment = path_take_segment(&sent);
        unsigned features = features_of((struct slice){segment.data - 1, segment.length + 1});
        size_t dots = take_dots(&segment);
        if (features & ~(HAS_LEADING_DOT | HAS_ESCAPED_DOT)) {
            has_ambiguous = true;
            names_since = 0;
        } else if (segment.length > 0 || dots > 2) {
            names_since++;
        } else if (dots == 2 && has_ambiguous && names_since-- == 0) {
            return true;
        }
    }
    return false;
}

bool path_hides_dot_segment(struct slice normal, struct arena *arena)
{
    if (!memmem(normal.data, normal.length, "..", 2) && !memchr(normal.data, '%', normal.length))
        return false;
    char *buffer = arena_take(arena, 3 * normal.length);
    if (!buffer)
        return true;
    struct slice path = normal;
    for (int i = 0; i < MAX_EXTRA_DECODINGS; i++)
        path = slice_between(buffer, decode_again(path, buffer));
    path = slice_between(buffer, decode_slashes(path, buffer));
    path = slice_between(buffer, convert_backslashes(path, buffer));
    while (path.length > 0) {
        struct slice segment = path_take_segment(&path);
        size_t dots = take_dots(&segment);
        if (dots == 2 && (segment.length == 0 || segment.data[0] == ';' ||
                          escape_at(segment, 0) == ';' || escape_at(segment, 0) == '\0'))
            return true;
    }
    return false;
}

struct draft {
    struct slice path;
    unsigned features;
    size_t work; /* the cost of one pass over the path */
};

struct search {
    struct arena *arena;
    struct readings *readings;
    ARRAY_OF(struct draft) drafts;
    struct table known_drafts;
    struct table known_readings;
    char *buffer; /* holds the output of one rewrite or resolution */
    struct routing_work *work;
    bool has_failed;
};

static bool may_attempt(struct search *search, const struct draft *draft)
{
    search->has_failed =
        search->has_failed || !routing_work_spend(search->work, WORK_PER_ATTEMPT + draft->work);
    return !search->has_failed;
}

/* Returns whether `path` is new to `known`. If so, adds a copy in the arena and points `path` at
 * the copy. */
static bool keep_if_new(struct search *search, struct table *known, struct slice *path)
{
    if (table_get(known, *path))
        return false;
    *path = ARENA_JOIN(search->arena, *path);
    search->has_failed |=
        search->arena->failed || known->count == MAX_READINGS || !table_put(known, *path, search);
    return !search->has_failed;
}

static void add_draft(struct search *search, struct slice path)
{
    if (!keep_if_new(search, &search->known_drafts, &path))
        return;
    size_t work = path.length;
    for (size_t i = 0; i < path.length; i++)
        work += path.data[i] == '/' || path.data[i] == '%' ? WORK_PER_STEP : 0;
    search->drafts.items[search->drafts.count++] = (struct draft){path, features_of(path), work};
    search->work->spent += work;
}

static void try_rewrite(struct search *search, const struct rewrite *rewrite)
{
    for (size_t i = 0, count = search->drafts.count; i < count; i++) {
        struct draft draft = search->drafts.items[i];
        if ((draft.features & rewrite->changes) && may_attempt(search, &draft))
            add_draft(search,
                      slice_between(search->buffer, rewrite->apply(draft.path, search->buffer)));
    }
}

static void resolve(struct search *search, const struct draft *draft, unsigned rules)
{
    if (!may_attempt(search, draft))
        return;
    struct resolved_path resolved = path_resolve(draft->path, rules, search->buffer);
    search->readings->climbs_above_root |= resolved.climbs_above_root;
    struct slice reading = resolved.path.length > 0 ? resolved.path : slice_of("/");
    if (keep_if_new(search, &search->known_readings, &reading))
        search->readings->paths.items[search->readings->paths.count++] = reading;
}

static void resolve_each_way(struct search *search, const struct draft *draft)
{
    for (int keeps_empty = 0; keeps_empty <= !!(draft->features & HAS_EMPTY_SEGMENT);
         keeps_empty++) {
        unsigned rules = PATH_DECODE | (keeps_empty ? 0 : PATH_MERGE_SLASHES);
        resolve(search, draft, rules | PATH_ESCAPED_DOTS);
        if (draft->features & HAS_ESCAPED_DOT)
            resolve(search, draft, rules);
        if (draft->features & HAS_LEADING_DOT)
            resolve(search, draft, rules | PATH_KEEP_DOTS);
    }
}

bool path_readings(struct slice path, bool is_whole, struct readings *readings,
                   struct routing_work *work, struct arena *arena)
{
    *readings =
        (struct readings){{arena_take(arena, MAX_READINGS * sizeof(struct slice)), 0}, false};
    struct search search = {
        .arena = arena,
        .readings = readings,
        .drafts = {arena_take(arena, MAX_READINGS * sizeof(struct draft)), 0},
        .buffer = arena_take(arena, 3 * path.length + 1), /* a stray % grows to %25 */
        .work = work,
    };
    if (arena->failed)
        return false;
    add_draft(&search, path);
    for (size_t i = 0; i < LENGTH_OF(rewrites); i++)
        try_rewrite(&search, &rewrites[i]);
    if (is_whole)
        try_rewrite(&search, &authority_rewrite);
    ARRAY_EACH (draft, search.drafts)
        resolve_each_way(&search, draft);
    table_free(&search.known_drafts);
    table_free(&search.known_readings);
    return !search.has_failed;
}
