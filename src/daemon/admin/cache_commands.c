/* The `cache` commands. A purge or refresh runs on the cache's maintenance thread. */
#include <stdlib.h>

#include "base/log.h"
#include "cache/key.h"
#include "cache/purge.h"
#include "daemon/admin/commands.h"
#include "route/query.h"

#define MAX_SPELLINGS 64

static struct cache *find_cache(const struct daemon *daemon, const char *name, struct text *out)
{
    struct suggestion suggestion = {.typed = name};
    ARRAY_EACH (cache, daemon->runtime.current->caches) {
        if (strcmp((*cache)->record.name, name) == 0)
            return *cache;
        suggestion_offer(&suggestion, (*cache)->record.name);
    }
    admin_report_unknown("cache", &suggestion, out);
    return NULL;
}

/* The words are the cache's name, then a kind and its text. The name alone selects every object. */
static bool read_selector(const struct words *words, struct arena *arena, struct selector *selector,
                          struct text *out)
{
    *selector = (struct selector){SELECT_PREFIX, SLICE("")};
    if (words->count == 1)
        return true;
    struct slice kind = slice_of(words->items[1]);
    struct slice text = ARENA_JOIN(arena, slice_of(words->items[2]));
    if (slice_is(kind, "tag")) {
        *selector = (struct selector){SELECT_TAG, text};
    } else if (slice_is(kind, "url") || slice_is(kind, "prefix")) {
        selector->kind = slice_is(kind, "url") ? SELECT_URL : SELECT_PREFIX;
        selector->text = cache_key_of_url(text, arena);
    } else {
        text_add_string(out, "select by url, prefix or tag, or say all\n");
        return false;
    }
    if (selector->text.length == 0)
        text_add_string(
            out, selector->kind == SELECT_TAG
                     ? "the tag is empty; name one\n"
                     : "give the whole URL as clients ask for it, such as https://example.com/a\n");
    return selector->text.length > 0;
}

struct purge_command {
    struct admin_job job;
    struct purge purge;
    struct selector selectors[MAX_SPELLINGS];
    struct arena arena;
};

static void add_selector(struct purge *purge, struct selector selector)
{
    ARRAY_EACH (earlier, purge->selectors) {
        if (slice_equal(earlier->text, selector.text))
            return;
    }
    if (purge->selectors.count < MAX_SPELLINGS)
        purge->selectors.items[purge->selectors.count++] = selector;
}

/* A route stores a URL without the parameters that it ignores. Which route takes the URL may depend
 * on more than the URL, so each route's spelling is selected. */
static void add_spellings(const struct daemon *daemon, struct purge_command *command)
{
    struct selector given = command->selectors[0];
    ARRAY_EACH (frontend, daemon->runtime.current->frontends) {
        for (size_t i = 0; given.kind == SELECT_URL && i < frontend->config->routes.count; i++) {
            const struct route *route = &frontend->routes[i];
            if (route->cache == command->purge.cache)
                add_selector(
                    &command->purge,
                    (struct selector){SELECT_URL,
                                      query_remove(given.text, route->config->cache.ignore_params,
                                                   &command->arena)});
        }
    }
}

static void free_purge(struct purge_command *command)
{
    record_release(&command->purge.cache->record);
    arena_free(&command->arena);
    free(command);
}

static void run_purge(struct admin_job *job)
{
    purge_run(&CONTAINER_OF(job, struct purge_command, job)->purge);
}

static bool finish_purge(struct admin_job *job, struct text *out)
{
    struct purge_command *command = CONTAINER_OF(job, struct purge_command, job);
    bool is_done = purge_report(&command->purge, out);
    log_info("cache %s: %.*s", command->purge.cache->record.name,
             SLICE_ARGS(slice_trim(text_slice(out))));
    free_purge(command);
    return is_done;
}

static struct admin_job *make_purge(struct daemon *daemon, const struct words *words, bool is_soft,
                                    struct text *out)
{
    struct cache *cache = find_cache(daemon, words->items[0], out);
    if (!cache)
        return NULL;
    struct purge_command *command = malloc(sizeof *command);
    if (!command) {
        out->failed = true;
        return NULL;
    }
    record_hold(&cache->record);
    *command = (struct purge_command){
        .job = {&cache->maintenance, run_purge, finish_purge},
        .purge = {cache, {command->selectors, 1}, .is_soft = is_soft},
    };
    bool is_valid = read_selector(words, &command->arena, command->selectors, out);
    if (is_valid)
        add_spellings(daemon, command);
    if (is_valid && !command->arena.failed)
        return &command->job;
    out->failed |= command->arena.failed;
    free_purge(command);
    return NULL;
}

struct admin_job *purge_cache(void *daemon, const struct words *words, struct text *out)
{
    return make_purge(daemon, words, false, out);
}

struct admin_job *refresh_cache(void *daemon, const struct words *words, struct text *out)
{
    return make_purge(daemon, words, true, out);
}

static bool uses_cache(const struct frontend *frontend, const struct cache *cache)
{
    for (size_t i = 0; i < frontend->config->routes.count; i++) {
        if (frontend->routes[i].cache == cache)
            return true;
    }
    return false;
}

static void add_addresses(const struct frontend *frontend, struct text *out)
{
    const struct listener_config *config = frontend->config;
    for (size_t i = 0; i < config->bind.count; i++) {
        text_printf(out, "%s %s", config->tls.server ? "https" : "http",
                    config->accept_proxy_protocol ? "proxy" : "plain");
        words_add(out, config->section.name);
        words_add(out, frontend->binds[i].address);
        text_add_string(out, "\n");
    }
}

/* Lists the HTTP listeners that use the cache, or those that do not. Returns how many. `cache` may
 * be NULL, which none uses. */
static size_t add_listeners(const struct daemon *daemon, const struct cache *cache, bool is_user,
                            struct text *out)
{
    size_t shown = 0;
    ARRAY_EACH (frontend, daemon->runtime.current->frontends) {
        if (frontend->config->mode == MODE_HTTP &&
            (cache && uses_cache(frontend, cache)) == is_user) {
            add_addresses(frontend, out);
            shown++;
        }
    }
    return shown;
}

bool show_cache_listeners(void *daemon, const struct words *words, struct text *out)
{
    const struct cache *cache = find_cache(daemon, words->items[0], out);
    size_t shown = add_listeners(daemon, cache, true, out);
    if (cache && shown == 0)
        text_printf(out, "no route uses this cache; add 'cache: %s' to one\n", cache->record.name);
    return shown > 0;
}

bool show_http_listeners(void *daemon, const struct words *words, struct text *out)
{
    const struct cache *cache = words->count > 0 ? find_cache(daemon, words->items[0], out) : NULL;
    if (words->count > 0 && !cache)
        return false;
    size_t shown = add_listeners(daemon, cache, true, out);
    shown += add_listeners(daemon, cache, false, out);
    if (shown == 0)
        text_add_string(out, "no listener has 'mode: http'\n");
    return shown > 0;
}
