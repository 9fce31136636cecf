/* The value types for edits to headers and to cookies. */
#include "config/values/template.h"
#include "config/values/values.h"
#include "http/syntax.h"
#include "http/target.h"

static void read_edit(struct reader *reader, const struct node_child *pair,
                      struct header_edit *edit, unsigned known)
{
    struct http_field field = {0};
    read_header(reader, pair, &field);
    *edit = (struct header_edit){field.name, field.value, field.kind, NULL};
    if (field.name.length == 0 || pair->value->kind != NODE_TEXT || pair->value->values.count == 0)
        return;
    edit->template = read_template(reader, field.name.data, pair->value,
                                   template_place_of_header(field.name), known);
    if (edit->template)
        edit->value = edit->template->text;
}

static void read_request_edit(struct reader *reader, const struct node_child *pair, void *item)
{
    read_edit(reader, pair, item, KNOWN_IN_REQUEST);
}

static void read_response_edit(struct reader *reader, const struct node_child *pair, void *item)
{
    read_edit(reader, pair, item, KNOWN_IN_RESPONSE);
}

static void read_request_edits(struct reader *reader, const struct setting *setting,
                               const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct header_edit), read_request_edit);
}

static void read_response_edits(struct reader *reader, const struct setting *setting,
                                const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct header_edit), read_response_edit);
}

static void write_edits(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    ARRAY_EACH (edit, *(const header_edit_list *)value)
        text_printf(out, "%.*s%s %.*s\n", SLICE_ARGS(edit->name), edit->template ? " =" : ":",
                    SLICE_ARGS(edit->value));
}

const struct value_type request_edits_type = {sizeof(header_edit_list), "{X-Name: value}", true,
                                              read_request_edits, write_edits};
const struct value_type response_edits_type = {sizeof(header_edit_list), "{X-Name: value}", true,
                                               read_response_edits, write_edits};

static void read_content_type(struct reader *reader, const struct setting *setting,
                              const struct node *node, void *value)
{
    struct slice text = slice_of(node->text);
    struct slice subtype = text;
    subtype = slice_trim(slice_split(&subtype, ';'));
    struct slice type = slice_split(&subtype, '/');
    if (http_is_token(type) && http_is_token(subtype) && http_value_length(text) == text.length)
        *(const char **)value = arena_copy(reader->arena, slice_trim(text));
    else
        reject_value(reader, setting, node, "is not a media type; write one such as %s",
                     setting->type->example);
}

const struct value_type content_type_type = {sizeof(char *), "application/json", false,
                                             read_content_type, write_string};

static void read_cookie_flag(struct reader *reader, const struct setting *setting,
                             const struct node *node, void *value)
{
    bool is_on = false;
    flag_type.read(reader, setting, node, &is_on);
    *(enum cookie_flag *)value = is_on ? COOKIE_FLAG_ADD : COOKIE_FLAG_REMOVE;
}

static void write_cookie_flag(const struct setting *setting UNUSED, const void *value,
                              struct text *out)
{
    static const char *const words[] = {
        [COOKIE_FLAG_KEEP] = "", [COOKIE_FLAG_ADD] = "true", [COOKIE_FLAG_REMOVE] = "false"};
    text_add_string(out, words[*(const enum cookie_flag *)value]);
}

const struct value_type cookie_flag_type = {sizeof(enum cookie_flag), "true", false,
                                            read_cookie_flag, write_cookie_flag};

static void read_cookie_domain(struct reader *reader, const struct setting *setting,
                               const struct node *node, void *value)
{
    struct slice domain = slice_of(node->text);
    if (setting->zero_keyword && means_no(node->text))
        *(struct slice *)value = slice_of(COOKIE_NO_DOMAIN);
    else if (domain.length > 0 && http_is_valid_host(domain) && !strchr(node->text, ':'))
        *(struct slice *)value = ARENA_JOIN(reader->arena, domain);
    else
        reject_value(reader, setting, node,
                     "is not a domain; write one such as example.com, with no port");
}

const struct value_type cookie_domain_type = {sizeof(struct slice), "example.com", false,
                                              read_cookie_domain, write_slice};

static void read_cookie_path(struct reader *reader, const struct setting *setting,
                             const struct node *node, void *value)
{
    if (strchr(node->text, ';'))
        reject_value(reader, setting, node,
                     "is more than a path; set the flags with secure, http_only and same_site");
    else
        prefix_type.read(reader, setting, node, value);
}

const struct value_type cookie_path_type = {sizeof(struct slice), "/app", false, read_cookie_path,
                                            write_slice};
