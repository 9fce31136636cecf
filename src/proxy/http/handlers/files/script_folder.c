/* Refuses a FastCGI script whose folder is in fact a file, since PHP would run that file. By its
 * name alone, an upload with no extension looks like a folder, so this asks the disk. Where the
 * scripts are on another machine it finds nothing, and the request goes on. */
#include <errno.h>

#include "fastcgi/script.h"
#include "proxy/files/file_cache.h"
#include "proxy/http/handlers/files/rules.h"

/* One for each FastCGI pool that the route may reach. */
typedef ARRAY_OF(struct fastcgi_config) fastcgi_config_list;

struct folder_check {
    struct file_ref folder;
    size_t pools_tried;
};

/* The copy has only what chooses a script. */
static struct fastcgi_config copy_config(struct pipeline_builder *builder,
                                         const struct fastcgi_config *config)
{
    return (struct fastcgi_config){
        .root = ARENA_JOIN(builder->arena, config->root),
        .script = ARENA_JOIN(builder->arena, config->script),
        .index = ARENA_JOIN(builder->arena, config->index),
        .extensions = file_names_copy(builder, &config->extensions),
        .folders = file_names_copy(builder, &config->folders),
    };
}

static const void *compile(struct pipeline_builder *builder)
{
    size_t count = builder->route->fastcgi.count;
    fastcgi_config_list *pools = count > 0 ? arena_take(builder->arena, sizeof *pools) : NULL;
    if (!pools || !ARENA_ARRAY(builder->arena, *pools, count))
        return NULL;
    for (size_t i = 0; i < count; i++)
        pools->items[pools->count++] = copy_config(builder, builder->route->fastcgi.items[i]);
    return pools;
}

/* Such as "wp-admin/". With the final slash, the lookup of anything but a folder gives ENOTDIR. */
static struct slice folder_of_script(const struct fastcgi_config *pool, struct slice path,
                                     struct arena *arena)
{
    struct fastcgi_script script = fastcgi_find_script(pool, path, arena);
    if (script.status != SCRIPT_NAMED || arena->failed)
        return slice_of("");
    const char *last_slash = memrchr(script.name.data, '/', script.name.length);
    return slice_between(script.name.data + 1, last_slash + 1);
}

static enum end_reason find_refusal(struct exchange *exchange, const struct file_lookup *folder)
{
    if (folder->error == ENOTDIR || folder->error == ENAMETOOLONG)
        return REJECTED_NO_FILE;
    return folder->status == FILE_HAS_FAILED ? report_lookup(exchange, folder) : NOT_ENDED;
}

static enum stage_result run(struct exchange *exchange, const void *config, void **state)
{
    const fastcgi_config_list *pools = config;
    struct arena *arena = exchange_arena(exchange);
    struct slice target = exchange_message(exchange)->head.target;
    struct slice path = slice_split(&target, '?');
    if (path.length == 0 || !memchr(path.data + 1, '/', path.length - 1))
        return STAGE_NEXT;

    struct folder_check *check = *state;
    if (!check) {
        check = *state = arena_take(arena, sizeof *check);
        if (!check)
            return exchange_end(exchange, REJECTED_RESOURCES);
        *check = (struct folder_check){.folder = {.on_ready = exchange_wake, .owner = exchange}};
    }
    for (; check->pools_tried < pools->count; check->pools_tried++) {
        const struct fastcgi_config *pool = &pools->items[check->pools_tried];
        if (!check->folder.entry) {
            struct slice name = folder_of_script(pool, path, arena);
            if (name.length == 0)
                continue;
            if (!file_cache_get(exchange_worker(exchange), &check->folder,
                                pool->root.length > 0 ? pool->root : slice_of("/"), name, false))
                return exchange_end(exchange, REJECTED_RESOURCES);
        }
        const struct file_lookup *folder = file_ref_lookup(&check->folder);
        if (!folder)
            return STAGE_WAIT;
        enum end_reason refusal = find_refusal(exchange, folder);
        if (refusal != NOT_ENDED)
            return exchange_end(exchange, refusal);
        file_ref_release(&check->folder);
    }
    return STAGE_NEXT;
}

static void finish(struct exchange *exchange UNUSED, void *state, struct log_entry *entry UNUSED)
{
    file_ref_release(&((struct folder_check *)state)->folder);
}

const struct stage_kind script_folder_handler = {
    .name = "script_folder",
    .compile = compile,
    .run = run,
    .finish = finish,
};
