/* Describes each setting as a row of a table, and reads a YAML tree by those tables. Defaults,
 * error messages, diffs and the JSON Schema all come from the rows, so a new setting is one row in
 * schema/ and one field in a config struct. One thread at a time may use a reader. */
#pragma once

#include "config/config.h"
#include "config/yaml/tree.h"

struct reader {
    struct arena *arena; /* the configuration's */
    struct problems *problems;
    enum config_purpose purpose;
    X509_STORE *system_cas;           /* loaded when the first pool needs them */
    struct table *expanded;           /* the configuration's */
    const struct config_hooks *hooks; /* NULL with CONFIG_TO_INSPECT */
    unsigned used_values;             /* the set of the kinds of request value read so far */
};

struct setting;

struct value_type {
    size_t size;
    const char *example;
    bool reads_any_node; /* if false, `read` is given only text nodes */
    /* Parses the node into `value`. An invalid node is reported, and leaves `value` unchanged. */
    void (*read)(struct reader *, const struct setting *, const struct node *, void *value);
    void (*write)(const struct setting *, const void *value, struct text *out);
};

enum setting_shape {
    SHAPE_ONE,
    SHAPE_LIST,  /* an ARRAY_OF; the file may give one item without a list */
    SHAPE_NAMED, /* an ARRAY_OF sections, written as a map from their names */
};

struct setting {
    const char *name;
    size_t offset;
    enum setting_shape shape;
    const struct value_type *type; /* a setting has either `type` or `section` */
    const struct section_schema *section;
    const char *default_text; /* the default, as it would be written */
    bool required;
    bool secret;      /* a diff says only that the value changed */
    bool needs_http;  /* refused on a TCP listener */
    bool is_template; /* it may hold values of a request, such as ${client.ip} */
    int64_t min;
    int64_t max;
    const char *if_empty;       /* if set, an empty value is an error, with this advice */
    const char *zero_keyword;   /* a word that stands for "no number", such as off or auto */
    const char *const *choices; /* ends with NULL */
    const char *help;
};

struct section_schema {
    const char *noun;
    size_t size;
    const char *shorthand;      /* the key that is set when the section is written as plain text */
    const char *how_to_disable; /* the advice given when the section is written as "off" */
    const char *nested_under;   /* the key that holds it in a section of its own kind */
    bool is_switch;             /* the section's presence turns a feature on */
    bool ignores_x_keys;        /* keys that start with "x-" may hold YAML anchors */
    const struct setting *items;
    size_t count;
};

/* Any ARRAY_OF, for code that does not know the type of its items. */
struct any_array {
    char *items;
    size_t count;
};

extern const struct section_schema config_section;

static inline size_t setting_item_size(const struct setting *setting)
{
    return setting->section ? setting->section->size : setting->type->size;
}

/* Fills the zeroed struct at `target` from `node`. If `node` is NULL, sets only the defaults. */
void read_section(struct reader *reader, const struct section_schema *schema,
                  const struct node *node, void *target);

/* Fills an ARRAY_OF from a list of the setting's type, or from one item alone. */
void read_list(struct reader *reader, const struct setting *setting, const struct node *node,
               struct any_array *list);

/* Reads a map whose keys the operator chooses into an ARRAY_OF, with an item for each pair. */
void read_map(struct reader *reader, const struct setting *setting, const struct node *node,
              void *array, size_t item_size,
              void (*read_pair)(struct reader *, const struct node_child *pair, void *item));

/* Returns whether the pair's value is text, and reports an error if it is not. */
bool check_text_value(struct reader *reader, const struct node_child *pair);

/* Whether `map` has an unknown key that looks like `name`. Such a key is already reported as
 * unknown, so the caller need not report `name` as missing. */
bool is_misspelt_in(const struct section_schema *schema, const struct node *map, const char *name);

/* Reports "KEY: 'TEXT' ...", where the format gives the rest. */
PRINTF_LIKE(4)
void reject_value(struct reader *, const struct setting *, const struct node *, const char *, ...);

/* Reports "unknown WHAT 'NAME'". Suggests the most similar of `names`, or lists them if none is
 * similar. */
void report_unknown(struct problems *problems, struct position position, const char *what,
                    const char *name, const char *(*name_at)(const void *names, size_t index),
                    const void *names);

/* Whether the setting at `field` uses a ${VARIABLE}. Always false unless the configuration came
 * from config_load_redacted. */
bool is_expanded(const struct config *config, const void *field);

/* Checks and copies the name of a listener, pool, backend or limit. */
const char *read_name(struct reader *reader, const struct node *node);
