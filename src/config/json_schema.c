/* json_pack takes ownership of each "o" argument and fails if one is NULL, and the helpers here do
 * the same. A failed allocation at any depth therefore ends as NULL at the top, and leaks
 * nothing. */
#include "config/json_schema.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>

#include "config/schema/schema.h"
#include "config/values/compress.h"
#include "config/values/fastcgi.h"
#include "config/values/files.h"
#include "config/values/health.h"
#include "config/values/values.h"
#include "limit/meter/meter.h"
#include "upstream/pick/picker.h"

#define DECIMAL "[0-9]+(\\.[0-9]+)?"
#define TIME_UNIT "(d|h|m|s|ms|us|ns)"
#define TIME_SPAN "(" DECIMAL "\\s*" TIME_UNIT "\\s*)+"

static json_t *or_drop(json_t *value, bool has_failed)
{
    if (has_failed)
        json_decref(value);
    return has_failed ? NULL : value;
}

static json_t *with_key(json_t *object, const char *key, json_t *value)
{
    return or_drop(object, json_object_set_new(object, key, value) != 0);
}

static json_t *with_item(json_t *array, json_t *item)
{
    return or_drop(array, json_array_append_new(array, item) != 0);
}

static json_t *any_of(json_t *forms)
{
    return json_pack("{so}", "anyOf", forms);
}

static json_t *defined_as(const char *name)
{
    return json_pack("{ss+}", "$ref", "#/definitions/", name);
}

static json_t *text_like(const char *pattern)
{
    return json_pack("{ss ss}", "type", "string", "pattern", pattern);
}

/* Matches any of `words`, which are joined by '|'. JSON Schema patterns have no flag to ignore
 * case, so each letter becomes a class such as [Aa]. */
static json_t *text_in_any_case(const char *words)
{
    struct text pattern = {0};
    text_add_string(&pattern, "^(");
    for (const char *each = words; *each; each++) {
        if (isalpha((unsigned char)*each))
            text_printf(&pattern, "[%c%c]", toupper((unsigned char)*each), *each);
        else
            text_add_repeated(&pattern, *each, 1);
    }
    text_add_string(&pattern, ")$");
    json_t *schema = pattern.failed ? NULL : text_like(pattern.data);
    text_free(&pattern);
    return schema;
}

/* evenkeel reads every scalar as text, whatever type an editor's parser gives it. */
static json_t *any_scalar(void)
{
    return json_pack("{s[sss]}", "type", "string", "number", "boolean");
}

static json_t *number_in_range(const char *type, const struct setting *setting)
{
    return json_pack("{ss sI sI}", "type", type, "minimum", (json_int_t)setting->min, "maximum",
                     (json_int_t)setting->max);
}

static json_t *count_forms(const struct setting *setting)
{
    return json_pack("[oo]", number_in_range("integer", setting), text_like("^[0-9]+$"));
}

static json_t *factor_forms(const struct setting *setting)
{
    return json_pack("[ooo]", number_in_range("number", setting), text_like("^" DECIMAL "$"),
                     defined_as("off"));
}

static json_t *size_forms(const struct setting *setting)
{
    return json_pack("[oo]", number_in_range("integer", setting),
                     text_like("^" DECIMAL "\\s*(([kKmMgGtT][iI]?)?[bB])?\\s*$"));
}

static json_t *duration_forms(const struct setting *setting UNUSED)
{
    return json_pack("[o]", text_like("^" TIME_SPAN "$"));
}

static json_t *rate_forms(const struct setting *setting UNUSED)
{
    return json_pack("[o]", text_like("^\\s*[0-9]+\\s*/\\s*(" TIME_UNIT "\\s*|" TIME_SPAN ")$"));
}

static json_t *fraction_forms(const struct setting *setting UNUSED)
{
    return json_pack("[o]", text_like("^" DECIMAL "\\s*(%|/\\s*[0-9]+)\\s*$"));
}

static json_t *flag_forms(const struct setting *setting UNUSED)
{
    return json_pack("[{ss}o]", "type", "boolean", text_in_any_case("true|yes|on|false|no|off"));
}

static json_t *proxy_senders_forms(const struct setting *setting)
{
    json_t *network = any_of(json_pack("[oo]", text_like("^unix$|[.:]"), defined_as("variable")));
    return with_item(with_item(flag_forms(setting), json_incref(network)),
                     json_pack("{ss so}", "type", "array", "items", network));
}

/* The number or boolean that an editor's YAML parser reads an unquoted word as, such as 1.3 or
 * true. NULL if the parser reads the word as text. */
static json_t *parsed_word(const char *word)
{
    if (strcmp(word, "on") == 0 || strcmp(word, "yes") == 0)
        return json_true();
    return json_loads(word, JSON_DECODE_ANY, NULL);
}

static json_t *choice_forms(const struct setting *setting)
{
    json_t *forms = json_array();
    json_t *words = json_array();
    for (const char *const *choice = setting->choices; *choice; choice++) {
        const char *colon = strchr(*choice, ':');
        json_t *parsed = parsed_word(*choice);
        if (parsed)
            words = with_item(words, parsed);
        if (colon)
            forms = with_item(forms, json_pack("{ss ss+#+ s[s]}", "type", "string", "pattern", "^",
                                               *choice, (int)(colon - *choice), ":.", "examples",
                                               *choice));
        else if (strcmp(*choice, "off") == 0)
            forms = with_item(forms, defined_as("off"));
        else if (strcmp(*choice, "on") == 0)
            forms = with_item(forms, defined_as("on"));
        else
            words = with_item(words, json_string(*choice));
    }
    return with_item(forms, json_pack("{so}", "enum", words));
}

static json_t *compress_forms(const struct setting *setting)
{
    json_t *names = json_array();
    for (enum coding coding = CODING_IDENTITY + 1; coding < CODING_COUNT; coding++)
        names = with_item(names, json_string(coding_name(coding)));
    json_t *item = any_of(json_pack("[{so}o]", "enum", names, defined_as("variable")));
    return with_item(choice_forms(setting),
                     json_pack("{ss so sb}", "type", "array", "items", item, "uniqueItems", true));
}

static json_t *picker_forms(const struct setting *setting UNUSED)
{
    json_t *names = json_array();
    for (size_t i = 0; picker_kinds[i]; i++)
        names = with_item(names, json_string(picker_kinds[i]->name));
    return json_pack("[{so}]", "enum", names);
}

static json_t *meter_forms(const struct setting *setting UNUSED)
{
    json_t *names = json_array();
    for (size_t i = 0; meter_kinds[i]; i++)
        names = with_item(names, json_string(meter_kinds[i]->name));
    return json_pack("[{so}]", "enum", names);
}

/* The JSON forms of each value type. A type that is in neither this table nor map_types accepts any
 * scalar, or any value at all if it has reads_any_node. */
static const struct {
    const struct value_type *type;
    json_t *(*forms)(const struct setting *setting);
} scalar_types[] = {
    {&count_type, count_forms},
    {&factor_type, factor_forms},
    {&size_type, size_forms},
    {&duration_type, duration_forms},
    {&rate_type, rate_forms},
    {&fraction_type, fraction_forms},
    {&flag_type, flag_forms},
    {&choice_type, choice_forms},
    {&key_type, choice_forms},
    {&picker_type, picker_forms},
    {&meter_type, meter_forms},
    {&cookie_flag_type, flag_forms},
    {&proxy_senders_type, proxy_senders_forms},
    {&compress_type, compress_forms},
};

static const struct value_type *const map_types[] = {
    &request_edits_type,  &response_edits_type, &match_cookies_type, &header_regexes_type,
    &cookie_regexes_type, &headers_type,        &match_headers_type, &match_query_type,
    &split_type,          &error_pages_type,    &media_types_type,   &accel_locations_type,
    &fastcgi_params_type, &environment_type,
};

static json_t *with_keyword_and_variable(json_t *forms, const struct setting *setting)
{
    const char *word = setting->zero_keyword;
    if (word && strcmp(word, "off") == 0)
        forms = with_item(forms, defined_as("off"));
    else if (word)
        forms =
            with_item(with_item(forms, json_pack("{s[s]}", "enum", word)), text_in_any_case(word));
    if (setting->is_template)
        forms = with_item(forms, text_like("(^|[^$])\\$\\{[a-z]+\\.[^}]+\\}"));
    return with_item(forms, defined_as("variable"));
}

static json_t *map_of(json_t *value)
{
    return json_pack("{s[ss] so}", "type", "object", "null", "additionalProperties", value);
}

static json_t *describe_value(const struct setting *setting)
{
    for (size_t i = 0; i < LENGTH_OF(scalar_types); i++) {
        if (setting->type == scalar_types[i].type)
            return any_of(with_keyword_and_variable(scalar_types[i].forms(setting), setting));
    }
    for (size_t i = 0; i < LENGTH_OF(map_types); i++) {
        if (setting->type == map_types[i])
            return map_of(any_scalar());
    }
    return setting->type->reads_any_node ? json_object() : any_scalar();
}

static json_t *describe_section(const struct section_schema *schema);

static json_t *describe_item(const struct setting *setting)
{
    if (!setting->section)
        return describe_value(setting);
    const char *shorthand = setting->section->shorthand;
    json_t *in_full = describe_section(setting->section);
    if (setting->section == &access_log_section)
        in_full = with_key(with_key(in_full, "type", json_string("object")), "anyOf",
                           json_pack("[{s[s]}{s[s]}]", "required", "path", "required", "syslog"));
    ARRAY_EACH (inner, *setting->section) {
        if (shorthand && strcmp(inner->name, shorthand) == 0)
            return any_of(
                json_pack("[oo]", in_full, inner->section ? any_scalar() : describe_value(inner)));
    }
    return in_full;
}

/* Another file may give these, if the file has `include` or is included. */
static bool is_required_in_any_file(const struct setting *setting)
{
    return setting->required && strcmp(setting->name, "bind") != 0 &&
           strcmp(setting->name, "backends") != 0;
}

static json_t *describe_list(const struct setting *setting)
{
    json_t *list = json_pack("{ss so}", "type", "array", "items", describe_item(setting));
    bool is_required = is_required_in_any_file(setting);
    if (is_required)
        list = with_key(list, "minItems", json_integer(1));
    json_t *forms = json_pack("[oo]", list, describe_item(setting));
    return any_of(is_required ? forms : with_item(forms, json_pack("{ss}", "type", "null")));
}

static json_t *default_of(const struct setting *setting)
{
    bool is_typed = setting->type == &count_type || setting->type == &factor_type ||
                    setting->type == &flag_type || setting->type == &proxy_senders_type;
    json_t *parsed = is_typed ? parsed_word(setting->default_text) : NULL;
    return parsed ? parsed : json_string(setting->default_text);
}

static json_t *describe_setting(const struct setting *setting)
{
    json_t *schema = setting->shape == SHAPE_LIST    ? describe_list(setting)
                     : setting->shape == SHAPE_NAMED ? map_of(describe_item(setting))
                                                     : describe_item(setting);
    if (setting->if_empty)
        schema = with_key(schema, "not",
                          setting->section ? json_pack("{ss}", "type", "null")
                                           : json_pack("{s[n[]{}s]}", "enum", ""));
    if (setting->help)
        schema = with_key(schema, "description", json_string(setting->help));
    return setting->default_text ? with_key(schema, "default", default_of(setting)) : schema;
}

static json_t *describe_section(const struct section_schema *schema)
{
    json_t *properties = json_object();
    json_t *required = json_array();
    ARRAY_EACH (setting, *schema) {
        properties = with_key(properties, setting->name, describe_setting(setting));
        if (is_required_in_any_file(setting))
            required = with_item(required, json_string(setting->name));
    }
    json_t *type =
        json_array_size(required) > 0 ? json_string("object") : json_pack("[ss]", "object", "null");
    return json_pack("{so so so sb}", "type", type, "properties", properties, "required", required,
                     "additionalProperties", false);
}

static json_t *requiring(const char *key)
{
    return json_pack("{ss s[s] s{s{si s{ss}}}}", "type", "object", "required", key, "properties",
                     key, "minItems", 1, "not", "type", "null");
}

/* A file without `include` is whole, or else it adds routes, certificates or backends. */
static json_t *describe_file_without_include(void)
{
    json_t *listener =
        json_pack("{s[ooo] s{so}}", "anyOf", requiring("bind"), requiring("routes"),
                  requiring("tls"), "properties", "tls",
                  any_of(json_pack("[oo]", requiring("certificates"), requiring("acme"))));
    return json_pack("{s{so so}}", "properties", "listeners", map_of(listener), "pools",
                     map_of(requiring("backends")));
}

static json_t *describe_file(void)
{
    json_t *off = json_pack("[{s[sb]}o]", "enum", "off", false, text_in_any_case("off|no|false"));
    json_t *on = json_pack("[{s[sb]}o]", "enum", "on", true, text_in_any_case("on|yes|true"));
    json_t *variable = text_like("(^|[^$])\\$\\{[A-Za-z0-9_]+(:-[^}]*)?\\}");
    json_t *schema = json_pack("{ss}", "$schema", "http://json-schema.org/draft-07/schema#");
    schema = with_key(schema, "title", json_string("evenkeel.yaml, version " EVENKEEL_VERSION));
    schema = with_key(
        schema, "definitions",
        json_pack("{so so so}", "on", any_of(on), "off", any_of(off), "variable", variable));
    schema = with_key(schema, "patternProperties", json_pack("{s{}}", "^x-"));
    schema = with_key(schema, "if", json_pack("{s[s]}", "required", "include"));
    schema = with_key(schema, "else", describe_file_without_include());
    return or_drop(schema, json_object_update_new(schema, describe_section(&config_section)) != 0);
}

void json_schema_write(struct text *out)
{
    json_t *schema = describe_file();
    char *written = json_dumps(schema, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    if (written)
        text_printf(out, "%s\n", written);
    else
        out->failed = true;
    free(written);
    json_decref(schema);
}
