#include "config/setting.h"

#include <stdio.h>

#include "base/suggest.h"
#include "base/utf8.h"
#include "config/yaml/foreign_keys.h"

#define MAX_NAME_LENGTH 255
#define MAX_NAMES_LISTED 20

void reject_value(struct reader *reader, const struct setting *setting, const struct node *node,
                  const char *format, ...)
{
    struct text rest = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&rest, format, arguments);
    va_end(arguments);
    report_error(reader->problems, node->position, "%s: '%.120s' %s", setting->name,
                 shown_value(reader->problems, node), text_string(&rest));
    text_free(&rest);
}

void report_unknown(struct problems *problems, struct position position, const char *what,
                    const char *name, const char *(*name_at)(const void *names, size_t index),
                    const void *names)
{
    struct suggestion suggestion = {.typed = name};
    struct text list = {0};
    bool will_be_shown = problems->count < MAX_PROBLEMS;
    for (size_t i = 0; will_be_shown && name_at(names, i); i++) {
        suggestion_offer(&suggestion, name_at(names, i));
        if (i <= MAX_NAMES_LISTED)
            text_printf(&list, "%s%s", i > 0 ? ", " : "",
                        i < MAX_NAMES_LISTED ? name_at(names, i) : "...");
    }
    if (suggestion.best)
        report_error(problems, position, "unknown %s '%.120s'; did you mean '%s'?", what, name,
                     suggestion.best);
    else
        report_error(problems, position, "unknown %s '%.120s'; use one of: %s", what, name,
                     text_string(&list));
    text_free(&list);
}

const char *read_name(struct reader *reader, const struct node *node)
{
    struct slice name = slice_of(node->text);
    if (name.length == 0 || name.length > MAX_NAME_LENGTH || !utf8_is_printable(name))
        report_error(reader->problems, node->position,
                     "a name has 1 to %d bytes and no control characters; choose another",
                     MAX_NAME_LENGTH);
    return arena_copy(reader->arena, name);
}

static const struct setting *find_setting(const struct section_schema *schema, struct slice name)
{
    ARRAY_EACH (setting, *schema) {
        if (slice_is(name, setting->name))
            return setting;
    }
    return NULL;
}

static const char *setting_name_at(const void *names, size_t index)
{
    const struct section_schema *schema = names;
    return index < schema->count ? schema->items[index].name : NULL;
}

static void report_unknown_key(struct reader *reader, const struct section_schema *schema,
                               const struct node_child *pair)
{
    /* A key with no value may be the end of a password that YAML cut at a comma. */
    const struct node *key = pair->key;
    const char *shown = pair->value->kind == NODE_EMPTY ? shown_value(reader->problems, key)
                                                        : shown_name(reader->problems, key);
    struct slice value = slice_of(key->text);
    struct slice name = slice_split(&value, ':');
    struct slice inner = slice_of(key->text);
    const struct setting *outer = find_setting(schema, slice_split(&inner, '.'));
    const struct foreign_key *foreign = find_foreign_key(key->text);
    if (value.length > 0 && find_setting(schema, name))
        report_error(reader->problems, key->position,
                     "YAML reads '%s' as one word; put a space after the colon: '%.*s: %.*s'",
                     shown, SLICE_ARGS(name), SLICE_ARGS(shown_text(reader->problems, value)));
    else if (inner.length > 0 && outer && outer->section)
        report_error(reader->problems, key->position,
                     "a dot in the manual means nesting; write '%s: {%.*s: ...}'", outer->name,
                     SLICE_ARGS(shown_text(reader->problems, inner)));
    else if (find_setting(schema, slice_of("weight")) && strpbrk(key->text, ".:"))
        report_error(reader->problems, key->position,
                     "YAML reads '%s' as a key; remove the space after the colon, or to add "
                     "settings write {%s: ..., weight: ...}",
                     shown, schema->shorthand);
    else if (schema->nested_under && strcmp(key->text, schema->nested_under) == 0)
        report_error(reader->problems, key->position,
                     "%s nest only one level deep; list these beside this %s", key->text,
                     schema->noun);
    else if (foreign && foreign->is_top_level)
        report_error(reader->problems, key->position,
                     "unknown key '%s'; evenkeel's form of that directive is {%s: %s}, at the top "
                     "of the file",
                     shown, foreign->key, foreign->example);
    else if (foreign && find_setting(schema, slice_of(foreign->key)))
        report_error(reader->problems, key->position,
                     "unknown key '%s'; evenkeel's form of that directive is {%s: %s}", shown,
                     foreign->key, foreign->example);
    else
        report_unknown(reader->problems, key->position, "key", shown, setting_name_at, schema);
}

static const char *example_of(const struct setting *setting)
{
    if (setting->section)
        return NULL;
    return setting->default_text ? setting->default_text
           : setting->choices    ? setting->choices[0]
                                 : setting->type->example;
}

/* Returns true after reporting a value of a request in the node or below it. */
static bool refuse_request_values(struct reader *reader, const struct setting *setting,
                                  const struct node *node)
{
    ARRAY_EACH (child, node->children) {
        if (refuse_request_values(reader, setting, child->value))
            return true;
    }
    if (node->values.count > 0)
        report_error(reader->problems, node->position,
                     "%s cannot hold a value of a request, such as %.*s; those go in header edits, "
                     "redirect, rewrite, respond, keys, fastcgi.params and access_log.template, "
                     "and $${ is a plain ${",
                     setting->name,
                     SLICE_ARGS(shown_text(reader->problems, node->values.items[0])));
    return node->values.count > 0;
}

static void read_value(struct reader *reader, const struct setting *setting,
                       const struct node *node, void *value)
{
    if (node->kind == NODE_INVALID || (!setting->section && !setting->is_template &&
                                       refuse_request_values(reader, setting, node)))
        return;
    if (setting->section)
        read_section(reader, setting->section, node, value);
    else if (node->kind == NODE_TEXT || setting->type->reads_any_node)
        setting->type->read(reader, setting, node, value);
    else if (node->kind == NODE_EMPTY)
        report_error(reader->problems, node->position,
                     "%s has no value; give it one, such as %s (a value that starts with # or &, "
                     "or the word null, needs quotes)",
                     setting->name, example_of(setting));
    else
        report_error(reader->problems, node->position,
                     "%s takes one value, such as %s, but YAML reads this as a %s; if it is meant "
                     "as text, put it in quotes",
                     setting->name, example_of(setting), node->kind == NODE_MAP ? "map" : "list");
}

static void report_if_none(struct reader *reader, const struct setting *setting,
                           const struct node *node, size_t count)
{
    if (setting->required && count == 0)
        report_error(reader->problems, node->position, "%s is empty; give at least one",
                     setting->name);
}

void read_list(struct reader *reader, const struct setting *setting, const struct node *node,
               struct any_array *list)
{
    size_t count = node->kind == NODE_LIST ? node->children.count : node->kind != NODE_EMPTY;
    size_t size = setting_item_size(setting);
    report_if_none(reader, setting, node, count);
    list->items = arena_allocate(reader->arena, count, size);
    list->count = list->items ? count : 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct node *item = node->kind == NODE_LIST ? node->children.items[i].value : node;
        if (setting->section) /* even an invalid one gets its node, which later checks point at */
            read_section(reader, setting->section, item, list->items + i * size);
        else
            read_value(reader, setting, item, list->items + i * size);
    }
}

static void read_named(struct reader *reader, const struct setting *setting,
                       const struct node *node, struct any_array *list)
{
    if (node->kind == NODE_TEXT || node->kind == NODE_LIST) {
        report_error(reader->problems, node->position,
                     "%s is a map from names; write 'NAME:' for each %s, with its settings "
                     "indented below and no '-'",
                     setting->name, setting->section->noun);
        return;
    }
    list->items = arena_allocate(reader->arena, node->children.count, setting->section->size);
    list->count = list->items ? node->children.count : 0;
    for (size_t i = 0; i < list->count; i++) {
        struct section *section = (struct section *)(list->items + i * setting->section->size);
        read_section(reader, setting->section, node->children.items[i].value, section);
        section->name = read_name(reader, node->children.items[i].key);
    }
}

void read_map(struct reader *reader, const struct setting *setting, const struct node *node,
              void *array, size_t item_size,
              void (*read_pair)(struct reader *, const struct node_child *pair, void *item))
{
    if (node->kind != NODE_MAP && node->kind != NODE_EMPTY) {
        report_error(reader->problems, node->position, "%s is a map; write it as %s", setting->name,
                     setting->type->example);
        return;
    }
    struct any_array *list = array;
    list->items = arena_allocate(reader->arena, node->children.count, item_size);
    list->count = list->items ? node->children.count : 0;
    for (size_t i = 0; i < list->count; i++)
        read_pair(reader, &node->children.items[i], list->items + i * item_size);
}

bool check_text_value(struct reader *reader, const struct node_child *pair)
{
    if (pair->value->kind != NODE_TEXT && pair->value->kind != NODE_INVALID)
        report_error(reader->problems, pair->value->position,
                     "YAML does not read the value of %s as text; put it in quotes, after a colon "
                     "and a space",
                     shown_name(reader->problems, pair->key));
    return pair->value->kind == NODE_TEXT;
}

static void record_expanded(struct reader *reader, void *field)
{
    struct slice key = ARENA_JOIN(reader->arena, (struct slice){(char *)&field, sizeof field});
    reader->arena->failed |= !table_put(reader->expanded, key, field);
}

bool is_expanded(const struct config *config, const void *field)
{
    return table_get(&config->expanded, (struct slice){(const char *)&field, sizeof field});
}

/* A section written as {} does not count as empty, since {} asks for the section's defaults. */
static bool is_empty(const struct setting *setting, const struct node *node)
{
    if (node->kind == NODE_EMPTY)
        return true;
    return !setting->section && node->kind != NODE_INVALID && node->children.count == 0 &&
           node->text[0] == '\0';
}

static void read_setting(struct reader *reader, const struct setting *setting,
                         const struct node *node, void *section)
{
    void *field = (char *)section + setting->offset;
    if (node->variable && reader->problems->is_redacted)
        record_expanded(reader, field);
    if (setting->if_empty && is_empty(setting, node))
        report_error(reader->problems, node->position, "%s is empty; %s", setting->name,
                     setting->if_empty);
    else if (setting->shape == SHAPE_LIST)
        read_list(reader, setting, node, field);
    else if (setting->shape == SHAPE_NAMED)
        read_named(reader, setting, node, field);
    else
        read_value(reader, setting, node, field);
}

static void read_defaults(struct reader *reader, const struct section_schema *schema, void *target)
{
    ARRAY_EACH (setting, *schema) {
        struct node written = {.kind = NODE_TEXT, .text = setting->default_text};
        if (setting->default_text)
            read_setting(reader, setting, &written, target);
        else if (setting->section && setting->shape == SHAPE_ONE)
            read_section(reader, setting->section, NULL, (char *)target + setting->offset);
    }
}

bool is_misspelt_in(const struct section_schema *schema, const struct node *map, const char *name)
{
    ARRAY_EACH (pair, map->children) {
        struct suggestion suggestion = {.typed = pair->key->text};
        suggestion_offer(&suggestion, name);
        if (suggestion.best && !find_setting(schema, slice_of(pair->key->text)))
            return true;
    }
    return false;
}

static void read_keys(struct reader *reader, const struct section_schema *schema,
                      const struct node *map, void *target)
{
    ARRAY_EACH (pair, map->children) {
        struct slice key = slice_of(pair->key->text);
        const struct setting *setting = find_setting(schema, key);
        if (setting)
            read_setting(reader, setting, pair->value, target);
        else if (!schema->ignores_x_keys || !slice_starts_with(key, "x-"))
            report_unknown_key(reader, schema, pair);
    }
    ARRAY_EACH (setting, *schema) {
        if (setting->required && !node_get(map, setting->name) &&
            !is_misspelt_in(schema, map, setting->name))
            report_error(reader->problems, map->position, "this %s has no '%s'; add it. %s",
                         schema->noun, setting->name, setting->help);
    }
}

void read_section(struct reader *reader, const struct section_schema *schema,
                  const struct node *node, void *target)
{
    read_defaults(reader, schema, target);
    *(struct section *)target = (struct section){.node = node, .is_present = node != NULL};
    if (!node || node->kind == NODE_INVALID)
        return;
    if (node->kind == NODE_MAP || node->kind == NODE_EMPTY)
        read_keys(reader, schema, node, target);
    else if (node->kind == NODE_TEXT && schema->how_to_disable && means_no(node->text))
        report_error(reader->problems, node->position, "to do without the %s, %s", schema->noun,
                     schema->how_to_disable);
    else if (node->kind == NODE_TEXT && schema->shorthand)
        read_setting(reader, find_setting(schema, slice_of(schema->shorthand)), node, target);
    else
        report_error(reader->problems, node->position,
                     "expected the %s's settings here, as 'key: value' pairs such as '%s: ...'",
                     schema->noun, schema->items[0].name);
}
