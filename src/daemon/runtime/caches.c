#include "daemon/runtime/caches.h"

#include "daemon/runtime/cache_migration.h"

bool caches_start(const struct generation *generation, struct text *errors)
{
    ARRAY_EACH (cache, generation->caches) {
        if (cache_start(*cache))
            continue;
        text_printf(errors,
                    "cannot start a thread for cache '%s'; check the limits on memory, "
                    "descriptors and threads\n",
                    (*cache)->record.name);
        return false;
    }
    return true;
}

static const struct cache_config *config_of(const struct generation *generation,
                                            const struct cache *cache)
{
    ARRAY_EACH (each, generation->caches) {
        if (*each == cache)
            return &generation->config->caches.items[each - generation->caches.items];
    }
    return NULL;
}

static bool changes_folder(const struct cache *cache, const struct cache_config *config)
{
    return disk_would_change(&cache->disk, config ? config->dir : NULL,
                             config ? config->disk_size : 0);
}

static void do_nothing(void *unused UNUSED)
{
}

/* A cache cannot give up its folder during a purge, and another cache may be taking the folder
 * over. So wait until the maintenance thread has done all that it was asked before. */
static void await_purges(struct runtime *runtime, const struct generation *next)
{
    LIST_EACH (node, &runtime->caches.records) {
        struct cache *cache = RECORD_AT(node, struct cache);
        if (cache->disk.configured_path && changes_folder(cache, config_of(next, cache)))
            loop_call(&cache->maintenance, do_nothing, NULL);
    }
}

/* A partial list of migrations could hide that two routes disagree, so the cache gets all or
 * none. */
static void configure(struct cache *cache, const struct generation *generation,
                      const struct cache_config *config)
{
    const char *dir = config ? config->dir : NULL;
    struct text migrations = {0};
    cache_configure(cache, config);
    if (dir && changes_folder(cache, config)) /* only a new folder is migrated */
        cache_list_migrations(generation, cache, &migrations);
    if (cache->maintenance.has_thread)
        disk_set_path(&cache->disk, dir,
                      migrations.failed ? slice_of("") : text_slice(&migrations));
    text_free(&migrations);
}

/* Removed caches are handled first, since another cache may be taking over their folder. */
void caches_apply_config(struct runtime *runtime, const struct generation *next)
{
    await_purges(runtime, next);
    nanos began_at = clock_now();
    for (int are_listed = false; are_listed <= true; are_listed++) {
        LIST_EACH (node, &runtime->caches.records) {
            struct cache *cache = RECORD_AT(node, struct cache);
            const struct cache_config *config = config_of(next, cache);
            if ((config != NULL) == are_listed)
                configure(cache, next, config);
            disk_await_load(&cache->disk, began_at);
        }
    }
}

void caches_release_folders(struct runtime *runtime)
{
    ARRAY_EACH (cache, runtime->current->caches)
        disk_release(&(*cache)->disk);
}

void caches_reacquire_folders(struct runtime *runtime)
{
    ARRAY_EACH (cache, runtime->current->caches)
        disk_reacquire(&(*cache)->disk);
}

void caches_stop(struct runtime *runtime)
{
    LIST_EACH (node, &runtime->caches.records)
        cache_stop(RECORD_AT(node, struct cache));
}
