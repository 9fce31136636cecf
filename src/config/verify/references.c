/* Finding the pool, limit, cache or link table that each name in the file stands for. */
#include "config/verify/verify.h"

struct directory {
    const char *noun;
    const char *key;
    struct any_array sections;
    size_t section_size;
    struct table by_name;
};

#define DIRECTORY(noun, key)                                                                   \
    {                                                                                          \
        noun, #key, {(char *)config->key.items, config->key.count}, sizeof *config->key.items, \
        {                                                                                      \
            0                                                                                  \
        }                                                                                      \
    }

static const char *name_at(const void *names, size_t index)
{
    const struct directory *directory = names;
    if (index >= directory->sections.count)
        return NULL;
    return ((struct section *)(directory->sections.items + index * directory->section_size))->name;
}

static void index_names(struct reader *reader, struct directory *directory)
{
    for (size_t i = 0; i < directory->sections.count; i++)
        remember(reader, &directory->by_name, name_at(directory, i),
                 directory->sections.items + i * directory->section_size);
}

static void resolve(struct reader *reader, const struct directory *directory,
                    struct reference *reference)
{
    if (!reference->name)
        return;
    const char *section = table_get(&directory->by_name, slice_of(reference->name));
    if (section) {
        reference->index = (section - directory->sections.items) / directory->section_size;
        return;
    }
    const char *shown = shown_name(reader->problems, reference->node);
    if (directory->sections.count == 0)
        report_error(reader->problems, reference->node->position,
                     "unknown %s '%.120s'; define it under '%s'", directory->noun, shown,
                     directory->key);
    else
        report_unknown(reader->problems, reference->node->position, directory->noun, shown, name_at,
                       directory);
    reference->name = NULL;
}

static void resolve_limits(struct reader *reader, const struct directory *limits,
                           reference_list *references)
{
    struct table seen = {0};
    if (references->count > MAX_LIMITS_PER_LIST && references->items[MAX_LIMITS_PER_LIST].node)
        report_error(reader->problems, references->items[MAX_LIMITS_PER_LIST].node->position,
                     "at most %d limits can be listed in one place; use fewer",
                     MAX_LIMITS_PER_LIST);
    ARRAY_EACH (limit, *references) {
        resolve(reader, limits, limit);
        if (limit->name && remember(reader, &seen, limit->name, limit))
            report_error(reader->problems, limit->node->position,
                         "duplicate limit '%s', which would count twice; list it once",
                         limit->name);
    }
    table_free(&seen);
}

void resolve_references(struct reader *reader, struct config *config)
{
    struct directory pools = DIRECTORY("pool", pools);
    struct directory limits = DIRECTORY("limit", limits);
    struct directory caches = DIRECTORY("cache", caches);
    struct directory links = DIRECTORY("link table", links);
    struct directory *all[] = {&pools, &limits, &caches, &links};
    for (size_t i = 0; i < LENGTH_OF(all); i++)
        index_names(reader, all[i]);
    ARRAY_EACH (listener, config->listeners) {
        resolve(reader, &pools, &listener->pool);
        resolve_limits(reader, &limits, &listener->limits);
        ARRAY_EACH (route, listener->routes) {
            resolve(reader, &pools, &route->pool);
            resolve(reader, &pools, &route->mirror.pool);
            resolve(reader, &pools, &route->redirect.pool);
            resolve(reader, &caches, &route->cache.name);
            resolve(reader, &links, &route->links);
            resolve_limits(reader, &limits, &route->limits);
            ARRAY_EACH (entry, route->split)
                resolve(reader, &pools, &entry->pool);
        }
    }
    ARRAY_EACH (pool, config->pools)
        resolve(reader, &pools, &pool->fallback_pool);
    ARRAY_EACH (application, config->applications)
        resolve_limits(reader, &limits, &application->limits);
    for (size_t i = 0; i < LENGTH_OF(all); i++)
        table_free(&all[i]->by_name);
}
