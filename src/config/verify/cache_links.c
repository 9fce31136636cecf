/* Checks caches and link tables, the routes that use them, and routes that redirect to a pool. */
#include "config/counter_code.h"
#include "config/values/values.h"
#include "config/verify/verify.h"
#include "http/syntax.h"
#include "http/url.h"
#include "io/tls/client_hello.h"

#define DEFAULT_MAX_OBJECT (8 << 20)

static void verify_cache(struct reader *reader, struct cache_config *cache, struct table *folders)
{
    struct slice name = slice_of(cache->section.name);
    if (!http_is_token(name) || (name.data[0] | 0x20) < 'a' || (name.data[0] | 0x20) > 'z')
        report_error(
            reader->problems, cache->section.node->position,
            "the name '%s' goes into Cache-Status; start it with a letter, and use letters, "
            "digits, - and _",
            name.data);
    if (cache->max_object == 0)
        cache->max_object = MIN(DEFAULT_MAX_OBJECT, cache->size / 8);
    else if (cache->max_object > cache->size / 2)
        report_error(reader->problems, position_of(&cache->section, "max_object"),
                     "max_object is over half of size; lower it, or raise size");
    if (cache->disk_size > 0 && !cache->dir)
        report_error(reader->problems, position_of(&cache->section, "disk_size"),
                     "disk_size needs a folder for the objects; set dir too");
    const struct cache_config *other =
        cache->dir ? find_or_insert(reader, folders, folder_identity(reader, cache->dir), cache)
                   : NULL;
    if (other)
        report_error(reader->problems, position_of(&cache->section, "dir"),
                     "cache '%s' has this folder too; give each its own", other->section.name);
}

static void verify_cached_route(struct reader *reader, const struct route_config *route)
{
    if (route->redirect.section.is_present || route->respond.section.is_present)
        report_error(reader->problems, position_of(&route->section, "cache"),
                     "only what a pool answers is cached; remove cache");
    if (route->cache.pass_purges_on && route->split.count > 0)
        report_error(reader->problems, position_of(&route->cache.section, "pass_purges_on"),
                     "purges go to one pool, and this route has a split; give it a pool");
}

static void verify_redirect_hosts(struct reader *reader, const struct pool_config *pool)
{
    ARRAY_EACH (backend, pool->backends) {
        struct slice host = http_host_name(slice_of(backend->section.name));
        if (server_name_of(host).string[0] == '\0' && !slice_starts_with(host, "[") &&
            !address_config_is_service(&backend->address))
            report_error(reader->problems, position_of(&backend->section, "name"),
                         "clients are redirected to this backend's name, and '%s' is not a host; "
                         "name it as they reach it, such as eu.example.com",
                         backend->section.name);
    }
}

/* `verified` holds the pools that earlier routes redirect to, with their fallbacks. */
static void verify_redirect_pool(struct reader *reader, struct config *config,
                                 const struct reference *reference, struct table *verified)
{
    while (reference->name) {
        struct pool_config *pool = &config->pools.items[reference->index];
        if (find_or_insert(reader, verified, pool->section.name, pool))
            return;
        verify_redirect_hosts(reader, pool);
        reference = &pool->fallback_pool;
    }
}

static void verify_link_counter(struct reader *reader, const struct links_config *links)
{
    const struct section *section = &links->section;
    if (links->codes != LINK_CODES_COUNTER) {
        static const char *const keys[] = {"modulus", "residue", "first_code"};
        for (size_t i = 0; i < LENGTH_OF(keys); i++)
            refuse_if_set(reader, section, keys[i],
                          "is for a counter; add 'codes: counter', or remove it");
        return;
    }
    if (links->modulus > 1 && !is_key_set(section, "residue"))
        report_error(reader->problems, position_of(section, "modulus"),
                     "modulus needs a residue; give each daemon its own, from 0 to %u",
                     links->modulus - 1);
    else if (links->modulus > 0 && links->residue >= links->modulus)
        report_error(reader->problems, position_of(section, "residue"),
                     "residue must be less than modulus, which is %u; count the daemons from 0, "
                     "or raise modulus",
                     links->modulus);
    if (links->first_code && !counter_code_parse(slice_of(links->first_code), &(uint64_t){0}))
        report_error(reader->problems, position_of(section, "first_code"),
                     "first_code is not a code that a counter gives; use up to %d letters and "
                     "digits with no leading zero, such as 1000",
                     MAX_COUNTER_CODE_LENGTH);
}

static void verify_link_tables(struct reader *reader, struct config *config)
{
    struct table files = {0};
    ARRAY_EACH (links, config->links) {
        const struct links_config *other =
            links->file ? find_or_insert(reader, &files, links->file, links) : NULL;
        if (other)
            report_error(reader->problems, position_of(&links->section, "file"),
                         "link table '%s' has this file too; give each its own",
                         other->section.name);
        verify_redirect_status(reader, &links->section, links->status);
        verify_link_counter(reader, links);
    }
    table_free(&files);
}

static void verify_links_route(struct reader *reader, const struct route_config *route)
{
    const struct section *section = &route->section;
    if (route->redirect.section.is_present || route->respond.section.is_present)
        report_error(reader->problems, position_of(section, "links"),
                     "unknown codes go to a pool or get 404; remove redirect or respond");
    else if (!is_key_set(section, "pool") && !is_key_set(section, "split") &&
             (route->cache.section.is_present || route->mirror.section.is_present))
        report_error(reader->problems, position_of(section, "links"),
                     "cache and mirror are for what goes to a pool; name one for unknown codes");
}

void verify_caches_and_links(struct reader *reader, struct config *config)
{
    struct table folders = {0};
    ARRAY_EACH (cache, config->caches)
        verify_cache(reader, cache, &folders);
    table_free(&folders);
    verify_link_tables(reader, config);
    struct table redirect_pools = {0};
    ARRAY_EACH (listener, config->listeners) {
        ARRAY_EACH (route, listener->routes) {
            if (route->cache.section.is_present)
                verify_cached_route(reader, route);
            if (route->links.name)
                verify_links_route(reader, route);
            if (route->redirect.pool.name && !reader->problems->has_error)
                verify_redirect_pool(reader, config, &route->redirect.pool, &redirect_pools);
        }
    }
    table_free(&redirect_pools);
}
