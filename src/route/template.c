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

/* Follows the quotes and tags of a template's literal text. */
struct nesting {
    char quote; /* the one that is open, or 0 */
    bool is_in_tag;
};

static void follow(struct nesting *nesting, struct slice literal, enum template_place place)
{
    const char *quotes = place == PLACE_JSON || place == PLACE_HTML ? "\"'" : "\"";
    for (size_t i = 0; i < literal.length; i++) {
        char c = literal.data[i];
        if (nesting->quote && c == '\\' && place != PLACE_HTML)
            i++;
        else if (nesting->quote)
            nesting->quote = c == nesting->quote ? '\0' : nesting->quote;
        else if (is_one_of(c, quotes) && (place != PLACE_HTML || nesting->is_in_tag))
            nesting->quote = c;
        else if (place == PLACE_HTML && is_one_of(c, "<>"))
            nesting->is_in_tag = c == '<';
    }
}

static void compile_text(struct template *template, template_parts written)
{
    struct nesting nesting = {0};
    ARRAY_EACH (part, written) {
        if (part->value.kind == VALUE_NONE && part->text.length == 0)
            continue;
        struct template_part *kept = &template->parts.items[template->parts.count++];
        *kept = *part;
        kept->position = nesting.quote ? IN_QUOTES : nesting.is_in_tag ? IN_TAG : IN_TEXT;
        if (part->value.kind == VALUE_NONE)
            follow(&nesting, part->text, template->place);
    }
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
    /* So is one that only the backend has a hand in. */
    if (place == PLACE_URL && template.values == VALUE_SET(VALUE_RESPONSE_HEADER))
        template.place = PLACE_HEADER;
    *problem = NULL;
    if (template.place == PLACE_URL || template.place == PLACE_TARGET)
        *problem = template_compile_url(&template, parts);
    else
        compile_text(&template, parts);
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
static struct slice for_json(struct slice value, enum template_position position,
                             struct arena *arena)
{
    struct slice escaped = escape_json(value, arena);
    return position == IN_QUOTES || is_json_integer(value)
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
    if (template->place == PLACE_ATTRIBUTES && !is_passed_on)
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
        return for_header(value, template, part, arena);
    case PLACE_HTML:
        return (part->position == IN_TAG ? escape_html_unquoted : escape_html)(value, arena);
    case PLACE_JSON:
        return for_json(value, part->position, arena);
    default:
        return value;
    }
}

static struct expansion expand_text(const struct template *template,
                                    const struct value_source *source)
{
    struct request *request = source->request;
    struct slice pieces[TEMPLATE_MAX_PARTS];
    size_t count = 0;
    bool has_value = false;
    ARRAY_EACH (part, template->parts) {
        struct slice piece = part->text;
        if (part->value.kind != VALUE_NONE) {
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
    bool is_header = template->place == PLACE_HEADER || template->place == PLACE_ATTRIBUTES;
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
        {"Link", PLACE_ATTRIBUTES},
        {"Refresh", PLACE_ATTRIBUTES},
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
    return slice_is_any_case(type, "json") || slice_is_any_case(type, "javascript") ? PLACE_JSON
                                                                                    : PLACE_HTML;
}
