#include "config/yaml/tree.h"

#include <stdlib.h>
#include <yaml.h>

#include "base/table.h"
#include "config/yaml/environment.h"
#include "config/yaml/foreign_log_format.h"
#include "config/yaml/foreign_syntax.h"
#include "config/yaml/syntax_error.h"

#define STANDARD_TAGS "tag:yaml.org,2002:"
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
/* A long text counts as several nodes, so that many aliases of it reach TREE_MAX_NODES. */
#define TEXT_BYTES_PER_NODE 64

struct builder {
    yaml_parser_t parser;
    yaml_event_t event;
    const struct source *source;
    struct problems *problems;
    struct tree *tree;
    struct arena *arena; /* the tree's */
    struct table anchors;
    size_t expanded_nodes;
    bool is_at_key;
    bool is_in_opaque_value;
    bool is_at_log_template;
    bool stopped;
};

/* The children of a list or map that is still being read. */
struct siblings {
    struct node_child *items;
    size_t count;
    size_t capacity;
    struct table keys;
};

static const struct node invalid_node = {
    .kind = NODE_INVALID, .position = {1, 1, NULL}, .text = ""};

static struct position current_position(const struct builder *builder)
{
    return (struct position){builder->event.start_mark.line + 1,
                             builder->event.start_mark.column + 1, builder->source};
}

static const struct node *out_of_memory(struct builder *builder)
{
    builder->arena->failed = true;
    builder->stopped = true;
    return &invalid_node;
}

static bool advance(struct builder *builder)
{
    yaml_event_delete(&builder->event);
    if (!builder->stopped && !yaml_parser_parse(&builder->parser, &builder->event)) {
        report_syntax_error(builder->problems, builder->source, &builder->parser);
        builder->stopped = true;
    }
    return !builder->stopped;
}

static void count_nodes(struct builder *builder, size_t count)
{
    builder->expanded_nodes += count;
    if (builder->expanded_nodes <= TREE_MAX_NODES)
        return;
    report_error(builder->problems, current_position(builder),
                 "the file holds more than %d values once its aliases are expanded; use fewer "
                 "aliases within aliases",
                 TREE_MAX_NODES);
    builder->stopped = true;
}

static bool check_tag(struct builder *builder, const yaml_char_t *yaml_tag)
{
    static const char *const harmless[] = {"str", "int", "float", "bool", "null", "seq", "map"};
    const char *tag = (const char *)yaml_tag;
    if (!tag)
        return true;
    for (size_t i = 0; i < LENGTH_OF(harmless) && slice_starts_with(slice_of(tag), STANDARD_TAGS);
         i++) {
        if (strcmp(tag + strlen(STANDARD_TAGS), harmless[i]) == 0)
            return true;
    }
    report_error(builder->problems, current_position(builder),
                 "YAML reads '%s' as a tag, and tags are not supported; put the value in quotes",
                 shown_text(builder->problems, slice_of(tag)).data);
    return false;
}

static const char *copy_anchor(struct builder *builder, const yaml_char_t *anchor)
{
    return anchor ? arena_copy(builder->arena, slice_of((const char *)anchor)) : NULL;
}

/* An anchor is registered only once its node is complete, so no alias can make a cycle. */
static const struct node *store_node(struct builder *builder, struct node value, const char *anchor)
{
    struct node *node = arena_allocate(builder->arena, 1, sizeof *node);
    if (builder->arena->failed || (anchor && !table_put(&builder->anchors, slice_of(anchor), node)))
        return out_of_memory(builder);
    *node = value;
    return node;
}

static const struct node *read_alias(struct builder *builder)
{
    const char *name = (const char *)builder->event.data.alias.anchor;
    const struct node *node = table_get(&builder->anchors, slice_of(name));
    if (!node) {
        name = shown_text(builder->problems, slice_of(name)).data;
        report_error(builder->problems, current_position(builder),
                     "YAML reads '*%s' as an alias, but no anchor &%s is complete above it; define "
                     "one, or put the value in quotes",
                     name, name);
        return &invalid_node;
    }
    count_nodes(builder, node->expanded_nodes);
    return node;
}

static bool is_null_scalar(struct slice text)
{
    return text.length == 0 || slice_is(text, "~") || slice_is_any_case(text, "null");
}

static const struct node *read_scalar(struct builder *builder)
{
    const typeof(builder->event.data.scalar) *scalar = &builder->event.data.scalar;
    struct slice text = {(const char *)scalar->value, scalar->length};
    struct node node = {
        .kind = NODE_TEXT,
        .position = current_position(builder),
        .is_plain = scalar->style == YAML_PLAIN_SCALAR_STYLE,
        .expanded_nodes = 1 + text.length / TEXT_BYTES_PER_NODE,
        .text = arena_copy(builder->arena, text),
    };
    if (node.is_plain && is_null_scalar(text))
        node.kind = NODE_EMPTY;
    if (!check_tag(builder, scalar->tag))
        node.kind = NODE_INVALID;
    if (memchr(text.data, '\0', text.length)) {
        report_error(builder->problems, node.position, "this text holds a NUL; remove it");
        node.kind = NODE_INVALID;
    }
    if (builder->is_at_log_template && node.kind == NODE_TEXT)
        warn_of_foreign_log_format(builder->problems, node.position, text);
    else if (!builder->is_at_key && !builder->is_in_opaque_value && node.kind == NODE_TEXT)
        warn_of_foreign_syntax(builder->problems, node.position, text);
    if (!builder->is_at_key)
        environment_expand(&node, builder->tree, builder->problems);
    count_nodes(builder, node.expanded_nodes);
    return store_node(builder, node, copy_anchor(builder, scalar->anchor));
}

static void append(struct builder *builder, struct siblings *siblings, struct node_child child)
{
    if (siblings->count == siblings->capacity) {
        size_t capacity = MAX(8, siblings->capacity * 2);
        struct node_child *items = reallocarray(siblings->items, capacity, sizeof *items);
        if (!items) {
            out_of_memory(builder);
            return;
        }
        siblings->items = items;
        siblings->capacity = capacity;
    }
    siblings->items[siblings->count++] = child;
    if (child.key && !table_put(&siblings->keys, slice_of(child.key->text), (void *)child.key))
        out_of_memory(builder);
}

static void add_pair(struct builder *builder, struct siblings *siblings, struct node_child pair)
{
    const struct node *earlier = table_get(&siblings->keys, slice_of(pair.key->text));
    if (pair.key->kind == NODE_INVALID)
        return;
    if (pair.key->kind == NODE_LIST || pair.key->kind == NODE_MAP)
        report_error(builder->problems, pair.key->position,
                     "YAML reads this as a list or map used as a key; put the value in quotes");
    else if (earlier)
        report_error(builder->problems, pair.key->position,
                     "duplicate key '%s', first set on line %u; remove or rename one of them",
                     shown_name(builder->problems, pair.key), earlier->position.line);
    else
        append(builder, siblings, pair);
}

static void merge_map(struct builder *builder, struct siblings *siblings, const struct node *map)
{
    if (map->kind != NODE_MAP) {
        if (map->kind != NODE_INVALID)
            report_error(builder->problems, map->position,
                         "'<<' merges maps; give it an alias of one, or a list of such aliases");
        return;
    }
    ARRAY_EACH (pair, map->children) {
        if (!table_get(&siblings->keys, slice_of(pair->key->text)))
            append(builder, siblings, *pair);
    }
}

static void merge(struct builder *builder, struct siblings *siblings, const struct node *from)
{
    if (from->kind != NODE_LIST) {
        merge_map(builder, siblings, from);
        return;
    }
    ARRAY_EACH (item, from->children)
        merge_map(builder, siblings, item->value);
}

static const struct node *read_node(struct builder *builder, unsigned depth);

static void read_items(struct builder *builder, struct siblings *siblings, unsigned depth)
{
    while (advance(builder) && builder->event.type != YAML_SEQUENCE_END_EVENT)
        append(builder, siblings, (struct node_child){.value = read_node(builder, depth)});
}

/* Whether a key holds the access log's template, or is how nginx or HAProxy would name it. */
static bool is_log_template(const char *key)
{
    return strcmp(key, "template") == 0 || strcmp(key, "log_format") == 0 ||
           strcmp(key, "log-format") == 0;
}

/* Whether a key holds a password or another program's text. A $ or a % is no mistake there, and a
 * warning about it would quote the secret. */
static bool has_opaque_value(const char *key)
{
    static const char *const keys[] = {"password", "sentinel_password", "secret", "command", "env",
                                       "steps"};
    for (size_t i = 0; i < LENGTH_OF(keys); i++) {
        if (strcmp(key, keys[i]) == 0)
            return true;
    }
    return false;
}

static void read_pairs(struct builder *builder, struct siblings *siblings, unsigned depth)
{
    struct siblings merges = {0};
    bool is_map_opaque = builder->is_in_opaque_value;
    while (advance(builder) && builder->event.type != YAML_MAPPING_END_EVENT) {
        builder->is_at_key = true;
        struct node_child pair = {.key = read_node(builder, depth)};
        builder->is_at_key = false;
        if (!advance(builder))
            break;
        builder->is_in_opaque_value = is_map_opaque || has_opaque_value(pair.key->text);
        builder->is_at_log_template = builder->event.type == YAML_SCALAR_EVENT &&
                                      !builder->is_in_opaque_value &&
                                      is_log_template(pair.key->text);
        pair.value = read_node(builder, depth);
        builder->is_at_log_template = false;
        builder->is_in_opaque_value = is_map_opaque;
        if (pair.key->is_plain && strcmp(pair.key->text, "<<") == 0)
            append(builder, &merges, (struct node_child){.value = pair.value});
        else
            add_pair(builder, siblings, pair);
    }
    /* Merges come last, because a map's own keys win wherever the "<<" key stands. */
    ARRAY_EACH (from, merges)
        merge(builder, siblings, from->value);
    free(merges.items);
}

static const struct node *read_collection(struct builder *builder, enum node_kind kind,
                                          const char *anchor, unsigned depth)
{
    struct node node = {.kind = kind, .position = current_position(builder), .text = ""};
    if (depth == TREE_MAX_DEPTH) {
        report_error(builder->problems, node.position,
                     "lists and maps are nested more than %d deep; no setting needs that",
                     TREE_MAX_DEPTH);
        builder->stopped = true;
        return &invalid_node;
    }
    size_t nodes_before = builder->expanded_nodes++;
    struct siblings siblings = {0};
    (kind == NODE_LIST ? read_items : read_pairs)(builder, &siblings, depth + 1);

    node.expanded_nodes = builder->expanded_nodes - nodes_before;
    ARRAY_EACH (child, siblings)
        node.variable = child->value->variable ? child->value->variable : node.variable;
    node.children.count = siblings.count;
    node.children.items = arena_allocate(builder->arena, siblings.count, sizeof *siblings.items);
    if (node.children.items && siblings.items)
        memcpy(node.children.items, siblings.items, siblings.count * sizeof *siblings.items);
    free(siblings.items);
    table_free(&siblings.keys);
    return store_node(builder, node, anchor);
}

static const struct node *read_node(struct builder *builder, unsigned depth)
{
    const yaml_event_t *event = &builder->event;
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        return read_alias(builder);
    case YAML_SEQUENCE_START_EVENT:
        check_tag(builder, event->data.sequence_start.tag);
        return read_collection(builder, NODE_LIST,
                               copy_anchor(builder, event->data.sequence_start.anchor), depth);
    case YAML_MAPPING_START_EVENT:
        check_tag(builder, event->data.mapping_start.tag);
        return read_collection(builder, NODE_MAP,
                               copy_anchor(builder, event->data.mapping_start.anchor), depth);
    default:
        return read_scalar(builder);
    }
}

/* Empty documents are skipped, since templates often leave a stray "---". */
static const struct node *read_only_document(struct builder *builder)
{
    const struct node *root = NULL;
    while (advance(builder) && builder->event.type != YAML_STREAM_END_EVENT) {
        struct position start = current_position(builder);
        if (builder->event.type != YAML_DOCUMENT_START_EVENT || !advance(builder))
            continue;
        const struct node *node = read_node(builder, 0);
        if (node->kind == NODE_EMPTY)
            continue;
        if (root)
            report_error(builder->problems, start,
                         "a second YAML document starts here; remove the '---' to join the two");
        else
            root = node;
    }
    return root;
}

const struct node *tree_parse(struct tree *tree, const struct source *source,
                              struct problems *problems)
{
    problems->source = source;
    struct builder builder = {.source = source,
                              .problems = problems,
                              .tree = tree,
                              .arena = &tree->arena,
                              .expanded_nodes = tree->expanded_nodes};
    if (!yaml_parser_initialize(&builder.parser)) {
        tree->arena.failed = true;
        return NULL;
    }
    yaml_parser_set_input_string(&builder.parser, (const unsigned char *)text_string(&source->text),
                                 source->text.length);
    const struct node *root = read_only_document(&builder);
    tree->is_truncated |= builder.stopped;
    tree->expanded_nodes = builder.expanded_nodes;
    yaml_event_delete(&builder.event);
    yaml_parser_delete(&builder.parser);
    table_free(&builder.anchors);
    return root;
}

const char *shown_value(const struct problems *problems, const struct node *node)
{
    if (problems->is_redacted && node->variable)
        return node->variable;
    return shown_text(problems, slice_of(node->text)).data;
}

const char *shown_name(const struct problems *problems, const struct node *node)
{
    bool is_word = !node->variable && node->text[strspn(node->text, WORD_CHARACTERS)] == '\0';
    return is_word ? node->text : shown_value(problems, node);
}

const struct node *node_get(const struct node *map, const char *key)
{
    if (!map || map->kind != NODE_MAP)
        return NULL;
    ARRAY_EACH (pair, map->children) {
        if (strcmp(pair->key->text, key) == 0)
            return pair->value;
    }
    return NULL;
}

bool means_yes(const char *text)
{
    return strcasecmp(text, "true") == 0 || strcasecmp(text, "yes") == 0 ||
           strcasecmp(text, "on") == 0;
}

bool means_no(const char *text)
{
    return strcasecmp(text, "false") == 0 || strcasecmp(text, "no") == 0 ||
           strcasecmp(text, "off") == 0;
}
