#include "config/values/template.h"

#include "base/scan.h"
#include "base/suggest.h"
#include "config/log_fields.h"
#include "config/values/values.h"
#include "config/yaml/foreign_log_format.h"
#include "http/syntax.h"

static const char *spelling_at(const void *names UNUSED, size_t index)
{
    return index + 1 < VALUE_KIND_COUNT ? value_spelling(index + 1) : NULL;
}

/* In request.headers.Accept, only the part before the header's own name is compared. */
static void report_unknown_value(struct reader *reader, const struct node *node, const char *name)
{
    const char *second_dot = strchr(strchr(name, '.') + 1, '.');
    struct suggestion suggestion = {
        .typed =
            second_dot
                ? ARENA_JOIN(reader->arena, slice_between(name, second_dot), SLICE(".NAME")).data
                : name};
    for (size_t i = 0; spelling_at(NULL, i); i++)
        suggestion_offer(&suggestion, spelling_at(NULL, i));
    if (slice_starts_with(slice_of(name), "request.query.") ||
        slice_starts_with(slice_of(name), "request.arg"))
        suggestion.best = value_spelling(VALUE_PARAMETER);
    name = shown_text(reader->problems, slice_of(name)).data;
    if (suggestion.best)
        report_error(reader->problems, node->position, "unknown value '%.120s'; did you mean '%s'?",
                     name, suggestion.best);
    else
        report_unknown(reader->problems, node->position, "value", name, spelling_at, NULL);
}

static const char *log_field_name_at(const void *names UNUSED, size_t index)
{
    return index < LOG_FIELD_COUNT ? log_fields[index].name : NULL;
}

/* The name may be misspelt, may lack its object as queue_ms does, or may be nginx's. */
static void report_unknown_log_field(struct reader *reader, const struct node *node,
                                     struct slice name)
{
    struct text meant = {0};
    for (size_t i = 0; i < LOG_FIELD_COUNT && meant.length == 0; i++) {
        const char *dot = strchr(log_fields[i].name, '.');
        if (dot && slice_is(name, dot + 1))
            text_printf(&meant, "${log.%s}", log_fields[i].name);
    }
    if (meant.length == 0)
        spell_nginx_log_variable(name, &meant);
    const char *shown = shown_text(reader->problems, name).data;
    if (meant.length > 0 && !reader->problems->is_redacted)
        report_error(reader->problems, node->position,
                     "unknown log field '%.120s'; did you mean '%s'?", shown, text_string(&meant));
    else
        report_unknown(reader->problems, node->position, "log field", shown, log_field_name_at,
                       NULL);
    text_free(&meant);
}

static bool has_valid_name(const struct value *value)
{
    if (!strstr(value_spelling(value->kind), "NAME"))
        return true;
    return value->kind == VALUE_PARAMETER || value->kind == VALUE_CLAIM
               ? value->name.length > 0
               : http_is_token(value->name);
}

/* `written` is "${NAME}" or "${NAME:-default}". */
static bool read_part(struct reader *reader, const struct node *node, struct slice written,
                      unsigned known, struct template_part *part)
{
    struct slice inside = {written.data + strlen("${"), written.length - strlen("${}")};
    const char *name = arena_copy(reader->arena, scan_past(&inside, ":-"));
    if (!name)
        return false;
    *part = (struct template_part){value_parse(name), inside, IN_TEXT};
    const char *spelling = value_spelling(part->value.kind);
    if (part->value.kind == VALUE_NONE)
        report_unknown_value(reader, node, name);
    else if (part->value.kind == VALUE_LOG_FIELD && !(known & VALUE_SET(VALUE_LOG_FIELD)))
        report_error(reader->problems, node->position,
                     "${%s} is not known until the request has ended; use it in "
                     "access_log.template",
                     spelling);
    else if (part->value.kind == VALUE_LOG_FIELD &&
             log_field_find(part->value.name) == LOG_FIELD_NONE)
        report_unknown_log_field(reader, node, part->value.name);
    else if (!has_valid_name(&part->value))
        report_error(reader->problems, node->position,
                     "${%s} needs a valid name; use letters, digits, - and _", spelling);
    else if (VALUE_SET(part->value.kind) & AUTH_VALUES & ~known)
        report_error(reader->problems, node->position,
                     "${%s} is not known yet here, since the request has not signed in; send it in "
                     "request_headers",
                     spelling);
    else if (!(known & VALUE_SET(part->value.kind)))
        report_error(reader->problems, node->position,
                     "${%s} is not known until there is a response; use it in response_headers",
                     spelling);
    else
        return true;
    return false;
}

static struct template_part literal_between(const char *start, const char *end)
{
    return (struct template_part){{VALUE_NONE, SLICE("")}, slice_between(start, end), IN_TEXT};
}

const struct template *read_template(struct reader *reader, const char *name,
                                     const struct node *node, enum template_place place,
                                     unsigned known)
{
    if (node->values.count > TEMPLATE_MAX_VALUES) {
        report_error(reader->problems, node->position,
                     "%s has more than %d values of a request; use fewer", name,
                     TEMPLATE_MAX_VALUES);
        return NULL;
    }
    struct template_part storage[2 * TEMPLATE_MAX_VALUES + 1];
    template_parts parts = {storage, 0};
    const char *rest = node->text;
    bool is_valid = true;
    ARRAY_EACH (written, node->values) {
        parts.items[parts.count++] = literal_between(rest, written->data);
        is_valid &= read_part(reader, node, *written, known, &parts.items[parts.count++]);
        rest = written->data + written->length;
    }
    parts.items[parts.count++] = literal_between(rest, rest + strlen(rest));

    const char *problem = NULL;
    const struct template *template =
        is_valid ? template_compile(parts, place, reader->arena, &problem) : NULL;
    if (problem)
        reject_value(reader, &(struct setting){.name = name}, node, "%s", problem);
    reader->used_values |= template ? template->values : 0;
    return template;
}

void write_template(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    const struct template *template = *(const struct template *const *)value;
    if (template)
        text_add(out, template->text);
}

static void read_into(struct reader *reader, const struct setting *setting, const struct node *node,
                      enum template_place place, void *value)
{
    *(const struct template **)value =
        read_template(reader, setting->name, node, place, KNOWN_IN_REQUEST);
}

/* verify/template.c compiles it again once the type of the body is known. */
static void read_body(struct reader *reader, const struct setting *setting, const struct node *node,
                      void *value)
{
    read_into(reader, setting, node, PLACE_TEXT, value);
}

const struct value_type body_type = {sizeof(void *), "\"some text\"", false, read_body,
                                     write_template};

/* verify/logs.c decides how each value is masked and escaped. */
static void read_log_template(struct reader *reader, const struct setting *setting,
                              const struct node *node, void *value)
{
    *(const struct template **)value =
        read_template(reader, setting->name, node, PLACE_TEXT, KNOWN_IN_LOG);
}

const struct value_type log_template_type = {sizeof(void *), "\"${client.ip} ${response.status}\"",
                                             false, read_log_template, write_template};

/* Only a path or a group keeps its slashes, so no other value can be a whole URL or path. */
static void warn_of_leading_value(struct reader *reader, const struct node *node,
                                  const struct template *template)
{
    const struct template_part *first = template ? template->parts.items : NULL;
    if (first && first->position == IN_PATH && first->value.kind != VALUE_NONE &&
        first->value.kind != VALUE_PATH && first->value.kind != VALUE_GROUP)
        report_warning(reader->problems, node->position,
                       "${%s} becomes one segment of a path, with its slashes escaped; put a / or "
                       "a scheme before it",
                       value_spelling(first->value.kind));
}

static void read_redirect_url(struct reader *reader, const struct setting *setting,
                              const struct node *node, void *value)
{
    struct slice text = slice_of(node->text);
    const char *mark = strstr(node->text, "://");
    bool is_absolute = mark && mark > node->text && mark[strlen("://")] != '\0';
    if (http_target_length(text) < text.length ||
        (node->text[0] != '/' && !is_absolute && node->values.count == 0)) {
        reject_value(
            reader, setting, node,
            "is not a URL; write one such as https://example.com/ or /new, without spaces");
        return;
    }
    read_into(reader, setting, node, PLACE_URL, value);
    warn_of_leading_value(reader, node, *(const struct template **)value);
}

const struct value_type redirect_url_type = {sizeof(void *), "https://example.com/", false,
                                             read_redirect_url, write_template};

static void read_redirect_host(struct reader *reader, const struct setting *setting,
                               const struct node *node, void *value)
{
    const char *checked = NULL;
    host_type.read(reader, setting, node, (void *)&checked);
    if (checked)
        read_into(reader, setting, node, PLACE_HOST, value);
}

const struct value_type redirect_host_type = {sizeof(void *), "app.example.com", false,
                                              read_redirect_host, write_template};

static void read_rewrite(struct reader *reader, const struct setting *setting,
                         const struct node *node, void *value)
{
    struct slice text = slice_of(node->text);
    if (http_target_length(text) < text.length) {
        reject_value(reader, setting, node,
                     "holds a space or a control character; escape it as %%20");
        return;
    }
    *(const struct template **)value =
        read_template(reader, setting->name, node, PLACE_TARGET, KNOWN_BEFORE_SIGN_IN);
    warn_of_leading_value(reader, node, *(const struct template **)value);
}

const struct value_type rewrite_type = {sizeof(void *), "\"/users?id=${match.1}\"", false,
                                        read_rewrite, write_template};
