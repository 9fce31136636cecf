/* Resolves each name in the file to the section that it refers to. */
#include "base/suggest.h"
#include "config/verify/verify.h"

struct name_index {
    const char *noun;
    const char *key;
    struct any_array sections;
    size_t section_size;
    struct table by_name;
};

#define NAME_INDEX(noun, key)                                                                  \
    {                                                                                          \
        noun, #key, {(char *)config->key.items, config->key.count}, sizeof *config->key.items, \
        {                                                                                      \
            0                                                                                  \
        }                                                                                      \
    }

static const char *name_at(const void *names, size_t index)
{
    const struct name_index *lookup = names;
    if (index >= lookup->sections.count)
        return NULL;
    return ((struct section *)(lookup->sections.items + index * lookup->section_size))->name;
}

static void index_names(struct reader *reader, struct name_index *lookup)
{
    for (size_t i = 0; i < lookup->sections.count; i++)
        find_or_insert(reader, &lookup->by_name, name_at(lookup, i),
                       lookup->sections.items + i * lookup->section_size);
}

static void resolve(struct reader *reader, const struct name_index *lookup,
                    struct reference *reference)
{
    if (!reference->name)
        return;
    const char *section = table_get(&lookup->by_name, slice_of(reference->name));
    if (section) {
        reference->index = (section - lookup->sections.items) / lookup->section_size;
        return;
    }
    const char *shown = shown_name(reader->problems, reference->node);
    if (lookup->sections.count == 0)
        report_error(reader->problems, reference->node->position,
                     "unknown %s '%.120s'; define it under '%s'", lookup->noun, shown, lookup->key);
    else
        report_unknown(reader->problems, reference->node->position, lookup->noun, shown, name_at,
                       lookup);
    reference->name = NULL;
}

/* A name that is close to api_key or none is more likely a slip for that word. */
static void resolve_auth(struct reader *reader, const struct name_index *entries,
                         struct reference *entry)
{
    if (!entry->name)
        return;
    struct suggestion word = {.typed = entry->name};
    suggestion_offer(&word, "api_key");
    suggestion_offer(&word, "none");
    if (table_get(&entries->by_name, slice_of(entry->name)) ||
        (!word.best && entries->sections.count > 0)) {
        resolve(reader, entries, entry);
        return;
    }
    const char *shown = shown_name(reader->problems, entry->node);
    if (word.best)
        report_error(reader->problems, entry->node->position,
                     "unknown auth '%.120s'; did you mean '%s'?", shown, word.best);
    else
        report_error(
            reader->problems, entry->node->position,
            "unknown auth '%.120s'; use none or api_key, or define it under the file's 'auth'",
            shown);
    entry->name = NULL;
}

static void resolve_limits(struct reader *reader, const struct name_index *limits,
                           reference_list *references)
{
    struct table seen = {0};
    if (references->count > MAX_LIMITS_PER_LIST && references->items[MAX_LIMITS_PER_LIST].node)
        report_error(reader->problems, references->items[MAX_LIMITS_PER_LIST].node->position,
                     "at most %d limits can be listed in one place; use fewer",
                     MAX_LIMITS_PER_LIST);
    ARRAY_EACH (limit, *references) {
        resolve(reader, limits, limit);
        if (limit->name && find_or_insert(reader, &seen, limit->name, limit))
            report_error(reader->problems, limit->node->position,
                         "duplicate limit '%s', which would count twice; list it once",
                         limit->name);
    }
    table_free(&seen);
}

void resolve_references(struct reader *reader, struct config *config)
{
    struct name_index pools = NAME_INDEX("pool", pools);
    struct name_index limits = NAME_INDEX("limit", limits);
    struct name_index caches = NAME_INDEX("cache", caches);
    struct name_index links = NAME_INDEX("link table", links);
    struct name_index auth = NAME_INDEX("auth", auth);
    struct name_index *all[] = {&pools, &limits, &caches, &links, &auth};
    for (size_t i = 0; i < LENGTH_OF(all); i++)
        index_names(reader, all[i]);
    ARRAY_EACH (listener, config->listeners) {
        resolve(reader, &pools, &listener->pool);
        resolve_auth(reader, &auth, &listener->http.auth.entry);
        resolve_limits(reader, &limits, &listener->limits);
        ARRAY_EACH (route, listener->routes) {
            resolve(reader, &pools, &route->pool);
            resolve(reader, &pools, &route->mirror.pool);
            resolve(reader, &pools, &route->redirect.pool);
            resolve(reader, &caches, &route->cache.name);
            resolve(reader, &links, &route->links);
            resolve_auth(reader, &auth, &route->http.auth.entry);
            resolve_limits(reader, &limits, &route->limits);
            ARRAY_EACH (entry, route->split)
                resolve(reader, &pools, &entry->pool);
        }
    }
    ARRAY_EACH (pool, config->pools)
        resolve(reader, &pools, &pool->fallback_pool);
    ARRAY_EACH (entry, config->auth)
        resolve(reader, &pools, &entry->forward.pool);
    resolve(reader, &auth, &config->admin.auth);
    ARRAY_EACH (application, config->applications)
        resolve_limits(reader, &limits, &application->limits);
    for (size_t i = 0; i < LENGTH_OF(all); i++)
        table_free(&all[i]->by_name);
}
