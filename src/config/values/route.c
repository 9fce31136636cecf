/* The value types for a route's match, its split and its prefixes, and for request keys. */
#include <ctype.h>

#include "base/utf8.h"
#include "config/values/template.h"
#include "config/values/values.h"
#include "http/syntax.h"
#include "http/url.h"
#include "route/path.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_[]:"
#define MAX_PATTERN_LENGTH 1024

static struct slice copy_text(struct reader *reader, const struct node *node)
{
    return ARENA_JOIN(reader->arena, slice_of(node->text));
}

static void read_host_pattern(struct reader *reader, const struct setting *setting,
                              const struct node *node, void *value)
{
    struct slice host = copy_text(reader, node);
    const char *name = host.data + (slice_starts_with(host, "*.") ? 2 : 0);
    if (http_host_name(host).length < host.length)
        reject_value(reader, setting, node, "has a port, which matching ignores; remove it");
    else if (*name == '\0' || *name == '.' || name[strspn(name, HOST_CHARACTERS)] != '\0')
        reject_value(reader, setting, node,
                     "is not a host; write one such as example.com or \"*.example.com\", with "
                     "other scripts in their xn-- form");
    else
        *(struct slice *)value = key_normalise(KEY_HOST, host, reader->arena);
    if (slice_is(host, "_"))
        report_warning(reader->problems, node->position,
                       "'_' matches only a host of that name; to match any host, remove the key");
}

const struct value_type host_pattern_type = {sizeof(struct slice), "example.com", false,
                                             read_host_pattern, write_slice};

static bool has_partial_wildcard(struct slice pattern)
{
    while (pattern.length > 0) {
        struct slice segment = path_take_segment(&pattern);
        if (memchr(segment.data, '*', segment.length) && !slice_is(segment, "*") &&
            !slice_is(segment, "**"))
            return true;
    }
    return false;
}

static bool check_path(struct reader *reader, const struct setting *setting,
                       const struct node *node)
{
    if (node->text[0] != '/')
        reject_value(reader, setting, node, "does not start with '/'; write one such as %s",
                     setting->type->example);
    else if (strpbrk(node->text, "?#"))
        reject_value(reader, setting, node, "is more than a path; leave out the '?' or '#' part");
    else if (strlen(node->text) > MAX_PATTERN_LENGTH || !utf8_is_printable(slice_of(node->text)))
        reject_value(reader, setting, node, "must have at most %d bytes, and no control characters",
                     MAX_PATTERN_LENGTH);
    else
        return true;
    return false;
}

static void read_path_pattern(struct reader *reader, const struct setting *setting,
                              const struct node *node, void *value)
{
    if (!check_path(reader, setting, node))
        return;
    if (has_partial_wildcard(slice_of(node->text)))
        reject_value(reader, setting, node,
                     "has a * within a segment; write /prefix/** for all below a path, or use "
                     "path_regex");
    else if (strchr(node->text, '{'))
        reject_value(reader, setting, node,
                     "has a {placeholder}; write * for any one segment, or %%7B for the brace");
    else
        *(struct slice *)value = path_normalise(copy_text(reader, node), reader->arena);
}

const struct value_type path_pattern_type = {sizeof(struct slice), "/v1/**", false,
                                             read_path_pattern, write_slice};

static void read_prefix(struct reader *reader, const struct setting *setting,
                        const struct node *node, void *value)
{
    if (!check_path(reader, setting, node))
        return;
    if (strpbrk(node->text, "* "))
        reject_value(reader, setting, node,
                     "is a plain path; drop any *, and write a space as %%20");
    else
        *(struct slice *)value = copy_text(reader, node);
}

const struct value_type prefix_type = {sizeof(struct slice), "/v1", false, read_prefix,
                                       write_slice};

static void read_regex(struct reader *reader, const struct setting *setting,
                       const struct node *node, void *value)
{
    struct text error = {0};
    *(struct regex_pattern *)value = (struct regex_pattern){
        copy_text(reader, node).data, regex_compile(node->text, reader->arena, &error)};
    if (error.length > 0)
        reject_value(reader, setting, node, "is not a regular expression: %s; see pcre2pattern(3)",
                     error.data);
    reader->arena->failed |= error.failed;
    text_free(&error);
}

const struct value_type regex_type = {sizeof(struct regex_pattern), "'^/v[0-9]+/'", false,
                                      read_regex, write_string};

static void read_method(struct reader *reader, const struct setting *setting,
                        const struct node *node, void *value)
{
    char *method = arena_copy(reader->arena, slice_of(node->text));
    if (!http_is_token(slice_of(node->text)) || strpbrk(node->text, "|*")) {
        reject_value(reader, setting, node, "is not a method; write a list such as [GET, POST]");
    } else if (method) {
        for (char *letter = method; *letter; letter++)
            *letter = (char)toupper(*letter);
        *(struct slice *)value = slice_of(method);
    }
}

const struct value_type method_type = {sizeof(struct slice), "GET", false, read_method,
                                       write_slice};

static void read_parameter(struct reader *reader, const struct node_child *pair, void *item)
{
    if (check_text_value(reader, pair))
        *(struct parameter *)item =
            (struct parameter){copy_text(reader, pair->key), copy_text(reader, pair->value)};
}

static bool check_matched_header(struct reader *reader, const struct node_child *pair)
{
    if (!check_header_name(reader, pair->key))
        return false;
    if (KIND(http_field_kind_of(slice_of(pair->key->text))) & HOP_BY_HOP_KINDS &
        ~KIND(FIELD_UPGRADE))
        report_error(reader->problems, pair->key->position,
                     "%s is hop-by-hop, and is gone before routes are tried; match on another",
                     pair->key->text);
    return true;
}

static void read_match_header(struct reader *reader, const struct node_child *pair, void *item)
{
    if (check_matched_header(reader, pair))
        read_parameter(reader, pair, item);
}

static void read_match_headers(struct reader *reader, const struct setting *setting,
                               const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct parameter), read_match_header);
}

static void read_match_query(struct reader *reader, const struct setting *setting,
                             const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct parameter), read_parameter);
}

static void write_parameters(const struct setting *setting UNUSED, const void *value,
                             struct text *out)
{
    ARRAY_EACH (parameter, *(const parameter_list *)value)
        text_printf(out, "%.*s=%.*s\n", SLICE_ARGS(parameter->name), SLICE_ARGS(parameter->value));
}

const struct value_type match_headers_type = {sizeof(parameter_list), "{X-Beta: \"1\"}", true,
                                              read_match_headers, write_parameters};
const struct value_type match_query_type = {sizeof(parameter_list), "{v: \"2\"}", true,
                                            read_match_query, write_parameters};

/* Browsers accept more than tokens, such as the brackets of PHP's arrays. */
static bool check_matched_cookie(struct reader *reader, const struct node_child *pair)
{
    struct slice name = slice_of(pair->key->text);
    bool is_name =
        name.length > 0 && http_target_length(name) == name.length && !strpbrk(name.data, "=;");
    if (!is_name)
        report_error(
            reader->problems, pair->key->position,
            "'%s' is not a cookie's name; write NAME: VALUE, with no =, ; or space in the name",
            shown_value(reader->problems, pair->key));
    return is_name;
}

static void read_match_cookie(struct reader *reader, const struct node_child *pair, void *item)
{
    if (check_matched_cookie(reader, pair))
        read_parameter(reader, pair, item);
}

static void read_match_cookies(struct reader *reader, const struct setting *setting,
                               const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct parameter), read_match_cookie);
}

const struct value_type match_cookies_type = {sizeof(parameter_list), "{beta: \"1\"}", true,
                                              read_match_cookies, write_parameters};

static void read_named_regex(struct reader *reader, const struct node_child *pair,
                             struct named_regex *named)
{
    struct setting setting = {.name = shown_name(reader->problems, pair->key)};
    named->name = copy_text(reader, pair->key);
    if (check_text_value(reader, pair))
        read_regex(reader, &setting, pair->value, &named->regex);
}

static void read_header_regex(struct reader *reader, const struct node_child *pair, void *item)
{
    if (check_matched_header(reader, pair))
        read_named_regex(reader, pair, item);
}

static void read_cookie_regex(struct reader *reader, const struct node_child *pair, void *item)
{
    if (check_matched_cookie(reader, pair))
        read_named_regex(reader, pair, item);
}

static void read_header_regexes(struct reader *reader, const struct setting *setting,
                                const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct named_regex), read_header_regex);
}

static void read_cookie_regexes(struct reader *reader, const struct setting *setting,
                                const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct named_regex), read_cookie_regex);
}

static void write_named_regexes(const struct setting *setting UNUSED, const void *value,
                                struct text *out)
{
    ARRAY_EACH (named, *(const named_regex_list *)value)
        text_printf(out, "%.*s=%s\n", SLICE_ARGS(named->name), named->regex.text);
}

const struct value_type header_regexes_type = {sizeof(named_regex_list), "{User-Agent: '(?i)bot'}",
                                               true, read_header_regexes, write_named_regexes};
const struct value_type cookie_regexes_type = {sizeof(named_regex_list), "{plan: '^pro'}", true,
                                               read_cookie_regexes, write_named_regexes};

static void read_name_pattern(struct reader *reader, const struct setting *setting,
                              const struct node *node, void *value)
{
    if (node->text[0] == '\0' || strpbrk(node->text, "=&;,") ||
        !utf8_is_printable(slice_of(node->text)))
        reject_value(reader, setting, node,
                     "is not one name; write a list such as [id, \"utm_*\"], where * is any text");
    else
        *(struct slice *)value = copy_text(reader, node);
}

const struct value_type name_pattern_type = {sizeof(struct slice), "utm_*", false,
                                             read_name_pattern, write_slice};

static void read_split_entry(struct reader *reader, const struct node_child *pair, void *item)
{
    static const struct setting weight = {.name = "split", .type = &count_type, .max = 1000};
    struct split_entry *entry = item;
    reference_type.read(reader, &weight, pair->key, &entry->pool);
    if (pair->value->kind != NODE_INVALID)
        count_type.read(reader, &weight, pair->value, &entry->weight);
}

static void read_split(struct reader *reader, const struct setting *setting,
                       const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct split_entry), read_split_entry);
}

static void write_split(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    const split_list *split = value;
    ARRAY_EACH (entry, *split)
        text_printf(out, "%s%s %u", entry > split->items ? ", " : "", entry->pool.name,
                    entry->weight);
}

const struct value_type split_type = {sizeof(split_list), "{app: 9, canary: 1}", true, read_split,
                                      write_split};

static const char *const key_words[] = {
    [KEY_NONE] = "",
    [KEY_CLIENT_IP] = "client_ip",
    [KEY_GLOBAL] = "global",
    [KEY_HOST] = "host",
    [KEY_SNI] = "sni",
    [KEY_PATH] = "path",
    [KEY_URI] = "uri",
    [KEY_HEADER] = "header",
    [KEY_COOKIE] = "cookie",
    [KEY_QUERY] = "query",
    [KEY_APPLICATION] = "application",
};

/* The kind of key that `word` names, or KEY_NONE if that kind is not among the setting's
 * choices. */
static enum key_kind key_kind_named(const struct setting *setting, struct slice word)
{
    bool is_offered = false;
    for (const char *const *choice = setting->choices; *choice; choice++)
        is_offered |= slice_equal(word, (struct slice){*choice, strcspn(*choice, ":")});
    for (size_t kind = 0; is_offered && kind < LENGTH_OF(key_words); kind++) {
        if (slice_is(word, key_words[kind]))
            return kind;
    }
    return KEY_NONE;
}

/* A value alone is the key that has a word of its own, so both spellings pick the same backend. */
static struct key_source key_for_template(const struct template *template)
{
    static const enum key_kind kinds[VALUE_KIND_COUNT] = {
        [VALUE_CLIENT_IP] = KEY_CLIENT_IP,
        [VALUE_SNI] = KEY_SNI,
        [VALUE_HOST] = KEY_HOST,
        [VALUE_PATH] = KEY_PATH,
        [VALUE_URI] = KEY_URI,
        [VALUE_HEADER] = KEY_HEADER,
        [VALUE_COOKIE] = KEY_COOKIE,
        [VALUE_PARAMETER] = KEY_QUERY,
    };
    const struct template_part *first = template->parts.items;
    enum key_kind kind = kinds[first->value.kind];
    if (template->parts.count > 1 || first->text.length > 0 || kind == KEY_NONE)
        return (struct key_source){KEY_TEMPLATE, template->text.data, template};
    return (struct key_source){kind, kind >= KEY_HEADER ? first->value.name.data : NULL, NULL};
}

static void read_key(struct reader *reader, const struct setting *setting, const struct node *node,
                     void *value)
{
    if (node->values.count > 0) {
        const struct template *template =
            read_template(reader, setting->name, node, PLACE_KEY, KNOWN_IN_REQUEST);
        if (template)
            *(struct key_source *)value = key_for_template(template);
        return;
    }
    struct slice name = slice_of(node->text);
    enum key_kind kind = key_kind_named(setting, slice_split(&name, ':'));
    name = slice_trim(name);
    bool takes_name = kind >= KEY_HEADER;
    if (kind == KEY_NONE || (!takes_name && name.length > 0))
        report_unknown_choice(reader, setting, node);
    else if (takes_name && (kind == KEY_QUERY ? name.length == 0 : !http_is_token(name)))
        reject_value(reader, setting, node, "needs a valid name; write %s:NAME", key_words[kind]);
    else
        *(struct key_source *)value =
            (struct key_source){kind, takes_name ? arena_copy(reader->arena, name) : NULL, NULL};
}

static void write_key(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    const struct key_source *source = value;
    text_add_string(out, source->template ? source->name : key_words[source->kind]);
    if (source->name && !source->template)
        text_printf(out, ":%s", source->name);
}

const struct value_type key_type = {sizeof(struct key_source), NULL, false, read_key, write_key};
