#include "config/yaml/document.h"

#include <sys/stat.h>

#include "base/file_glob.h"
#include "base/table.h"
#include "config/yaml/merge.h"

#define MAX_INCLUDED_FILES 10000

struct includer {
    struct document *document;
    struct arena *arena;
    struct text roots; /* pointers to nodes */
    struct table seen_files;
};

void report_file_error(struct text *messages, const char *path, const char *message)
{
    text_add_printable(messages, slice_of(path));
    text_printf(messages, ": %s\n", message);
}

static bool mark_file_seen(struct includer *includer, const char *path)
{
    struct stat found;
    if (stat(path, &found) != 0)
        return true;
    uint64_t identity[] = {found.st_dev, found.st_ino};
    struct slice key =
        ARENA_JOIN(includer->arena, (struct slice){(char *)identity, sizeof identity});
    bool is_new = !table_get(&includer->seen_files, key);
    includer->arena->failed |= is_new && !table_put(&includer->seen_files, key, includer);
    return is_new;
}

static void free_source(void *source)
{
    text_free(&((struct source *)source)->text);
}

static void add_root(struct includer *includer, const struct node *root)
{
    text_add(&includer->roots, (struct slice){(const char *)&root, sizeof(const struct node *)});
}

static void include_file(struct includer *includer, const struct node *pattern, const char *path)
{
    struct document *document = includer->document;
    struct source *source = arena_adopt(
        includer->arena, arena_allocate(includer->arena, 1, sizeof *source), free_source);
    if (!source || !mark_file_seen(includer, path))
        return;
    struct text error = {0};
    const struct node *root = NULL;
    if (source_read(source, ARENA_JOIN(includer->arena, slice_of(path)).data, &error))
        root = tree_parse(&document->tree, source, &document->problems);
    else
        report_error(&document->problems, pattern->position, "%s: %s", path, text_string(&error));
    text_free(&error);
    if (node_get(root, "include"))
        report_error(&document->problems, node_get(root, "include")->position,
                     "an included file cannot include others; list them in the main file");
    else if (root && root->kind != NODE_MAP && root->kind != NODE_INVALID)
        report_error(
            &document->problems, root->position,
            "an included file has the keys of the main one, such as 'pools:'; start with one");
    else if (root && root->kind == NODE_MAP)
        add_root(includer, root);
}

/* Includes the files that one `include` item names. A glob may match nothing, but a plain name must
 * exist. */
static void include_pattern(struct includer *includer, const struct node *node)
{
    if (node->kind != NODE_TEXT)
        return; /* read_section reports the wrong kind of node */
    struct slice folder =
        node->text[0] == '/' ? slice_of("") : source_folder(node->position.source);
    if (!is_glob(node->text)) {
        include_file(includer, node,
                     ARENA_JOIN(includer->arena, folder, slice_of(node->text)).data);
        return;
    }
    glob_t found;
    if (!glob_below(folder, node->text, &found))
        report_error(&includer->document->problems, node->position,
                     "cannot list the files of '%s'; let the daemon's user read their folder",
                     node->text);
    else if (includer->seen_files.count + found.gl_pathc > MAX_INCLUDED_FILES)
        report_error(&includer->document->problems, node->position,
                     "at most %d files can be included; join some", MAX_INCLUDED_FILES);
    else
        for (size_t i = 0; i < found.gl_pathc; i++)
            include_file(includer, node, found.gl_pathv[i]);
    globfree(&found);
}

static void include_all(struct document *document, const struct node *patterns)
{
    struct includer includer = {document, .arena = &document->tree.arena};
    mark_file_seen(&includer, document->source.path);
    add_root(&includer, document->tree.root);
    include_pattern(&includer, patterns);
    ARRAY_EACH (item, patterns->children)
        include_pattern(&includer, item->value);
    includer.arena->failed |= includer.roots.failed;
    if (!includer.arena->failed)
        document->tree.root = merge_files((const struct node **)includer.roots.data,
                                          includer.roots.length / sizeof(const struct node *),
                                          includer.arena, &document->problems);
    text_free(&includer.roots);
    table_free(&includer.seen_files);
}

bool document_open(struct document *document, const char *path, struct text *messages)
{
    struct tree *tree = &document->tree;
    struct text error = {0};
    bool is_read = source_read(&document->source, path, &error);
    if (is_read)
        tree->root = tree_parse(tree, &document->source, &document->problems);
    else
        report_file_error(messages, path, text_string(&error));
    text_free(&error);
    if (node_get(tree->root, "include") && !tree->is_truncated)
        include_all(document, node_get(tree->root, "include"));

    if (tree->arena.failed)
        report_file_error(messages, path, "out of memory");
    else if (is_read && !tree->is_truncated && !tree->root)
        report_error(&document->problems, (struct position){1, 1, &document->source},
                     "the file is empty; it needs at least 'listeners' and 'pools'");
    return !tree->is_truncated && tree->root && !tree->arena.failed;
}

void document_close(struct document *document, struct text *messages)
{
    problems_flush(&document->problems, messages);
    variables_free(&document->problems.variables);
    arena_free(&document->tree.arena);
    text_free(&document->source.text);
}
