#include "config/yaml/document.h"

#include <errno.h>
#include <glob.h>
#include <sys/stat.h>

#include "base/table.h"
#include "config/values/values.h"

#define MAX_INCLUDED_FILES 10000

struct merger {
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

static bool mark_file_seen(struct merger *merger, const char *path)
{
    struct stat found;
    if (stat(path, &found) != 0)
        return true;
    uint64_t identity[] = {found.st_dev, found.st_ino};
    struct slice key = ARENA_JOIN(merger->arena, (struct slice){(char *)identity, sizeof identity});
    bool is_new = !table_get(&merger->seen_files, key);
    merger->arena->failed |= is_new && !table_put(&merger->seen_files, key, merger);
    return is_new;
}

static void free_source(void *source)
{
    text_free(&((struct source *)source)->text);
}

static void add_root(struct merger *merger, const struct node *root)
{
    text_add(&merger->roots, (struct slice){(const char *)&root, sizeof(const struct node *)});
}

static void include_file(struct merger *merger, const struct node *pattern, const char *path)
{
    struct document *document = merger->document;
    struct source *source =
        arena_adopt(merger->arena, arena_allocate(merger->arena, 1, sizeof *source), free_source);
    if (!source || !mark_file_seen(merger, path))
        return;
    struct text error = {0};
    const struct node *root = NULL;
    if (source_read(source, ARENA_JOIN(merger->arena, slice_of(path)).data, &error))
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
    else if (root)
        add_root(merger, root);
}

static void add_glob_escaped(struct text *pattern, struct slice folder)
{
    for (size_t i = 0; i < folder.length; i++) {
        text_add_string(pattern, strchr("*?[\\", folder.data[i]) ? "\\" : "");
        text_add(pattern, (struct slice){folder.data + i, 1});
    }
}

static int is_fatal(const char *path UNUSED, int error)
{
    return error != ENOENT && error != ENOTDIR;
}

/* Includes the files that one `include` item names. A glob may match nothing, but a plain name must
 * exist. */
static void include_pattern(struct merger *merger, const struct node *node)
{
    if (node->kind != NODE_TEXT)
        return; /* read_section reports the wrong kind of node */
    struct slice folder =
        node->text[0] == '/' ? slice_of("") : source_folder(node->position.source);
    if (!strpbrk(node->text, "*?[")) {
        include_file(merger, node, ARENA_JOIN(merger->arena, folder, slice_of(node->text)).data);
        return;
    }
    struct text pattern = {0};
    add_glob_escaped(&pattern, folder);
    text_add_string(&pattern, node->text);
    glob_t found;
    int status = glob(text_string(&pattern), 0, is_fatal, &found);
    if ((status != 0 && status != GLOB_NOMATCH) || pattern.failed)
        report_error(&merger->document->problems, node->position,
                     "cannot list the files of '%s'; let the daemon's user read their folder",
                     node->text);
    else if (status == 0 && merger->seen_files.count + found.gl_pathc > MAX_INCLUDED_FILES)
        report_error(&merger->document->problems, node->position,
                     "at most %d files can be included; join some", MAX_INCLUDED_FILES);
    else
        for (size_t i = 0; status == 0 && i < found.gl_pathc; i++)
            include_file(merger, node, found.gl_pathv[i]);
    globfree(&found);
    text_free(&pattern);
}

static bool holds_named_sections(const char *key)
{
    ARRAY_EACH (setting, config_section) {
        if (strcmp(setting->name, key) == 0)
            return setting->shape == SHAPE_NAMED;
    }
    return false;
}

static const struct node *merge(struct merger *merger, const struct node *const *maps, size_t count,
                                bool is_top);

static const struct node *merge_under(struct merger *merger, const struct node *const *maps,
                                      size_t count, const char *key)
{
    const struct node **values = arena_allocate(merger->arena, count, sizeof(const struct node *));
    size_t found = 0;
    for (size_t i = 0; values && i < count; i++) {
        const struct node *value = node_get(maps[i], key);
        if (value && value->kind != NODE_MAP && value->kind != NODE_EMPTY)
            return value; /* read_section reports the wrong kind of node */
        if (value)
            values[found++] = value;
    }
    return found > 0 ? merge(merger, values, found, false) : node_get(maps[0], key);
}

static const struct node *merge(struct merger *merger, const struct node *const *maps, size_t count,
                                bool is_top)
{
    size_t max = 0;
    for (size_t i = 0; i < count; i++)
        max += maps[i]->children.count;
    struct node *merged = arena_allocate(merger->arena, 1, sizeof *merged);
    if (!merged || !ARENA_ARRAY(merger->arena, merged->children, max))
        return maps[0];
    *merged = (struct node){NODE_MAP, maps[0]->position, .text = "", .children = merged->children};
    struct table keys = {0};
    for (size_t i = 0; i < count; i++) {
        ARRAY_EACH (pair, maps[i]->children) {
            const char *key = pair->key->text;
            const struct node *earlier = table_get(&keys, slice_of(key));
            bool adds_up = is_top && holds_named_sections(key);
            if (earlier && !adds_up && !(is_top && slice_starts_with(slice_of(key), "x-")))
                report_error(&merger->document->problems, pair->key->position,
                             "duplicate key '%s', first set at %s:%u; remove or rename one of them",
                             key, earlier->position.source->path, earlier->position.line);
            if (earlier)
                continue;
            merger->arena->failed |= !table_put(&keys, slice_of(key), (void *)pair->key);
            merged->children.items[merged->children.count++] = (struct node_child){
                pair->key, adds_up ? merge_under(merger, maps + i, count - i, key) : pair->value};
        }
    }
    table_free(&keys);
    return merged;
}

static void include_all(struct document *document, const struct node *patterns)
{
    struct merger merger = {document, .arena = &document->tree.arena};
    mark_file_seen(&merger, document->source.path);
    add_root(&merger, document->tree.root);
    include_pattern(&merger, patterns);
    ARRAY_EACH (item, patterns->children)
        include_pattern(&merger, item->value);
    merger.arena->failed |= merger.roots.failed;
    if (!merger.arena->failed)
        document->tree.root = merge(&merger, (const struct node **)merger.roots.data,
                                    merger.roots.length / sizeof(const struct node *), true);
    text_free(&merger.roots);
    table_free(&merger.seen_files);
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
