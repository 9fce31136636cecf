/* Compiling decides from the literal text alone which part of the URL each value is in. Expanding
 * builds each part by itself, so no value can reach into another. */
#include "route/template_url.h"

#include "base/scan.h"
#include "http/escape.h"
#include "http/target.h"
#include "http/url.h"
#include "route/path.h"
#include "route/query.h"
#include "route/readings.h"

#define QUERY_VALUES (VALUE_SET(VALUE_QUERY) | VALUE_SET(VALUE_URI) | VALUE_SET(VALUE_URL))

struct compiler {
    struct template *template;
    enum template_position position;
    struct slice literal; /* the latest literal text in this part of the URL */
    bool has_dot_in_host;
    bool owes_query; /* the path had ${request.uri}, whose query belongs after the whole path */
};

static void add_part(struct compiler *compiler, struct template_part part,
                     enum template_position position)
{
    template_parts *parts = &compiler->template->parts;
    part.position = position;
    if (part.value.kind != VALUE_NONE || part.text.length > 0)
        parts->items[parts->count++] = part;
}

static struct template_part literal_part(struct slice text)
{
    return (struct template_part){{VALUE_NONE, SLICE("")}, text, IN_TEXT};
}

static struct template_part value_part(enum value_kind kind, const char *name)
{
    return (struct template_part){{kind, slice_of(name)}, SLICE(""), IN_TEXT};
}

static void end_path(struct compiler *compiler)
{
    if (compiler->owes_query) {
        add_part(compiler, value_part(VALUE_QUERY, ""), IN_QUERY);
        add_part(compiler, literal_part(slice_of("&")), IN_QUERY);
    }
    compiler->owes_query = false;
}

static void add_literal(struct compiler *compiler, struct slice text)
{
    static const char *const endings[] = {
        [IN_HOST] = "/?#", [IN_PATH] = "?#", [IN_QUERY] = "#", [IN_FRAGMENT] = ""};
    for (;;) {
        bool ends_uri = compiler->owes_query && slice_starts_with(text, "&");
        compiler->literal = scan_until(&text, ends_uri ? "&" : endings[compiler->position]);
        add_part(compiler, literal_part(compiler->literal), compiler->position);
        if (compiler->position == IN_HOST)
            compiler->has_dot_in_host |=
                !!memchr(compiler->literal.data, '.', compiler->literal.length);
        if (text.length == 0)
            return;
        compiler->position = text.data[0] == '/'   ? IN_PATH
                             : text.data[0] == '#' ? IN_FRAGMENT
                                                   : IN_QUERY;
        if (compiler->position != IN_PATH) {
            end_path(compiler);
            text = slice_from(text, 1);
        }
    }
}

static bool ends_with_one_of(struct slice text, const char *set)
{
    return text.length > 0 && is_one_of(text.data[text.length - 1], set);
}

/* In https://example.com${match.1} the group starts the path. If it were part of the host, a client
 * could turn that into example.com.evil.test. */
static bool continues_host(const struct compiler *compiler, enum value_kind kind, struct slice next)
{
    const template_parts *parts = &compiler->template->parts;
    if (kind == VALUE_PATH || kind == VALUE_URI)
        return false;
    return parts->items[parts->count - 1].position != IN_HOST ||
           ends_with_one_of(compiler->literal, ".-_:@") ||
           (compiler->literal.length > 0 && !compiler->has_dot_in_host && next.length > 0 &&
            is_one_of(next.data[0], ".-"));
}

/* `next` is the literal text after the value. */
static void add_value(struct compiler *compiler, struct template_part part, struct slice next)
{
    const template_parts *parts = &compiler->template->parts;
    if (compiler->position == IN_HOST && !continues_host(compiler, part.value.kind, next))
        compiler->position = IN_PATH;
    compiler->has_dot_in_host = true; /* a value may bring one */

    enum template_position position = compiler->position;
    if (position == IN_PATH && part.value.kind == VALUE_URI) {
        part.value.kind = VALUE_PATH;
        compiler->owes_query = true;
    } else if (position == IN_QUERY) {
        const struct template_part *last = &parts->items[parts->count - 1];
        bool starts_parameter = last->position < IN_QUERY || (last->value.kind == VALUE_NONE &&
                                                              ends_with_one_of(last->text, "&"));
        position = starts_parameter ? IN_QUERY : IN_PARAMETER;
    }
    add_part(compiler, part, position);
}

/* Takes the scheme and the slashes before the host off `written`. Returns false if it starts with
 * neither those nor a path. */
static bool add_start(struct compiler *compiler, template_parts *written, struct slice *first)
{
    struct template_part slashes = literal_part(slice_of("://"));
    bool starts_with_value = first->length == 0 && written->count > 1;
    compiler->position = IN_HOST;
    if (starts_with_value && written->items[1].value.kind == VALUE_URL) {
        add_part(compiler, value_part(VALUE_SCHEME, ""), IN_SCHEME);
        add_part(compiler, slashes, IN_SCHEME);
        add_part(compiler, value_part(VALUE_HEADER, "Host"), IN_HOST);
        add_value(compiler, value_part(VALUE_URI, ""), slice_of(""));
    } else if (starts_with_value && slice_starts_with(written->items[2].text, "://")) {
        add_part(compiler, written->items[1], IN_SCHEME);
        add_part(compiler, slashes, IN_SCHEME);
    } else if (starts_with_value ||
               (slice_starts_with(*first, "/") && !slice_starts_with(*first, "//"))) {
        compiler->position = IN_PATH;
        return true;
    } else {
        struct slice whole = *first;
        struct slice scheme = scan_until(first, "/?#");
        add_part(compiler, literal_part((struct slice){whole.data, scheme.length + 2}), IN_SCHEME);
        return scan_skip(first, "//") && (scheme.length == 0 || ends_with_one_of(scheme, ":"));
    }
    *written = (template_parts){written->items + 2, written->count - 2};
    *first = written->items[0].text;
    if (compiler->position == IN_HOST)
        scan_skip(first, "://");
    return true;
}

/* Whether a browser finds a .. segment in the path. */
static bool has_dot_segment(struct slice path)
{
    while (path.length > 0) {
        struct slice segment = slice_split(&path, '/');
        size_t dots = 0;
        while (scan_skip(&segment, ".") || scan_skip(&segment, "%2e"))
            dots++;
        if (dots == 2 && segment.length == 0)
            return true;
    }
    return false;
}

static const char *check_parts(const struct template *template)
{
    ARRAY_EACH (part, template->parts) {
        bool is_in_target = part->position >= IN_PATH && part->position < IN_FRAGMENT;
        if (template->place == PLACE_TARGET && !is_in_target)
            return "is more than a path and a query; write one such as /users?id=1, or use "
                   "redirect";
        if (part->position != IN_PATH || part->value.kind != VALUE_NONE)
            continue;
        const char *first = memchr(part->text.data, '/', part->text.length);
        if (first && memmem(first, part->text.data + part->text.length - first, "/../", 4))
            return "has a .. segment; write the path that it leads to";
    }
    return NULL;
}

const char *template_compile_url(struct template *template, template_parts written)
{
    struct compiler compiler = {template, .literal = SLICE("")};
    struct slice first = written.items[0].text;
    if (!add_start(&compiler, &written, &first))
        return template->place == PLACE_TARGET
                   ? "does not start with '/'; write one such as /users?id=1"
                   : "is not a URL; write one such as https://example.com/ or /new";

    /* As in nginx, a final ? drops the client's query. */
    template->keeps_query = template->place == PLACE_TARGET && !(template->values & QUERY_VALUES);
    for (size_t i = 0; i < written.count; i += 2) {
        struct slice literal = i == 0 ? first : written.items[i].text;
        bool is_last = i + 1 == written.count;
        if (is_last && template->place == PLACE_TARGET && ends_with_one_of(literal, "?")) {
            template->keeps_query = false;
            literal.length--;
        }
        add_literal(&compiler, literal);
        if (!is_last)
            add_value(&compiler, written.items[i + 1], written.items[i + 2].text);
    }
    end_path(&compiler);
    return check_parts(template);
}

static struct slice for_path(struct slice value, enum value_kind kind, struct arena *arena)
{
    if (kind == VALUE_PATH)
        return escape_url(path_without_dots(value, arena), URL_PATH_CHARACTERS, arena);
    return escape_url(value, kind == VALUE_GROUP ? URL_PATH_CHARACTERS : "", arena);
}

/* Decoding the parameter gives back the value. A group still has the escapes of / and %, which
 * decoding is meant to remove. */
static struct slice for_parameter(struct slice value, enum value_kind kind, struct arena *arena)
{
    bool has_path = kind == VALUE_PATH || kind == VALUE_URI || kind == VALUE_URL;
    return escape_url(value, kind == VALUE_GROUP ? "/%" : has_path ? "/" : "", arena);
}

struct expander {
    const struct value_source *source;
    const struct template_part *next;
    const struct template_part *end;
    bool had_value; /* in the part of the URL that was taken last */
    bool has_bad_host;
};

static struct slice expand_value(struct expander *expander, const struct template_part *part)
{
    struct arena *arena = expander->source->request->arena;
    enum value_kind kind = part->value.kind;
    struct slice value = value_read(&part->value, expander->source);
    value = value.length > 0 ? value : part->text;
    switch (part->position) {
    case IN_SCHEME:
        return value;
    case IN_HOST:
        expander->has_bad_host |= !!memchr(value.data, '@', value.length);
        return value;
    case IN_PATH:
        return for_path(value, kind, arena);
    default:
        return part->position == IN_QUERY && kind == VALUE_QUERY
                   ? escape_url(value, URL_QUERY_CHARACTERS, arena)
                   : for_parameter(value, kind, arena);
    }
}

/* Joins the next parts, up to and including those at `last`. */
static struct slice take(struct expander *expander, enum template_position last)
{
    struct slice pieces[TEMPLATE_MAX_PARTS];
    size_t count = 0;
    expander->had_value = false;
    for (; expander->next < expander->end && expander->next->position <= last; expander->next++) {
        bool is_value = expander->next->value.kind != VALUE_NONE;
        struct slice piece =
            is_value ? expand_value(expander, expander->next) : expander->next->text;
        if (last == IN_PATH && count > 0 && ends_with_one_of(pieces[count - 1], "/"))
            scan_skip(&piece, "/");
        if (piece.length > 0)
            pieces[count++] = piece;
        expander->had_value |= is_value;
    }
    if (count < 2)
        return count > 0 ? pieces[0] : slice_of("");
    return arena_join(expander->source->request->arena, pieces, count);
}

static bool is_usable_authority(struct slice authority)
{
    const char *at = memrchr(authority.data, '@', authority.length);
    struct slice host = at ? slice_from(authority, at + 1 - authority.data) : authority;
    return http_host_name(host).length > 0 && http_is_valid_host(host);
}

/* A path that starts with two slashes would be read as a host. */
static struct slice with_leading_slash(struct slice path, bool follows_host, struct arena *arena)
{
    while (!follows_host && slice_starts_with(path, "//"))
        path = slice_from(path, 1);
    return slice_starts_with(path, "/") ? path : ARENA_JOIN(arena, SLICE("/"), path);
}

static struct slice without_outer_ampersands(struct slice query)
{
    scan_while(&query, "&");
    while (ends_with_one_of(query, "&"))
        query.length--;
    return query;
}

static struct expansion refuse(const char *fault)
{
    return (struct expansion){SLICE(""), fault};
}

struct expansion template_expand_url(const struct template *template,
                                     const struct value_source *source)
{
    struct arena *arena = source->request->arena;
    const template_parts *parts = &template->parts;
    struct expander expander = {source, parts->items, .end = parts->items + parts->count};

    struct slice scheme = take(&expander, IN_SCHEME);
    if (expander.had_value && !slice_is(scheme, "http://") && !slice_is(scheme, "https://"))
        return refuse("a value is neither http nor https");
    struct slice host = take(&expander, IN_HOST);
    if (scheme.length > 0 && (expander.had_value || host.length == 0) &&
        (expander.has_bad_host || !is_usable_authority(host)))
        return refuse("a value does not fit in a host");

    struct slice path = with_leading_slash(take(&expander, IN_PATH), host.length > 0, arena);
    if (expander.had_value && (template->place == PLACE_TARGET ? path_hides_dot_segment(path, arena)
                                                               : has_dot_segment(path)))
        return refuse("a value makes a .. segment in the path");

    struct slice query = without_outer_ampersands(take(&expander, IN_PARAMETER));
    if (template->keeps_query)
        query =
            query_merge(query, value_read(&(struct value){VALUE_QUERY, SLICE("")}, source), arena);
    struct slice fragment = take(&expander, IN_FRAGMENT);
    return (struct expansion){ARENA_JOIN(arena, scheme, host, path, {"?", query.length > 0}, query,
                                         {"#", fragment.length > 0}, fragment),
                              NULL};
}
