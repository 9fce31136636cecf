#include "config/log_template.h"

#include <ctype.h>
#include <jansson.h>

#include "base/scan.h"
#include "http/escape.h"

#define OPENERS "[({<'"
#define CLOSERS "])}>'"

/* These separate fields wherever a template has them outside quotes. */
#define SEPARATORS " |,;'"

/* The literal text before value `index`. One past the last value, that is the ending. */
static struct slice *literal_at(struct log_template *template, size_t index)
{
    return index < template->parts.count ? &template->parts.items[index].before : &template->ending;
}

static enum log_field field_of(const struct value *value)
{
    switch (value->kind) {
    case VALUE_CLIENT_IP:
        return LOG_FIELD_CLIENT;
    case VALUE_CLIENT_PORT:
        return LOG_FIELD_CLIENT_PORT;
    case VALUE_METHOD:
        return LOG_FIELD_method;
    case VALUE_ID:
        return LOG_FIELD_request_id;
    case VALUE_ROUTE_NAME:
        return LOG_FIELD_route;
    case VALUE_USER:
        return LOG_FIELD_user;
    case VALUE_BACKEND_NAME:
        return LOG_FIELD_backend;
    case VALUE_STATUS:
        return LOG_FIELD_STATUS;
    case VALUE_LOG_FIELD:
        return log_field_find(value->name);
    default:
        return LOG_FIELD_NONE;
    }
}

/* `show` overrules only a guess from the name, so never Authorization or the cookie headers. */
static enum masking masking_of(const struct value *value, const struct access_log_config *config)
{
    bool is_header = value->kind == VALUE_HEADER || value->kind == VALUE_RESPONSE_HEADER;
    enum masking masking = is_header                               ? masking_of_header(value->name)
                           : name_suggests_credential(value->name) ? MASK_ALL
                                                                   : MASK_URLS;
    if (name_is_among(value->name, config->hide))
        return MASK_ALL;
    bool is_shown = (is_header || value->kind == VALUE_COOKIE || value->kind == VALUE_CLAIM) &&
                    name_is_among(value->name, config->show);
    return masking == MASK_ALL && is_shown ? MASK_URLS : masking;
}

static void take_parts(struct log_template *template, const struct access_log_config *config)
{
    struct slice literal = SLICE("");
    ARRAY_EACH (part, config->template->parts) {
        if (part->value.kind == VALUE_NONE) {
            literal = part->text;
            continue;
        }
        template->parts.items[template->parts.count++] =
            (struct log_part){literal, part->value, field_of(&part->value), part->text,
                              .masking = masking_of(&part->value, config)};
        literal = slice_of("");
    }
    /* A block of YAML ends in a line feed. */
    while (literal.length > 0 && is_one_of(literal.data[literal.length - 1], "\r\n"))
        literal.length--;
    template->ending = literal;
}

/* Returns whether the text ends between double quotes. What is outside them is added to `outside`.
 */
static bool follow_quotes(struct slice literal, bool is_quoted, struct text *outside)
{
    while (literal.length > 0) {
        bool is_escape = is_quoted && literal.data[0] == '\\';
        struct slice taken = scan_take(&literal, is_escape ? 2 : 1);
        if (taken.data[0] == '"')
            is_quoted = !is_quoted;
        else if (!is_quoted && outside)
            text_add(outside, taken);
    }
    return is_quoted;
}

/* Where JSON begins: an offset within the literal text before value `index`. */
struct json_start {
    size_t index;
    size_t offset;
};

static bool find_json_start(struct log_template *template, struct json_start *start)
{
    for (size_t index = 0; index <= template->parts.count; index++) {
        struct slice literal = *literal_at(template, index);
        struct slice rest = literal;
        for (scan_until(&rest, "{["); rest.length > 0; scan_until(&rest, "{[")) {
            *start = (struct json_start){index, rest.data - literal.data};
            bool is_array = scan_take(&rest, 1).data[0] == '[';
            scan_while(&rest, BLANKS);
            if (slice_starts_with(rest, "\"") || (is_array && slice_starts_with(rest, "{")))
                return true;
        }
    }
    return false;
}

/* Tries the text with an x for each value in a string, since no escape can take that in, and with
 * null for each other value. Returns NULL, or the reason why it is not JSON. */
static const char *check_json(struct log_template *template, struct json_start start,
                              struct arena *arena)
{
    struct text sample = {0};
    bool is_quoted = false;
    for (size_t i = start.index; i <= template->parts.count; i++) {
        struct slice literal =
            slice_from(*literal_at(template, i), i == start.index ? start.offset : 0);
        is_quoted = follow_quotes(literal, is_quoted, NULL);
        text_add(&sample, literal);
        if (i < template->parts.count)
            text_add_string(&sample, is_quoted ? "x" : "null");
    }
    json_error_t error;
    json_t *json = json_loadb(text_string(&sample), sample.length, JSON_ALLOW_NUL, &error);
    struct slice reason = slice_of(error.text);
    const char *problem = json ? NULL : ARENA_JOIN(arena, scan_past(&reason, " near ")).data;
    arena->failed |= sample.failed;
    json_decref(json);
    text_free(&sample);
    return problem;
}

/* Valid JSON has line breaks only between its tokens. */
static struct slice join_lines(struct slice literal, struct arena *arena)
{
    struct text joined = {0};
    for (; literal.length > 0; scan_while(&literal, BLANKS))
        text_add(&joined, scan_until(&literal, "\r\n"));
    struct slice result = ARENA_JOIN(arena, text_slice(&joined));
    arena->failed |= joined.failed;
    text_free(&joined);
    return result;
}

/* Outside a string, a default that is JSON stays as it is, and any other becomes a string. */
static struct slice json_default(struct slice written, bool is_quoted, struct arena *arena)
{
    if (is_quoted)
        return escape_json(written, arena);
    if (written.length == 0)
        return slice_of("null");
    json_t *json = json_loadb(written.data, written.length, JSON_DECODE_ANY, NULL);
    bool is_json = json != NULL;
    json_decref(json);
    return is_json ? written
                   : ARENA_JOIN(arena, SLICE("\""), escape_json(written, arena), SLICE("\""));
}

static void compile_json(struct log_template *template, struct json_start start,
                         struct arena *arena)
{
    bool is_quoted = false;
    for (size_t i = start.index; i <= template->parts.count; i++) {
        struct slice *literal = literal_at(template, i);
        is_quoted = follow_quotes(slice_from(*literal, i == start.index ? start.offset : 0),
                                  is_quoted, NULL);
        *literal = join_lines(*literal, arena);
        if (i == template->parts.count)
            break;
        struct log_part *part = &template->parts.items[i];
        part->escaping = is_quoted ? LOG_IN_JSON_STRING : LOG_AS_JSON_VALUE;
        part->if_absent = json_default(part->if_absent, is_quoted, arena);
    }
}

/* The literal text on either side of a run of values that have nothing between them. */
struct neighbours {
    struct slice before;
    struct slice after;
    bool follows_value; /* `before` is between two values */
};

static struct neighbours neighbours_of(struct log_template *template, size_t index)
{
    size_t first = index;
    size_t next = index + 1;
    while (first > 0 && literal_at(template, first)->length == 0)
        first--;
    while (next < template->parts.count && literal_at(template, next)->length == 0)
        next++;
    return (struct neighbours){*literal_at(template, first), *literal_at(template, next),
                               first > 0};
}

static void forbid(struct log_part *part, char c)
{
    part->is_plain[(unsigned char)c] = part->is_only_quoted = false;
}

/* Returns whether the value stands directly between a pair of brackets or single quotes. */
static bool forbid_enclosure(struct log_part *part, struct neighbours around)
{
    for (size_t i = 0; OPENERS[i] && around.before.length > 0 && around.after.length > 0; i++) {
        if (around.before.data[around.before.length - 1] == OPENERS[i] &&
            around.after.data[0] == CLOSERS[i]) {
            forbid(part, OPENERS[i]);
            forbid(part, CLOSERS[i]);
            return true;
        }
    }
    return false;
}

static void forbid_open_brackets(struct log_part *part, struct slice so_far)
{
    for (size_t i = 0; OPENERS[i]; i++) {
        const char *opener = memrchr(so_far.data, OPENERS[i], so_far.length);
        if (opener && !memchr(opener, CLOSERS[i], so_far.data + so_far.length - opener))
            forbid(part, CLOSERS[i]);
    }
}

/* A reader finds the end of an unquoted value by the separators of the line, and by the character
 * that follows the value. */
static void forbid_separators(struct log_part *part, struct neighbours around, struct slice outside)
{
    for (const char *separator = SEPARATORS; *separator; separator++) {
        if (memchr(outside.data, *separator, outside.length))
            forbid(part, *separator);
    }
    if (around.after.length > 0 && ispunct((unsigned char)around.after.data[0]))
        forbid(part, around.after.data[0]);
    if (around.follows_value && around.before.length == 1 &&
        ispunct((unsigned char)around.before.data[0]))
        forbid(part, around.before.data[0]);
}

static void choose_escapes(struct log_template *template, struct arena *arena)
{
    struct text outside = {0};
    size_t outside_before[TEMPLATE_MAX_VALUES + 1];
    bool is_quoted[TEMPLATE_MAX_VALUES + 1];
    for (size_t i = 0; i <= template->parts.count; i++) {
        is_quoted[i] = follow_quotes(*literal_at(template, i), i > 0 && is_quoted[i - 1], &outside);
        outside_before[i] = outside.length;
    }
    for (size_t i = 0; i < template->parts.count; i++) {
        struct log_part *part = &template->parts.items[i];
        for (int c = ' '; c <= '~'; c++)
            part->is_plain[c] = c != '"' && c != '\\';
        part->is_only_quoted = true;
        if (part->escaping != LOG_IN_TEXT)
            continue;
        struct neighbours around = neighbours_of(template, i);
        forbid_open_brackets(part, (struct slice){text_string(&outside), outside_before[i]});
        if (!forbid_enclosure(part, around) && !is_quoted[i])
            forbid_separators(part, around, text_slice(&outside));
    }
    arena->failed |= outside.failed;
    text_free(&outside);
}

static bool has_line_break(struct log_template *template)
{
    bool has_any = slice_length_before(template->ending, "\r\n") < template->ending.length;
    ARRAY_EACH (part, template->parts)
        has_any |= slice_length_before(part->before, "\r\n") < part->before.length ||
                   slice_length_before(part->if_absent, "\r\n") < part->if_absent.length;
    return has_any;
}

const struct log_template *log_template_compile(const struct access_log_config *config,
                                                struct arena *arena, struct text *problem)
{
    struct log_template *template = arena_allocate(arena, 1, sizeof *template);
    if (!template || !ARENA_ARRAY(arena, template->parts, config->template->parts.count + 1))
        return NULL;
    template->values = config->template->values;
    template->hidden_names = config->hide;
    take_parts(template, config);

    /* JSON may follow other text, as in "@cee: {...}". Only a line that starts as an object must
     * be JSON. */
    struct json_start start;
    if (find_json_start(template, &start)) {
        struct slice first = slice_trim(*literal_at(template, 0));
        bool is_object = first.data == literal_at(template, start.index)->data + start.offset &&
                         first.data[0] == '{';
        const char *reason = check_json(template, start, arena);
        if (!reason)
            compile_json(template, start, arena);
        else if (is_object)
            text_printf(problem, "starts as JSON, but would not give valid JSON: %s", reason);
    }
    if (problem->length == 0 && has_line_break(template))
        text_add_string(problem, "holds a line break; write one line, or fold it with >-");
    choose_escapes(template, arena);
    template->ending = ARENA_JOIN(arena, template->ending, SLICE("\n"));
    return problem->length > 0 || arena->failed ? NULL : template;
}
