#include "config/yaml/variables.h"

#include <stdlib.h>

#define MIN_REDACTED_LENGTH 4

bool variables_add(struct variables *variables, const char *name, struct slice value)
{
    struct slice trimmed = slice_trim(value);
    if (trimmed.length < MIN_REDACTED_LENGTH || table_get(&variables->names, slice_of(name)))
        return true;
    if (variables->count == variables->capacity) {
        size_t capacity = MAX(8, 2 * variables->capacity);
        struct variable *items = reallocarray(variables->items, capacity, sizeof *items);
        if (!items)
            return false;
        variables->items = items;
        variables->capacity = capacity;
    }
    char *copy = strdup(name);
    if (!copy || !table_put(&variables->names, slice_of(copy), copy)) {
        free(copy);
        return false;
    }
    variables->items[variables->count++] = (struct variable){copy, trimmed};
    return true;
}

/* The variable with the longest value that `text` starts with, or NULL. Case is ignored, since
 * host names and methods are shown in their normal form. */
static const struct variable *variable_at(const struct variables *variables, struct slice text)
{
    const struct variable *found = NULL;
    ARRAY_EACH (variable, *variables) {
        struct slice start = {text.data, MIN(text.length, variable->value.length)};
        if (slice_equal_any_case(start, variable->value) &&
            (!found || variable->value.length > found->value.length))
            found = variable;
    }
    return found;
}

void variables_redact(const struct variables *variables, struct text *text, size_t start)
{
    if (variables->count == 0 || start >= text->length)
        return;
    struct text redacted = {0};
    for (struct slice rest = slice_from(text_slice(text), start); rest.length > 0;) {
        const struct variable *variable = variable_at(variables, rest);
        if (variable)
            text_printf(&redacted, "${%s}", variable->name);
        else
            text_add(&redacted, (struct slice){rest.data, 1});
        rest = slice_from(rest, variable ? variable->value.length : 1);
    }
    text_truncate(text, start);
    text_add(text, text_slice(&redacted));
    text->failed |= redacted.failed;
    text_free(&redacted);
}

void variables_free(struct variables *variables)
{
    ARRAY_EACH (variable, *variables)
        free(variable->name);
    free(variables->items);
    table_free(&variables->names);
    *variables = (struct variables){0};
}
