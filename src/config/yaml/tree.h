/* Parses a YAML document into a tree. Follows aliases, applies "<<" merge keys and reports
 * duplicate keys. One thread at a time. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "config/problems.h"

#define TREE_MAX_DEPTH 64
#define TREE_MAX_NODES 1000000

enum node_kind {
    NODE_EMPTY, /* nothing, ~ or null */
    NODE_TEXT,
    NODE_LIST,
    NODE_MAP,
    NODE_INVALID, /* already reported, so readers skip it without a message */
};

struct node_child {
    const struct node *key; /* NULL in a list; otherwise always text */
    const struct node *value;
};

struct node {
    enum node_kind kind;
    struct position position;
    bool is_plain;         /* text without quotes */
    size_t expanded_nodes; /* how many nodes this stands for, once aliases are followed */
    const char *text;      /* never NULL */
    const char *variable;  /* "${NAME}" of the last variable expanded in it or below it, or NULL */
    ARRAY_OF(struct node_child) children;
    ARRAY_OF(struct slice) values; /* the parts of `text` that name a value of a request */
};

struct tree {
    struct arena arena;
    const struct node *root; /* NULL if there is no document */
    bool is_truncated;       /* an error stopped the parser; `root` has what came before it */
    size_t expanded_nodes;
    struct table *environment; /* values by name; NULL until a variable is expanded */
};

/* Adds a file's nodes to the tree, which starts zeroed, and returns their root or NULL. */
const struct node *tree_parse(struct tree *tree, const struct source *source,
                              struct problems *problems);

/* Returns a value as a message may quote it. A redacted message gets the name of the value's
 * variable, or "..." if the value has none. */
const char *shown_value(const struct problems *problems, const struct node *node);

/* Like shown_value, for a key or a name. A redacted message may quote one that is a single plain
 * word and comes from no variable. */
const char *shown_name(const struct problems *problems, const struct node *node);

/* The value under `key`, or NULL. `map` may be NULL or any kind of node. */
const struct node *node_get(const struct node *map, const char *key);

/* Whether `text` is one of YAML's words for true, or for false, in any case. */
bool means_yes(const char *text);
bool means_no(const char *text);
