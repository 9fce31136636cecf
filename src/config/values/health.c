#include "config/values/health.h"

#include <ctype.h>

#include "config/values/values.h"

#define MAX_LOGIN_TEXT_LENGTH 4096
#define VARIABLE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Empty text counts as not set, so that a file can say "${PASSWORD:-}". */
static void read_login_text(struct reader *reader, const struct setting *setting,
                            const struct node *node, void *value)
{
    if (strlen(node->text) > MAX_LOGIN_TEXT_LENGTH)
        report_error(reader->problems, node->position, "%s has over %d bytes; use a shorter one",
                     setting->name, MAX_LOGIN_TEXT_LENGTH);
    else if (node->text[0] != '\0')
        *(const char **)value = arena_copy(reader->arena, slice_of(node->text));
}

const struct value_type login_text_type = {sizeof(char *), "monitor", false, read_login_text,
                                           write_string};

static void read_variable(struct reader *reader, const struct node_child *pair, void *item)
{
    const char *name = pair->key->text;
    *(const char **)item = "";
    if (name[0] == '\0' || isdigit((unsigned char)name[0]) ||
        name[strspn(name, VARIABLE_CHARACTERS)] != '\0')
        report_error(
            reader->problems, pair->key->position,
            "this is not a variable's name; use letters, digits and _, as in {NAME: value}");
    else if (slice_starts_with(slice_of(name), "EVENKEEL_"))
        report_error(reader->problems, pair->key->position,
                     "evenkeel sets the variables that start with EVENKEEL_; choose another name");
    else if (check_text_value(reader, pair))
        *(const char **)item =
            ARENA_JOIN(reader->arena, slice_of(name), SLICE("="), slice_of(pair->value->text)).data;
}

static void read_environment(struct reader *reader, const struct setting *setting,
                             const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(char *), read_variable);
}

static void write_environment(const struct setting *setting UNUSED, const void *value,
                              struct text *out)
{
    ARRAY_EACH (variable, *(const string_list *)value)
        text_printf(out, "%s\n", *variable);
}

const struct value_type environment_type = {sizeof(string_list), "{NAME: value}", true,
                                            read_environment, write_environment};
