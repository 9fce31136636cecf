#include "config/yaml/environment.h"

#include <unistd.h>

#include "config/yaml/foreign_log_format.h"
#include "config/yaml/foreign_syntax.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define MAX_VALUE_LENGTH (1 << 20)

static void free_table(void *table)
{
    table_free(table);
}

/* Like getenv, which would scan the whole environment for each of a file's variables. */
static const char *find_variable(struct tree *tree, struct slice name)
{
    if (tree->environment)
        return table_get(tree->environment, name);
    struct table *table =
        arena_adopt(&tree->arena, arena_allocate(&tree->arena, 1, sizeof *table), free_table);
    if (!table)
        return NULL;
    for (char **entry = environ; entry && *entry; entry++) {
        char *equals = strchr(*entry, '=');
        if (equals && !table_get(table, slice_between(*entry, equals)))
            tree->arena.failed |= !table_put(table, slice_between(*entry, equals), equals + 1);
    }
    tree->environment = table;
    return table_get(table, name);
}

static void report_unset(const char *name, const struct node *node, struct problems *problems)
{
    struct text spelling = {0};
    if (spell_nginx_variable(slice_of(name), &spelling) ||
        spell_nginx_log_variable(slice_of(name), &spelling))
        report_error(
            problems, node->position,
            "%s is not set in the environment; for nginx's variable of that name, write %s", name,
            text_string(&spelling));
    else
        report_error(
            problems, node->position,
            "%s is not set in the environment; set it, or give a default as \"${%s:-default}\"",
            name, name);
    text_free(&spelling);
}

/* Expands one variable into `out`. `rest` is the text after the "${". Returns the text after the
 * "}", or NULL after reporting an error. */
static const char *add_variable(const char *rest, struct node *node, struct text *out,
                                struct tree *tree, struct problems *problems)
{
    const char *after_name = rest + strspn(rest, NAME_CHARACTERS);
    bool has_default = slice_starts_with(slice_of(after_name), ":-");
    const char *end = has_default ? strchr(after_name, '}') : after_name;
    if (after_name == rest || !end || *end != '}') {
        report_error(problems, node->position,
                     "this is no variable; write \"${NAME}\" or \"${NAME:-default}\", or $${ for a "
                     "plain ${");
        return NULL;
    }
    if (memmem(after_name, end - after_name, "${", 2)) {
        report_error(problems, node->position,
                     "a default cannot hold another variable; write it out");
        return NULL;
    }
    const char *name = ARENA_JOIN(&tree->arena, slice_between(rest, after_name)).data;
    const char *value = find_variable(tree, slice_of(name));
    if (has_default && (!value || !*value)) {
        text_add(out, slice_between(after_name + strlen(":-"), end));
    } else if (value) {
        text_add_string(out, value);
        node->variable = ARENA_JOIN(&tree->arena, SLICE("${"), slice_of(name), SLICE("}")).data;
        if (problems->is_redacted && !variables_add(&problems->variables, name, slice_of(value)))
            tree->arena.failed = true;
    } else {
        report_unset(name, node, problems);
        return NULL;
    }
    return end + 1;
}

static bool names_request_value(const char *rest)
{
    size_t length = strspn(rest, NAME_CHARACTERS);
    return length > 0 && rest[length] == '.';
}

/* Like add_variable, for a value of a request. Its offset in `out` is added to `offsets`. */
static const char *add_request_value(const char *rest, const struct node *node, struct text *out,
                                     struct text *offsets, struct problems *problems)
{
    const char *end = strchr(rest, '}');
    if (!end || memmem(rest, end - rest, "${", 2)) {
        report_error(problems, node->position,
                     "a value of a request ends with } and holds no other; write one such as "
                     "\"${client.ip}\", or $${ for a plain ${");
        return NULL;
    }
    text_add(offsets, (struct slice){(const char *)&out->length, sizeof out->length});
    text_add(out, slice_between(rest - strlen("${"), end + 1));
    return end + 1;
}

static void list_request_values(struct node *node, const struct text *offsets, struct arena *arena)
{
    size_t count = offsets->length / sizeof(size_t);
    if (count == 0 || arena->failed || !ARENA_ARRAY(arena, node->values, count))
        return;
    for (size_t i = 0; i < count; i++) {
        size_t offset;
        memcpy(&offset, offsets->data + i * sizeof offset, sizeof offset);
        const char *start = node->text + offset;
        node->values.items[node->values.count++] = slice_between(start, strchr(start, '}') + 1);
    }
}

void environment_expand(struct node *node, struct tree *tree, struct problems *problems)
{
    if (node->kind != NODE_TEXT || !node->text || !strstr(node->text, "${"))
        return;
    struct text out = {0};
    struct text offsets = {0};
    const char *rest = node->text;
    for (const char *start;
         rest && out.length <= MAX_VALUE_LENGTH && (start = strstr(rest, "${"));) {
        bool is_escaped = start > rest && start[-1] == '$';
        text_add(&out, slice_between(rest, start));
        rest = start + strlen("${");
        if (is_escaped)
            text_add_string(&out, "{");
        else if (names_request_value(rest))
            rest = add_request_value(rest, node, &out, &offsets, problems);
        else
            rest = add_variable(rest, node, &out, tree, problems);
    }
    if (out.length > MAX_VALUE_LENGTH)
        report_error(problems, node->position,
                     "its variables make this value over 1 MiB; use less");
    tree->arena.failed |= out.failed || offsets.failed;
    if (!rest || out.length > MAX_VALUE_LENGTH) {
        node->kind = NODE_INVALID;
    } else {
        node->text = ARENA_JOIN(&tree->arena, text_slice(&out), slice_of(rest)).data;
        list_request_values(node, &offsets, &tree->arena);
    }
    text_free(&out);
    text_free(&offsets);
}
