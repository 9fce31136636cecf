#include "route/template.h"

#include "base/scan.h"
#include "base/text.h"
#include "http/escape.h"
#include "http/target.h"
#include "route/template_url.h"

static struct slice spell(template_parts parts, struct arena *arena)
{
    struct text out = {0};
    ARRAY_EACH (part, parts) {
        if (part->value.kind != VALUE_NONE) {
            text_add_string(&out, "${");
            value_spell(&part->value, &out);
            text_printf(&out, "%s%.*s}", part->text.length > 0 ? ":-" : "", SLICE_ARGS(part->text));
            continue;
        }
        for (size_t i = 0; i < part->text.length; i++)
            text_add_repeated(&out, part->text.data[i],
                              slice_starts_with(slice_from(part->text, i), "${") ? 2 : 1);
    }
    struct slice text = ARENA_JOIN(arena, text_slice(&out));
    arena->failed |= out.failed;
    text_free(&out);
    return text;
}

/* Follows the quotes, comments and tags of a template's literal text. */
struct nesting {
    const char *closer; /* what ends the quote or the comment that is open, or NULL */
    bool is_in_tag;
    bool follows_equals; /* only there does a quote in a tag start an attribute's value */
};

/* Takes the start of a quote or a comment off `rest`, and returns what ends it, or NULL. */
static const char *scan_opener(struct slice *rest, enum template_place place)
{
    static const struct {
        const char *opener;
        const char *closer;
    } pairs[] = {{"\"", "\""}, {"'", "'"}, {"`", "`"}, {"//", "\n"}, {"/*", "*/"}};
    size_t count = place == PLACE_JAVASCRIPT                    ? LENGTH_OF(pairs)
                   : place == PLACE_HTML || place == PLACE_JSON ? 2
                                                                : 1;
    for (size_t i = 0; i < count; i++) {
        if (scan_skip(rest, pairs[i].opener))
            return pairs[i].closer;
    }
    return NULL;
}

static void follow(struct nesting *nesting, struct slice literal, enum template_place place)
{
    while (literal.length > 0) {
        char c = literal.data[0];
        if (nesting->closer) {
            if (scan_skip(&literal, nesting->closer))
                nesting->closer = NULL;
            else
                scan_take(&literal, c == '\\' && place != PLACE_HTML ? 2 : 1);
            continue;
        }
        if (place != PLACE_HTML || (nesting->is_in_tag && nesting->follows_equals))
            nesting->closer = scan_opener(&literal, place);
        if (!nesting->closer)
            scan_take(&literal, 1);
        if (place == PLACE_HTML && is_one_of(c, "<>"))
            nesting->is_in_tag = c == '<';
        if (!is_one_of(c, BLANKS))
            nesting->follows_equals = c == '=';
    }
}

static void add_text(struct template *template, struct template_part part, struct nesting *nesting)
{
    if (part.value.kind == VALUE_NONE && part.text.length == 0)
        return;
    part.position = nesting->closer ? IN_QUOTES : nesting->is_in_tag ? IN_TAG : IN_TEXT;
    template->parts.items[template->parts.count++] = part;
    if (part.value.kind == VALUE_NONE)
        follow(nesting, part.text, template->place);
    else
        nesting->follows_equals = false;
}

/* Whether the URL is one that the backend made, perhaps with a scheme and a host put before it. */
static bool is_backends_url(template_parts written)
{
    if (written.count != 3 || written.items[1].value.kind != VALUE_RESPONSE_HEADER)
        return false;
    struct slice before = written.items[0].text;
    struct slice scheme = scan_past(&before, "://");
    return slice_length_before(scheme, "/?#") == scheme.length &&
           slice_length_before(before, "/?#") == before.length;
}

/* If `literal` ends within a URL of a Link or a Refresh, returns the start of that URL and sets
 * `closer` to the characters that end it. */
static const char *find_open_url(struct slice literal, enum template_place place,
                                 const char **closer)
{
    for (; literal.length > 0; literal = slice_from(literal, 1)) {
        struct slice url = literal;
        if (place == PLACE_LINK && scan_skip(&url, "<"))
            *closer = ">";
        else if (place == PLACE_REFRESH && scan_skip(&url, "url="))
            *closer = scan_skip(&url, "'") ? "'" : scan_skip(&url, "\"") ? "\"" : "";
        else
            continue;
        if (slice_length_before(url, *closer) == url.length)
            return url.data;
    }
    return NULL;
}

/* Adds the URL that starts at `start`, within the first of `written`, and takes it off those. */
static const char *add_url(struct template *template, template_parts *written, const char *start,
                           const char *closer, struct nesting *nesting)
{
    struct template_part *first = written->items;
    struct template_part *last = first + 2;
    while (last < first + written->count - 1 &&
           slice_length_before(last->text, closer) == last->text.length)
        last += 2;
    struct template_part before = *first;
    struct slice after = last->text;
    before.text = scan_take(&first->text, start - first->text.data);
    last->text = scan_until(&after, closer);
    add_text(template, before, nesting);

    template_parts own = {first, last + 1 - first};
    struct template_part storage[TEMPLATE_MAX_PARTS];
    struct template url = {.parts = {storage, 0}, .place = PLACE_URL};
    const char *problem = NULL;
    if (is_backends_url(own)) {
        ARRAY_EACH (part, own)
            add_text(&url, *part, nesting);
    } else {
        problem = template_compile_url(&url, own);
    }
    *written = (template_parts){last, written->count - (last - first)};
    last->text = after;
    if (template->parts.count + url.parts.count + written->count > TEMPLATE_MAX_PARTS)
        return "has too many URLs with values; add the header twice, or use fewer";
    ARRAY_EACH (part, url.parts)
        template->parts.items[template->parts.count++] = *part;
    return problem;
}

static const char *compile_text(struct template *template, template_parts written)
{
    struct nesting nesting = {0};
    const char *problem = NULL;
    while (written.count > 1 && !problem) {
        const char *closer;
        const char *url = find_open_url(written.items[0].text, template->place, &closer);
        if (url) {
            problem = add_url(template, &written, url, closer, &nesting);
            continue;
        }
        add_text(template, written.items[0], &nesting);
        add_text(template, written.items[1], &nesting);
        written = (template_parts){written.items + 2, written.count - 2};
    }
    if (!problem)
        add_text(template, written.items[0], &nesting);
    return problem;
}

const struct template *template_compile(template_parts parts, enum template_place place,
                                        struct arena *arena, const char **problem)
{
    struct template_part storage[TEMPLATE_MAX_PARTS];
    struct template template = {spell(parts, arena), {storage, 0}, .place = place};
    ARRAY_EACH (part, parts)
        template.values |= part->value.kind == VALUE_NONE ? 0 : VALUE_SET(part->value.kind);

    /* A URL without values is sent as it is written. */
    if (place == PLACE_URL && template_is_literal(&template))
        template.place = PLACE_TEXT;
    if (place == PLACE_URL && is_backends_url(parts))
        template.place = PLACE_HEADER;
    *problem = template.place == PLACE_URL || template.place == PLACE_TARGET
                   ? template_compile_url(&template, parts)
                   : compile_text(&template, parts);
    return *problem ? NULL : template_copy(&template, arena);
}

const struct template *template_copy(const struct template *template, struct arena *arena)
{
    struct template *copy = template ? arena_take(arena, sizeof *copy) : NULL;
    if (!copy)
        return NULL;
    *copy = *template;
    copy->text = ARENA_JOIN(arena, template->text);
    if (!ARENA_ARRAY(arena, copy->parts, template->parts.count))
        return NULL;
    ARRAY_EACH (part, template->parts) {
        copy->parts.items[copy->parts.count++] =
            (struct template_part){{part->value.kind, ARENA_JOIN(arena, part->value.name)},
                                   ARENA_JOIN(arena, part->text),
                                   part->position};
    }
    return arena->failed ? NULL : copy;
}

static bool is_json_integer(struct slice text)
{
    struct slice digits = scan_while(&text, "0123456789");
    return text.length == 0 && (digits.length == 1 || (digits.length > 1 && digits.data[0] != '0'));
}

/* Outside a string, a value is one number or one string. */
static struct slice as_json_value(struct slice escaped, enum template_position position,
                                  struct arena *arena)
{
    return position == IN_QUOTES || is_json_integer(escaped)
               ? escaped
               : ARENA_JOIN(arena, SLICE("\""), escaped, SLICE("\""));
}

/* A header at the very start is being passed on, so it keeps its own attributes. */
static struct slice for_header(struct slice value, const struct template *template,
                               const struct template_part *part, struct arena *arena)
{
    bool is_passed_on =
        part == template->parts.items &&
        (part->value.kind == VALUE_HEADER || part->value.kind == VALUE_RESPONSE_HEADER);
    if (template->place != PLACE_HEADER && !is_passed_on)
        return escape_header(value, part->position == IN_QUOTES ? ";,\"\\" : ";,\"\\<> ", arena);
    return part->position == IN_QUOTES ? escape_quoted(value, arena)
                                       : escape_header(value, "", arena);
}

static struct slice escape_for_place(struct slice value, const struct template *template,
                                     const struct template_part *part, struct arena *arena)
{
    switch (template->place) {
    case PLACE_HEADER:
    case PLACE_ATTRIBUTES:
    case PLACE_LINK:
    case PLACE_REFRESH:
        return for_header(value, template, part, arena);
    case PLACE_HTML:
        return (part->position == IN_TAG ? escape_html_unquoted : escape_html)(value, arena);
    case PLACE_JSON:
        return as_json_value(escape_json(value, arena), part->position, arena);
    case PLACE_JAVASCRIPT:
        return as_json_value(escape_javascript(value, arena), part->position, arena);
    default:
        return value;
    }
}

/* Expands the URL whose first part is `*part`, and moves that to its last part. */
static struct expansion expand_inner_url(const struct template_part **part,
                                         const struct template *template,
                                         const struct value_source *source)
{
    size_t first = *part - template->parts.items;
    struct template url = {.parts = {template->parts.items + first, 0}, .place = PLACE_URL};
    while (first + url.parts.count < template->parts.count &&
           url.parts.items[url.parts.count].position >= IN_SCHEME)
        url.parts.count++;
    *part += url.parts.count - 1;
    return template_expand_url(&url, source);
}

static struct expansion expand_text(const struct template *template,
                                    const struct value_source *source)
{
    struct request *request = source->request;
    struct slice pieces[TEMPLATE_MAX_PARTS];
    size_t count = 0;
    bool has_value = false;
    const struct template_part *end = template->parts.items + template->parts.count;
    for (const struct template_part *part = template->parts.items; part < end; part++) {
        struct slice piece = part->text;
        if (part->position >= IN_SCHEME) {
            struct expansion url = expand_inner_url(&part, template, source);
            if (url.fault)
                return url;
            piece = url.text;
        } else if (part->value.kind != VALUE_NONE) {
            struct slice value = template->place == PLACE_KEY && part->value.kind == VALUE_PATH
                                     ? request->path
                                     : value_read(&part->value, source);
            value = value.length > 0 ? value : part->text;
            has_value |= value.length > 0;
            piece = escape_for_place(value, template, part, request->arena);
        }
        pieces[count++] = piece;
    }
    if (template->place == PLACE_KEY && !has_value)
        return (struct expansion){SLICE(""), NULL};

    struct slice text = arena_join(request->arena, pieces, count);
    if (template->place == PLACE_HOST && !http_is_valid_host(text))
        return (struct expansion){SLICE(""), "a value does not fit in a host"};
    bool is_header = template->place >= PLACE_HEADER && template->place <= PLACE_REFRESH;
    return (struct expansion){is_header ? slice_trim(text) : text, NULL};
}

struct expansion template_expand(const struct template *template, const struct value_source *source)
{
    if (template->place == PLACE_URL || template->place == PLACE_TARGET)
        return template_expand_url(template, source);
    if (template_is_literal(template))
        return (struct expansion){
            template->parts.count > 0 ? template->parts.items[0].text : slice_of(""), NULL};
    return expand_text(template, source);
}

enum template_place template_place_of_header(struct slice name)
{
    static const struct {
        const char *name;
        enum template_place place;
    } headers[] = {
        {"Host", PLACE_HOST},
        {"Location", PLACE_URL},
        {"Content-Location", PLACE_URL},
        {"Cookie", PLACE_ATTRIBUTES},
        {"Set-Cookie", PLACE_ATTRIBUTES},
        {"Forwarded", PLACE_ATTRIBUTES},
        {"Link", PLACE_LINK},
        {"Refresh", PLACE_REFRESH},
        {"Content-Security-Policy", PLACE_ATTRIBUTES},
    };
    for (size_t i = 0; i < LENGTH_OF(headers); i++) {
        if (slice_is_any_case(name, headers[i].name))
            return headers[i].place;
    }
    return PLACE_HEADER;
}

/* A browser may take an unknown or missing type for HTML. */
enum template_place template_place_of_body(struct slice content_type)
{
    struct slice type = slice_trim(slice_split(&content_type, ';'));
    if (slice_is_any_case(type, "text/plain"))
        return PLACE_TEXT;
    while (type.length > 0 && slice_length_before(type, "/+") < type.length)
        type = slice_from(type, slice_length_before(type, "/+") + 1);
    if (slice_is_any_case(type, "javascript") || slice_is_any_case(type, "x-javascript") ||
        slice_is_any_case(type, "ecmascript"))
        return PLACE_JAVASCRIPT;
    return slice_is_any_case(type, "json") ? PLACE_JSON : PLACE_HTML;
}
