#include "config/verify/files.h"

#include "config/verify/verify.h"
#include "http/file_name.h"

/* A search for the scripts that some pools run. */
struct script_search {
    struct reader *reader;
    const struct config *config;
    struct table seen_pools;
    struct table seen_endings;
    struct text endings; /* an array of slices */
};

/* A site that runs .php keeps source under these names too, whether or not the pool runs them. */
static const char *const other_php_endings[] = {".phtml", ".phar", ".phps", ".php3", ".php4",
                                                ".php5",  ".php6", ".php7", ".php8", ".inc"};

static void add_ending(struct script_search *search, struct slice ending)
{
    const char *key = ARENA_JOIN(search->reader->arena, ending).data;
    if (ending.length > 0 && !find_or_insert(search->reader, &search->seen_endings, key, search))
        text_add(&search->endings, (struct slice){(const char *)&ending, sizeof ending});
}

static void add_with_related(struct script_search *search, struct slice ending)
{
    add_ending(search, ending);
    if (!slice_is_any_case(ending, ".php"))
        return;
    for (size_t i = 0; i < LENGTH_OF(other_php_endings); i++)
        add_ending(search, slice_of(other_php_endings[i]));
}

static void search_pool(struct script_search *search, const struct reference *reference)
{
    while (reference->name &&
           !find_or_insert(search->reader, &search->seen_pools, reference->name, search)) {
        const struct pool_config *pool = &search->config->pools.items[reference->index];
        if (pool->protocol == PROTOCOL_FASTCGI) {
            ARRAY_EACH (extension, pool->fastcgi.extensions)
                add_with_related(search, *extension);
            add_with_related(search, file_name_ending(pool->fastcgi.script));
            add_with_related(search, file_name_ending(pool->fastcgi.index));
        }
        reference = &pool->fallback_pool;
    }
}

/* A script's source is as secret on one route of a listener as on another. */
static file_name_list find_script_endings(struct reader *reader, const struct config *config,
                                          const struct listener_config *listener)
{
    struct script_search search = {.reader = reader, .config = config};
    search_pool(&search, &listener->pool);
    ARRAY_EACH (route, listener->routes) {
        search_pool(&search, &route->pool);
        search_pool(&search, &route->mirror.pool);
        ARRAY_EACH (entry, route->split)
            search_pool(&search, &entry->pool);
    }

    file_name_list endings = {0};
    size_t count = search.endings.length / sizeof(struct slice);
    if (count > 0 && ARENA_ARRAY(reader->arena, endings, count)) {
        memcpy(endings.items, search.endings.data, search.endings.length);
        endings.count = count;
    }
    reader->arena->failed |= search.endings.failed;
    text_free(&search.endings);
    table_free(&search.seen_pools);
    table_free(&search.seen_endings);
    return endings;
}

static bool has_own_pool(const struct route_config *route)
{
    return is_key_set(&route->section, "pool") || is_key_set(&route->section, "split");
}

static bool answers_itself(const struct route_config *route)
{
    return route->redirect.section.is_present || route->respond.section.is_present;
}

static bool is_fastcgi(const struct config *config, const struct reference *pool)
{
    return pool->name && config->pools.items[pool->index].protocol == PROTOCOL_FASTCGI;
}

static bool is_script(const struct listener_config *listener, struct slice name)
{
    ARRAY_EACH (ending, listener->script_endings) {
        if (file_name_is_script(name, *ending))
            return true;
    }
    return false;
}

/* With nginx's "index index.php index.html", the script wins. */
static void warn_of_script_before_index(struct reader *reader,
                                        const struct listener_config *listener,
                                        const struct files_config *files)
{
    bool follows_script = false;
    ARRAY_EACH (name, files->index) {
        if (is_script(listener, *name)) {
            follows_script = true;
        } else if (follows_script) {
            report_warning(reader->problems, position_of(&files->section, "index"),
                           "a script in this list is skipped, so a later file is sent in its "
                           "place; for the pool's fastcgi.index to run first, write 'index: []'");
            return;
        }
    }
}

static void verify_files_route(struct reader *reader, const struct config *config,
                               const struct listener_config *listener, struct route_config *route)
{
    struct files_config *files = &route->files;
    if (answers_itself(route))
        report_error(reader->problems, position_of(&route->section, "files"),
                     "what is missing goes to a pool or gets 404; remove redirect or respond");
    else if (!has_own_pool(route) &&
             (route->cache.section.is_present || route->mirror.section.is_present))
        report_error(reader->problems, position_of(&route->section, "files"),
                     "cache and mirror are for what goes to a pool; remove them, or name a pool "
                     "for what is missing");

    if (files->fallback.length > 0 && is_script(listener, files->fallback))
        report_error(reader->problems, position_of(&files->section, "fallback"),
                     "the fallback is sent as it is, and this is a script; remove fallback, "
                     "and name the script in the pool's fastcgi.script");
    warn_of_script_before_index(reader, listener, files);

    files->has_fastcgi_pool = is_fastcgi(config, &route->pool);
    ARRAY_EACH (entry, route->split)
        files->has_fastcgi_pool |= is_fastcgi(config, &entry->pool);
}

static void verify_accel_route(struct reader *reader, const struct listener_config *listener,
                               const struct route_config *route)
{
    struct position position = position_of(&route->section, "accel_redirect");
    bool has_pool = has_own_pool(route) || route->pool.name || route->split.count > 0 ||
                    (route_inherits_pool(route) && is_key_set(&listener->section, "pool"));
    if (answers_itself(route) || !has_pool)
        report_error(reader->problems, position,
                     "X-Accel-Redirect comes from a backend; give this route a pool");
    else if (route->cache.section.is_present)
        report_error(reader->problems, position,
                     "the backend must see each request for a protected file, so this route "
                     "cannot have a cache; give the downloads a route of their own");
}

void verify_files(struct reader *reader, struct config *config)
{
    ARRAY_EACH (listener, config->listeners) {
        listener->script_endings = find_script_endings(reader, config, listener);
        ARRAY_EACH (route, listener->routes) {
            if (route->files.section.is_present)
                verify_files_route(reader, config, listener, route);
            if (route->accel_redirect.count > 0)
                verify_accel_route(reader, listener, route);
        }
    }
}
