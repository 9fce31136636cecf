/* Settings as rows of a table. Reading, defaults, errors and the difference of two files are all
 * derived from the rows, so a new setting is one row of a schema file and one field in config.h. */
#pragma once

#include "config/config.h"
#include "config/yaml/tree.h"

struct reader {
    struct arena *arena; /* the configuration's */
    struct problems *problems;
    enum config_purpose purpose;
    X509_STORE *system_cas;           /* once a pool has needed them */
    struct table *expanded;           /* the configuration's */
    const struct config_hooks *hooks; /* NULL with CONFIG_TO_INSPECT */
};

struct setting;

struct value_type {
    size_t size;
    const char *example;
    bool reads_any_node; /* otherwise `read` is given only text */
    /* Reports what is wrong, and then leaves `value` as it was. */
    void (*read)(struct reader *, const struct setting *, const struct node *, void *value);
    void (*write)(const struct setting *, const void *value, struct text *out);
};

enum setting_shape {
    SHAPE_ONE,
    SHAPE_LIST,  /* an ARRAY_OF; one item alone is accepted */
    SHAPE_NAMED, /* an ARRAY_OF sections, written as a map from their names */
};

struct setting {
    const char *name;
    size_t offset;
    enum setting_shape shape;
    const struct value_type *type; /* or else */
    const struct section_schema *section;
    const char *default_text; /* the default, as it would be written */
    bool required;
    bool secret;     /* never shown */
    bool needs_http; /* of a listener */
    int64_t min;
    int64_t max;
    const char *if_empty;       /* why it may not be written with nothing in it */
    const char *zero_keyword;   /* a word that stands for "no number", such as off or auto */
    const char *const *choices; /* ends with NULL */
    const char *help;
};

struct section_schema {
    const char *noun;
    size_t size;
    const char *shorthand;      /* the key that plain text in place of the map stands for */
    const char *how_to_disable; /* for someone who writes "off" in its place */
    bool is_switch;             /* its mere presence turns a feature on */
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

/* Fills the zeroed struct at `target` from `node`; with NULL, from the defaults alone. */
void read_section(struct reader *reader, const struct section_schema *schema,
                  const struct node *node, void *target);

/* Fills an ARRAY_OF from a list of the setting's type, or from one item alone. */
void read_list(struct reader *reader, const struct setting *setting, const struct node *node,
               struct any_array *list);

/* For a map whose keys the operator chooses: fills an ARRAY_OF with an item for each pair. */
void read_map(struct reader *reader, const struct setting *setting, const struct node *node,
              void *array, size_t item_size,
              void (*read_pair)(struct reader *, const struct node_child *pair, void *item));

/* Reports it if the pair's value is not text. */
bool check_text_value(struct reader *reader, const struct node_child *pair);

/* A key that is only misspelt has been reported as unknown, and is not missing as well. */
bool is_misspelt_in(const struct section_schema *schema, const struct node *map, const char *name);

/* Reports "KEY: 'TEXT' ...", where the format gives the rest. */
PRINTF_LIKE(4)
void reject_value(struct reader *, const struct setting *, const struct node *, const char *, ...);

/* Reports "unknown WHAT 'NAME'" with the nearest of `names`, or else with a list of them. */
void report_unknown(struct problems *problems, struct position position, const char *what,
                    const char *name, const char *(*name_at)(const void *names, size_t index),
                    const void *names);

/* Whether a variable went into the setting at `field` of a redacted configuration. */
bool is_expanded(const struct config *config, const void *field);

/* Checks and copies the name of a listener, pool, backend or limit. */
const char *read_name(struct reader *reader, const struct node *node);
