#include "daemon/runtime/caches.h"

#include "daemon/runtime/cache_migration.h"

/* A disk cache that takes longer than this goes on loading while traffic is served. */
#define FOLDER_LOAD_TIMEOUT (3 * SECOND)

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

/* A partial list of migrations could hide that two routes disagree, so the cache gets all or
 * none. */
static void configure(struct cache *cache, const struct generation *generation,
                      const struct cache_config *config)
{
    const char *dir = config ? config->dir : NULL;
    struct text migrations = {0};
    cache_configure(cache, config);
    const char *old_dir = cache->disk.configured_path;
    if (dir && !(old_dir && strcmp(dir, old_dir) == 0)) /* only a new folder is migrated */
        cache_list_migrations(generation, cache, &migrations);
    if (cache->maintenance.has_thread)
        disk_set_path(&cache->disk, dir,
                      migrations.failed ? slice_of("") : text_slice(&migrations));
    text_free(&migrations);
}

/* Removed caches are handled first, since another cache may be taking over their folder. */
void caches_apply_config(struct runtime *runtime, const struct generation *next)
{
    nanos deadline = clock_now() + FOLDER_LOAD_TIMEOUT;
    for (int are_listed = false; are_listed <= true; are_listed++) {
        LIST_EACH (node, &runtime->caches.records) {
            struct cache *cache = RECORD_AT(node, struct cache);
            const struct cache_config *config = config_of(next, cache);
            if ((config != NULL) == are_listed)
                configure(cache, next, config);
            disk_await_load(&cache->disk, deadline);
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
