#include "base/json.h"

#include <math.h>

#include "base/block_scan.h"
#include "base/utf8.h"

static const bool is_plain_ascii[256] = {[' ' ... '!'] = 1, ['#' ... '['] = 1, [']' ... '~'] = 1};

static size_t plain_prefix_length(struct slice bytes)
{
    size_t plain = block_scan(bytes, needs_escape_in_quotes);
    for (;;) {
        while (plain < bytes.length && is_plain_ascii[(unsigned char)bytes.data[plain]])
            plain++;
        bool is_past_ascii = plain < bytes.length && (unsigned char)bytes.data[plain] >= 0x80;
        size_t length = is_past_ascii ? utf8_printable_length(slice_from(bytes, plain)) : 0;
        if (length == 0)
            return plain;
        plain += length;
    }
}

/* Returns how many bytes the escape stands for. */
static size_t add_escape(struct text *out, struct slice bytes)
{
    size_t length = utf8_character_length(bytes);
    if (length == 0) {
        text_add_string(out, "\\ufffd");
        return 1;
    }
    /* The last byte of a control character is its code, in one byte or in two. */
    unsigned char code = bytes.data[length - 1];
    if (code == '"' || code == '\\')
        text_printf(out, "\\%c", code);
    else if (code == '\n')
        text_add_string(out, "\\n");
    else
        text_printf(out, "\\u%04x", code);
    return length;
}

static void add_quoted(struct text *out, struct slice bytes)
{
    text_add_string(out, "\"");
    while (bytes.length > 0) {
        size_t plain = plain_prefix_length(bytes);
        text_add(out, (struct slice){bytes.data, plain});
        bytes = slice_from(bytes, plain > 0 ? plain : add_escape(out, bytes));
    }
    text_add_string(out, "\"");
}

static struct text *begin_value(struct json_writer *json, const char *key)
{
    if (json->needs_comma)
        text_add_string(json->out, ",");
    json->needs_comma = true;
    if (key) {
        add_quoted(json->out, slice_of(key));
        text_add_string(json->out, ":");
    }
    return json->out;
}

void json_open(struct json_writer *json, const char *key, char bracket)
{
    text_add_repeated(begin_value(json, key), bracket, 1);
    json->needs_comma = false;
}

void json_close(struct json_writer *json, char bracket)
{
    text_add_repeated(json->out, bracket, 1);
    json->needs_comma = true;
}

void json_put_string(struct json_writer *json, const char *key, const char *string)
{
    if (string)
        json_put_slice(json, key, slice_of(string));
    else
        text_add_string(begin_value(json, key), "null");
}

void json_put_slice(struct json_writer *json, const char *key, struct slice bytes)
{
    add_quoted(begin_value(json, key), bytes);
}

void json_put_count(struct json_writer *json, const char *key, uint64_t count)
{
    text_add_number(begin_value(json, key), count, 10, 0);
}

void json_put_thousandths(struct json_writer *json, const char *key, uint64_t count)
{
    text_add_thousandths(begin_value(json, key), count);
}

void json_put_lines(struct json_writer *json, const char *key, struct slice lines)
{
    json_open(json, key, '[');
    while (lines.length > 0)
        json_put_slice(json, NULL, slice_split(&lines, '\n'));
    json_close(json, ']');
}

void json_put_real(struct json_writer *json, const char *key, double number)
{
    if (isfinite(number))
        text_printf(begin_value(json, key), "%.15g", number);
    else
        json_put_string(json, key, NULL);
}

void json_put_flag(struct json_writer *json, const char *key, bool flag)
{
    text_add_string(begin_value(json, key), flag ? "true" : "false");
}

void json_put_slice_if_any(struct json_writer *json, const char *key, struct slice bytes)
{
    if (bytes.length > 0)
        json_put_slice(json, key, bytes);
    else
        json_put_string(json, key, NULL);
}

void json_put_count_if_any(struct json_writer *json, const char *key, uint64_t count)
{
    if (count > 0)
        json_put_count(json, key, count);
    else
        json_put_string(json, key, NULL);
}
