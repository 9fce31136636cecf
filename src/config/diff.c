#include "config/diff.h"

#include "base/table.h"
#include "config/setting.h"
#include "config/values/values.h"

struct differ {
    const struct config *old;
    const struct config *new;
    bool is_public;
    struct text path;
    struct text *out;
    struct text old_value;
    struct text new_value;
};

static void diff_section(struct differ *differ, const struct section_schema *schema,
                         const char *old, const char *new);

/* Appends `name` to the path of the current setting, and returns the path's length before that. */
static size_t enter(struct differ *differ, const char *name)
{
    size_t length = differ->path.length;
    text_printf(&differ->path, "%s%s", length > 0 ? "." : "", name);
    return length;
}

static void add_change(struct differ *differ, const char *what)
{
    text_printf(differ->out, "%s: %s\n", text_string(&differ->path), what);
}

static void write_setting(const struct setting *setting, const void *field, struct text *out)
{
    text_truncate(out, 0);
    if (setting->shape == SHAPE_ONE) {
        setting->type->write(setting, field, out);
        return;
    }
    const struct any_array *list = field;
    for (size_t i = 0; i < list->count; i++) {
        text_add_string(out, i > 0 ? ", " : "");
        setting->type->write(setting, list->items + i * setting->type->size, out);
    }
}

static void add_shown(struct text *out, const struct text *value)
{
    text_add_printable(out, value->length > 0 ? text_slice(value) : slice_of("(none)"));
}

/* A question mark may begin a URL's query, and an at sign may end its password. */
static bool may_hold_token(const struct setting *setting, const struct text *value)
{
    return setting->is_template || setting->type == &bytes_type ||
           slice_length_before(text_slice(value), "?@") < value->length;
}

static void diff_value(struct differ *differ, const struct setting *setting, const void *old,
                       const void *new)
{
    write_setting(setting, old, &differ->old_value);
    write_setting(setting, new, &differ->new_value);
    if (slice_equal(text_slice(&differ->old_value), text_slice(&differ->new_value)))
        return;
    if (setting->secret || is_expanded(differ->old, old) || is_expanded(differ->new, new) ||
        (differ->is_public && (may_hold_token(setting, &differ->old_value) ||
                               may_hold_token(setting, &differ->new_value)))) {
        add_change(differ, "changed");
        return;
    }
    text_printf(differ->out, "%s: ", text_string(&differ->path));
    add_shown(differ->out, &differ->old_value);
    text_add_string(differ->out, " -> ");
    add_shown(differ->out, &differ->new_value);
    text_add_string(differ->out, "\n");
}

static const char *name_of(const char *section)
{
    return ((const struct section *)section)->name;
}

static void add_section_change(struct differ *differ, const char *section, const char *what)
{
    size_t length = enter(differ, name_of(section));
    add_change(differ, what);
    text_truncate(&differ->path, length);
}

static void diff_by_name(struct differ *differ, const struct setting *setting,
                         const struct any_array *old, const struct any_array *new)
{
    size_t size = setting->section->size;
    struct table unmatched = {0};
    for (size_t i = 0; i < old->count; i++)
        differ->out->failed |=
            !table_put(&unmatched, slice_of(name_of(old->items + i * size)), old->items + i * size);

    const char *last_match = NULL;
    bool is_reordered = false;
    for (size_t i = 0; i < new->count; i++) {
        const char *item = new->items + i *size;
        const char *match = table_get(&unmatched, slice_of(name_of(item)));
        if (!match) {
            add_section_change(differ, item, "added");
            continue;
        }
        is_reordered |= last_match && match < last_match;
        last_match = match;
        table_remove(&unmatched, slice_of(name_of(item)));
        size_t length = enter(differ, name_of(item));
        diff_section(differ, setting->section, match, item);
        text_truncate(&differ->path, length);
    }
    for (size_t i = 0; i < old->count; i++) {
        if (table_get(&unmatched, slice_of(name_of(old->items + i * size))))
            add_section_change(differ, old->items + i * size, "removed");
    }
    if (is_reordered && setting->shape == SHAPE_LIST)
        add_change(differ, "reordered");
    table_free(&unmatched);
}

static void diff_setting(struct differ *differ, const struct setting *setting, const void *old,
                         const void *new)
{
    if (!setting->section) {
        diff_value(differ, setting, old, new);
    } else if (setting->shape != SHAPE_ONE) {
        diff_by_name(differ, setting, old, new);
    } else {
        bool was_present = ((const struct section *)old)->is_present;
        bool is_present = ((const struct section *)new)->is_present;
        if (setting->section->is_switch && was_present != is_present)
            add_change(differ, is_present ? "added" : "removed");
        else
            diff_section(differ, setting->section, old, new);
    }
}

static void diff_section(struct differ *differ, const struct section_schema *schema,
                         const char *old, const char *new)
{
    ARRAY_EACH (setting, *schema) {
        size_t length = enter(differ, setting->name);
        diff_setting(differ, setting, old + setting->offset, new + setting->offset);
        text_truncate(&differ->path, length);
    }
}

/* Replaces the values of variables in the finished diff, since a name or a default may be derived
 * from a setting that uses a variable. */
static void redact(const struct config *old, const struct config *new, struct text *out,
                   size_t start)
{
    struct variables both = {0};
    bool has_all = true;
    ARRAY_EACH (variable, old->variables)
        has_all &= variables_add(&both, variable->name, variable->value);
    ARRAY_EACH (variable, new->variables)
        has_all &= variables_add(&both, variable->name, variable->value);
    if (has_all)
        variables_redact(&both, out, start);
    else
        text_truncate(out, start);
    out->failed |= !has_all;
    variables_free(&both);
}

static void diff(const struct config *old, const struct config *new, bool is_public,
                 struct text *out)
{
    struct differ differ = {old, new, is_public, .out = out};
    size_t start = out->length;
    diff_section(&differ, &config_section, (const char *)old, (const char *)new);
    redact(old, new, out, start);
    out->failed |= differ.path.failed || differ.old_value.failed || differ.new_value.failed;
    text_free(&differ.path);
    text_free(&differ.old_value);
    text_free(&differ.new_value);
}

void config_diff(const struct config *old, const struct config *new, struct text *out)
{
    diff(old, new, false, out);
}

void config_diff_public(const struct config *old, const struct config *new, struct text *out)
{
    diff(old, new, true, out);
}
