#include "config/yaml/merge.h"

#include <stdio.h>

#include "config/setting.h"

struct merger {
    struct arena *arena;
    struct problems *problems;
    const struct source *main_file;
    const struct source *bind_file; /* the file that has the current listener's `bind` */
};

/* What several files say under one key, in the order of the files. */
typedef ARRAY_OF(struct node_child) part_list;

/* Returns the one value that stands for the parts. */
typedef const struct node *merge_rule(struct merger *merger, part_list parts);

static bool has_key(part_list parts, const char *key)
{
    return strcmp(parts.items[0].key->text, key) == 0;
}

static const struct node *report_clash(struct merger *merger, part_list parts, const char *advice)
{
    struct position first = parts.items[0].key->position;
    for (size_t i = 1; i < parts.count; i++)
        report_error(merger->problems, parts.items[i].key->position,
                     "duplicate key '%s', first set at %s:%u; %s",
                     shown_name(merger->problems, parts.items[i].key), first.source->path,
                     first.line, advice);
    return parts.items[0].value;
}

static const struct node *set_once(struct merger *merger, part_list parts)
{
    return report_clash(merger, parts, "remove or rename one of them");
}

/* Returns a node without children but with space for `most`, or NULL. */
static struct node *create_node(struct merger *merger, enum node_kind kind,
                                struct position position, size_t most)
{
    struct node *node = arena_take(merger->arena, sizeof *node);
    if (!node)
        return NULL;
    *node = (struct node){kind, position, .text = ""};
    return ARENA_ARRAY(merger->arena, node->children, most) ? node : NULL;
}

static void add_child(struct node *parent, const struct node *key, const struct node *value)
{
    parent->children.items[parent->children.count++] = (struct node_child){key, value};
    if (value->variable)
        parent->variable = value->variable;
}

typedef ARRAY_OF(part_list) group_list;

/* Groups the pairs of the maps by key, in the order in which the keys first appear. */
static group_list group_by_key(struct arena *arena, part_list maps)
{
    size_t most = 0;
    ARRAY_EACH (map, maps)
        most += map->value->children.count;
    group_list groups;
    if (!ARENA_ARRAY(arena, groups, most))
        return groups;
    struct table by_key = {0};
    ARRAY_EACH (map, maps) {
        ARRAY_EACH (pair, map->value->children) {
            part_list *group = table_get(&by_key, slice_of(pair->key->text));
            if (!group) {
                group = &groups.items[groups.count++];
                arena->failed |= !table_put(&by_key, slice_of(pair->key->text), group);
            }
            group->count++;
        }
    }
    ARRAY_EACH (group, groups) {
        size_t count = group->count;
        ARENA_ARRAY(arena, *group, count);
    }
    for (size_t i = 0; i < maps.count && !arena->failed; i++) {
        ARRAY_EACH (pair, maps.items[i].value->children) {
            part_list *group = table_get(&by_key, slice_of(pair->key->text));
            group->items[group->count++] = *pair;
        }
    }
    table_free(&by_key);
    return arena->failed ? (group_list){0} : groups;
}

static const struct node *merge_maps(struct merger *merger, part_list maps, merge_rule *for_values)
{
    ARRAY_EACH (map, maps) {
        /* read_section reports the wrong kind of node. */
        if (maps.count == 1 || (map->value->kind != NODE_MAP && map->value->kind != NODE_EMPTY))
            return map->value;
    }
    group_list groups = group_by_key(merger->arena, maps);
    struct node *merged =
        create_node(merger, NODE_MAP, maps.items[0].value->position, groups.count);
    if (!merged)
        return maps.items[0].value;
    ARRAY_EACH (group, groups)
        add_child(merged, group->items[0].key, for_values(merger, *group));
    return merged;
}

/* One item may be written without a list. */
static size_t count_items(const struct node *list)
{
    return list->kind == NODE_LIST ? list->children.count : list->kind != NODE_EMPTY;
}

static const struct node *item_at(const struct node *list, size_t index)
{
    return list->kind == NODE_LIST ? list->children.items[index].value : list;
}

static struct node *create_list_for(struct merger *merger, part_list lists)
{
    size_t most = 0;
    ARRAY_EACH (list, lists)
        most += count_items(list->value);
    return create_node(merger, NODE_LIST, lists.items[0].value->position, most);
}

static const struct node *join_lists(struct merger *merger, part_list lists)
{
    struct node *joined = create_list_for(merger, lists);
    if (!joined)
        return lists.items[0].value;
    ARRAY_EACH (list, lists) {
        for (size_t i = 0; i < count_items(list->value); i++)
            add_child(joined, NULL, item_at(list->value, i));
    }
    return joined;
}

static const char *default_route_name(const struct merger *merger, const struct source *file,
                                      size_t index)
{
    char number[24];
    snprintf(number, sizeof number, "%zu", index + 1);
    if (file == merger->bind_file)
        return ARENA_JOIN(merger->arena, slice_of(number)).data;
    struct slice folder = source_folder(merger->main_file);
    bool is_below = strncmp(file->path, folder.data, folder.length) == 0;
    return ARENA_JOIN(merger->arena, slice_of(file->path + (is_below ? folder.length : 0)),
                      SLICE("#"), slice_of(number))
        .data;
}

/* A route is numbered within its own file, so that adding a site renames no other site's routes. */
static const struct node *named_route(struct merger *merger, const struct node *routes,
                                      size_t index)
{
    const struct node *route = item_at(routes, index);
    if ((route->kind != NODE_MAP && route->kind != NODE_EMPTY) || node_get(route, "name"))
        return route;
    struct node *copy = create_node(merger, NODE_MAP, route->position, route->children.count + 1);
    struct node *key = create_node(merger, NODE_TEXT, route->position, 0);
    struct node *name = create_node(merger, NODE_TEXT, route->position, 0);
    if (!copy || !key || !name)
        return route;
    key->text = "name";
    name->text = default_route_name(merger, route->position.source, index);
    ARRAY_EACH (pair, route->children)
        add_child(copy, pair->key, pair->value);
    add_child(copy, key, name);
    return copy;
}

static bool is_catch_all(const struct node *route)
{
    const struct node *match = node_get(route, "match");
    if (!match || match->children.count == 0)
        return true;
    const struct node *paths = node_get(match, "path");
    return paths && match->children.count == 1 && count_items(paths) == 1 &&
           strcmp(item_at(paths, 0)->text, "/**") == 0;
}

static size_t count_before_catch_all(const struct node *routes)
{
    size_t count = 0;
    while (count < count_items(routes) && !is_catch_all(item_at(routes, count)))
        count++;
    return count;
}

/* A file's catch-all goes behind the other files' routes, which it would otherwise hide. */
static const struct node *join_routes(struct merger *merger, part_list lists)
{
    struct node *joined = create_list_for(merger, lists);
    if (!joined)
        return lists.items[0].value;
    ARRAY_EACH (list, lists) {
        for (size_t i = 0, end = count_before_catch_all(list->value); i < end; i++)
            add_child(joined, NULL, named_route(merger, list->value, i));
    }
    ARRAY_EACH (list, lists) {
        for (size_t i = count_before_catch_all(list->value); i < count_items(list->value); i++)
            add_child(joined, NULL, named_route(merger, list->value, i));
    }
    return joined;
}

static const struct node *merge_tls_setting(struct merger *merger, part_list parts)
{
    return has_key(parts, "certificates") || has_key(parts, "acme") ? join_lists(merger, parts)
                                                                    : set_once(merger, parts);
}

static const struct node *merge_listener_setting(struct merger *merger, part_list parts)
{
    if (has_key(parts, "routes"))
        return join_routes(merger, parts);
    if (has_key(parts, "tls"))
        return merge_maps(merger, parts, merge_tls_setting);
    return report_clash(
        merger, parts,
        "set it in one file, since only a listener's routes, tls.certificates and tls.acme add up");
}

static const struct node *merge_listener(struct merger *merger, part_list parts)
{
    merger->bind_file = NULL;
    ARRAY_EACH (part, parts) {
        if (node_get(part->value, "bind"))
            merger->bind_file = part->key->position.source;
    }
    return merge_maps(merger, parts, merge_listener_setting);
}

static const struct node *merge_pool_setting(struct merger *merger, part_list parts)
{
    if (has_key(parts, "backends"))
        return join_lists(merger, parts);
    return report_clash(merger, parts, "set it in one file, since only a pool's backends add up");
}

/* Two sites that happen to give their pools one name must not get each other's requests. */
static const struct node *merge_pool(struct merger *merger, part_list parts)
{
    if (parts.items[0].key->position.source == merger->main_file)
        return merge_maps(merger, parts, merge_pool_setting);
    return report_clash(
        merger, parts,
        "rename one of them, or to make them one pool, name it under 'pools' in the main file too");
}

static const struct node *merge_top_setting(struct merger *merger, part_list parts)
{
    if (has_key(parts, "listeners"))
        return merge_maps(merger, parts, merge_listener);
    if (has_key(parts, "pools"))
        return merge_maps(merger, parts, merge_pool);
    ARRAY_EACH (setting, config_section) {
        if (setting->shape == SHAPE_NAMED && has_key(parts, setting->name))
            return merge_maps(merger, parts, set_once);
    }
    bool holds_anchors = slice_starts_with(slice_of(parts.items[0].key->text), "x-");
    return holds_anchors ? parts.items[0].value : set_once(merger, parts);
}

const struct node *merge_files(const struct node *const *roots, size_t count, struct arena *arena,
                               struct problems *problems)
{
    struct merger merger = {arena, problems, .main_file = roots[0]->position.source};
    part_list files;
    if (!ARENA_ARRAY(arena, files, count))
        return roots[0];
    for (; files.count < count; files.count++)
        files.items[files.count].value = roots[files.count];
    return merge_maps(&merger, files, merge_top_setting);
}
