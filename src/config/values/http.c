/* The value types for parts of an HTTP message. No value that they accept can break a message's
 * framing. */
#include "config/values/values.h"
#include "http/head.h"
#include "http/syntax.h"

static bool has_no_spaces(struct slice text)
{
    return text.length > 0 && http_target_length(text) == text.length;
}

static void read_url_path(struct reader *reader, const struct setting *setting,
                          const struct node *node, void *value)
{
    if (node->text[0] != '/')
        reject_value(reader, setting, node, "does not start with '/'; write one such as /healthz");
    else if (!has_no_spaces(slice_of(node->text)))
        reject_value(reader, setting, node,
                     "holds a space or a control character; escape it as %%20");
    else
        *(const char **)value = arena_copy(reader->arena, slice_of(node->text));
}

const struct value_type url_path_type = {sizeof(char *), "/healthz", false, read_url_path,
                                         write_string};

static void read_host(struct reader *reader, const struct setting *setting, const struct node *node,
                      void *value)
{
    if (has_no_spaces(slice_of(node->text)) && !strchr(node->text, '/'))
        *(const char **)value = arena_copy(reader->arena, slice_of(node->text));
    else
        reject_value(reader, setting, node, "is not a host; write one such as app.example.com");
}

const struct value_type host_type = {sizeof(char *), "app.example.com", false, read_host,
                                     write_string};

static void read_scheme(struct reader *reader, const struct setting *setting,
                        const struct node *node, void *value)
{
    if (strcmp(node->text, "http") != 0 && strcmp(node->text, "https") != 0)
        reject_value(reader, setting, node, "is neither http nor https; write one of those");
    else
        text_type.read(reader, setting, node, value);
}

const struct value_type scheme_type = {sizeof(char *), "https", false, read_scheme, write_string};

static void read_cookie_name(struct reader *reader, const struct setting *setting,
                             const struct node *node, void *value)
{
    if (!http_is_token(slice_of(node->text)))
        reject_value(reader, setting, node, "is not a cookie's name; use letters, digits, - and _");
    else
        text_type.read(reader, setting, node, value);
}

const struct value_type cookie_name_type = {sizeof(char *), "route", false, read_cookie_name,
                                            write_string};

bool check_header_name(struct reader *reader, const struct node *node)
{
    bool is_token = http_is_token(slice_of(node->text));
    if (!is_token)
        report_error(reader->problems, node->position,
                     "'%s' is not a header name; use letters, digits and '-', then ': '",
                     shown_value(reader->problems, node));
    return is_token;
}

static void read_header_name(struct reader *reader, const struct setting *setting UNUSED,
                             const struct node *node, void *value)
{
    if (!check_header_name(reader, node))
        return;
    if (KIND(http_field_kind_of(slice_of(node->text))) &
        (HOP_BY_HOP_KINDS | KIND(FIELD_CONTENT_LENGTH)) & ~KIND(FIELD_PROXY_HOP))
        report_error(reader->problems, node->position,
                     "%s frames the message or its connection, so evenkeel sets it itself; remove "
                     "it",
                     node->text);
    *(struct slice *)value = ARENA_JOIN(reader->arena, slice_of(node->text));
}

const struct value_type header_name_type = {sizeof(struct slice), "X-Debug", false,
                                            read_header_name, write_slice};

void read_header(struct reader *reader, const struct node_child *pair, void *item)
{
    struct http_field *field = item;
    struct slice value = slice_trim(slice_of(pair->value->text));
    read_header_name(reader, NULL, pair->key, &field->name);
    field->kind = http_field_kind_of(field->name);
    field->value = ARENA_JOIN(reader->arena, value);
    if (check_text_value(reader, pair) && http_value_length(value) < value.length)
        report_error(reader->problems, pair->value->position,
                     "the value of %s holds a line break or a control character; remove it",
                     shown_name(reader->problems, pair->key));
}

static void read_headers(struct reader *reader, const struct setting *setting,
                         const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct http_field), read_header);
}

static void write_headers(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    ARRAY_EACH (field, *(const header_list *)value)
        text_printf(out, "%.*s: %.*s\n", SLICE_ARGS(field->name), SLICE_ARGS(field->value));
}

const struct value_type headers_type = {sizeof(header_list), "{X-Name: value}", true, read_headers,
                                        write_headers};

static bool parse_status_range(struct slice text, uint64_t *first, uint64_t *last)
{
    if (text.length == 3 && slice_is_any_case(slice_from(text, 1), "xx")) {
        *first = (uint64_t)(text.data[0] - '0') * 100;
        *last = *first + 99;
        return true;
    }
    bool is_range = memchr(text.data, '-', text.length);
    struct slice start = slice_split(&text, '-');
    return slice_to_number(start, first) && slice_to_number(is_range ? text : start, last);
}

static void read_status(struct reader *reader, const struct setting *setting,
                        const struct node *node, void *value)
{
    uint64_t first;
    uint64_t last;
    if (parse_status_range(slice_of(node->text), &first, &last) && first >= 200 && first <= last &&
        last <= 599)
        *(struct status_range *)value = (struct status_range){first, last};
    else
        reject_value(reader, setting, node,
                     "is not a status from 200 to 599; write one such as 204, 2xx or 200-399");
}

static void write_status(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    const struct status_range *range = value;
    text_printf(out, "%u", range->first);
    if (range->last != range->first)
        text_printf(out, "-%u", range->last);
}

const struct value_type status_type = {sizeof(struct status_range), "200", false, read_status,
                                       write_status};
