#include "cli/replay/json_fields.h"

#include "cli/replay/quoted.h"

#define REPLACEMENT_CHARACTER 0xfffd

static void skip_blanks(struct slice *rest)
{
    while (rest->length > 0 && (*rest->data == ' ' || *rest->data == '\t'))
        *rest = slice_from(*rest, 1);
}

static bool take(struct slice *rest, char wanted)
{
    if (rest->length > 0 && *rest->data != wanted)
        skip_blanks(rest);
    if (rest->length == 0 || *rest->data != wanted)
        return false;
    rest->data++;
    rest->length--;
    return true;
}

/* Takes \uXXXX if that comes next, and returns its number or -1. */
static long take_code_unit(struct slice *rest)
{
    if (rest->length < 6 || !slice_starts_with(*rest, "\\u"))
        return -1;
    long unit = 0;
    for (size_t i = 2; i < 6; i++) {
        int digit = hex_digit_value(rest->data[i]);
        if (digit < 0)
            return -1;
        unit = unit * 16 + digit;
    }
    scan_take(rest, 6);
    return unit;
}

static long join_surrogates(long first, struct slice *rest)
{
    if (first < 0xd800 || first > 0xdfff)
        return first;
    struct slice after = *rest;
    long second = take_code_unit(&after);
    if (first > 0xdbff || second < 0xdc00 || second > 0xdfff)
        return REPLACEMENT_CHARACTER;
    *rest = after;
    return 0x10000 + (first - 0xd800) * 0x400 + (second - 0xdc00);
}

static char *write_utf8(long character, char *out)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *out++ = (char)(leads[more] | character >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return out;
}

static struct slice unescape(struct slice text, struct arena *arena)
{
    if (!memchr(text.data, '\\', text.length))
        return text;
    char *start = arena_take(arena, text.length);
    if (!start)
        return slice_of("");
    char *out = start;
    while (text.length > 0) {
        long unit = *text.data == '\\' ? take_code_unit(&text) : -1;
        if (unit >= 0)
            out = write_utf8(join_surrogates(unit, &text), out);
        else
            *out++ = scan_escaped_byte(&text);
    }
    return slice_between(start, out);
}

/* `rest` starts with the opening bracket. Only strings and the depth are checked. */
static bool skip_nested(struct slice *rest)
{
    size_t depth = 0;
    struct slice string;
    while (rest->length > 0) {
        char c = *rest->data++;
        rest->length--;
        if (c == '"' && !scan_quoted(rest, &string))
            return false;
        depth += c == '{' || c == '[';
        if ((c == '}' || c == ']') && --depth == 0)
            return true;
    }
    return false;
}

static bool take_string(struct json_fields *fields, struct slice *string)
{
    if (!take(&fields->rest, '"') || !scan_quoted(&fields->rest, string))
        return false;
    *string = unescape(*string, fields->arena);
    return true;
}

static bool take_value(struct json_fields *fields, struct slice *value)
{
    struct slice *rest = &fields->rest;
    skip_blanks(rest);
    if (rest->length == 0)
        return false;
    if (*rest->data == '"')
        return take_string(fields, value);
    *value = (struct slice){rest->data, 0};
    if (*rest->data == '{' || *rest->data == '[')
        return skip_nested(rest);
    *value = scan_until(rest, ",} \t");
    bool is_present = value->length > 0;
    if (slice_is(*value, "null"))
        value->length = 0;
    return is_present;
}

bool json_fields_next(struct json_fields *fields, struct slice *name, struct slice *value)
{
    bool is_first = !fields->has_begun;
    fields->has_begun = true;
    if (is_first && !take(&fields->rest, '{'))
        return false;
    fields->is_complete = take(&fields->rest, '}');
    return !fields->is_complete && (is_first || take(&fields->rest, ',')) &&
           take_string(fields, name) && take(&fields->rest, ':') && take_value(fields, value);
}
