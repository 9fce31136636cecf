/* The `tail` command: a stream of the requests that end, chosen by the workers. */
#include "daemon/admin/tail_command.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/admin/commands.h"
#include "observe/snapshot.h"

struct watcher {
    struct admin_stream stream;
    struct daemon *daemon;
    struct tail tail;
    struct arena arena; /* holds the filter's texts */
    bool wants_json;
    bool knows_of_upgrade;
};

static bool read_watcher(struct admin_stream *stream, struct text *out)
{
    struct watcher *watcher = CONTAINER_OF(stream, struct watcher, stream);
    const struct daemon *daemon = watcher->daemon;
    bool has_more = tail_read(&watcher->tail, watcher->wants_json,
                              daemon->runtime.current->config->access_log.hide, out);
    uint64_t missed = atomic_exchange(&watcher->tail.missed, 0);
    if (missed > 0)
        text_printf(out,
                    TAIL_NOTICE "missed %" PRIu64 " request%s; read faster, or narrow the filter\n",
                    missed, missed == 1 ? "" : "s");
    if (daemon->phase == PHASE_RETIRED && !watcher->knows_of_upgrade) {
        text_add_string(out, TAIL_UPGRADE_NOTICE);
        watcher->knows_of_upgrade = true;
    }
    return has_more;
}

static void free_watcher(struct watcher *watcher)
{
    tail_free(&watcher->tail);
    arena_free(&watcher->arena);
    free(watcher);
}

static void close_watcher(struct admin_stream *stream)
{
    struct watcher *watcher = CONTAINER_OF(stream, struct watcher, stream);
    workers_remove_tail(&watcher->daemon->workers, &watcher->tail);
    free_watcher(watcher);
}

/* A search for a name that the filter has. Its `typed` is NULL once the name is found, or if the
 * filter has none. */
static void offer(struct suggestion *search, const char *name)
{
    if (search->typed && name && strcmp(search->typed, name) == 0)
        search->typed = NULL;
    else if (search->typed && name)
        suggestion_offer(search, name);
}

static bool is_found(const char *what, const struct suggestion *search, struct text *reply)
{
    if (search->typed)
        admin_report_unknown(what, search, reply);
    return !search->typed;
}

/* A misspelt name would look like a quiet day. Backends come and go, so any name may be one. */
static bool look_up_names(struct entry_filter *filter, const struct config *config,
                          struct text *reply)
{
    struct suggestion listener = {.typed = filter->listener.data};
    struct suggestion route = {.typed = filter->route.data};
    struct suggestion pool = {.typed = filter->pool.data};
    offer(&route, NO_ROUTE);
    ARRAY_EACH (each, config->listeners) {
        offer(&listener, each->section.name);
        if (filter->listener.length > 0 && !slice_is(filter->listener, each->section.name))
            continue;
        ARRAY_EACH (its_route, each->routes) {
            offer(&route, its_route->section.name);
            filter->has_inner_routes |=
                route_is_outer(its_route) && slice_is(filter->route, its_route->section.name);
        }
    }
    ARRAY_EACH (each, config->pools)
        offer(&pool, each->section.name);
    return is_found("listener", &listener, reply) && is_found("route", &route, reply) &&
           is_found("pool", &pool, reply);
}

static bool read_conditions(struct watcher *watcher, const struct words *words, struct text *reply)
{
    ARRAY_EACH (word, *words) {
        const char *copy = arena_copy(&watcher->arena, slice_of(*word));
        reply->failed |= !copy;
        if (copy && strcmp(copy, "json") == 0)
            watcher->wants_json = true;
        else if (!copy || !entry_filter_add(&watcher->tail.filter, copy, reply))
            return false;
    }
    return look_up_names(&watcher->tail.filter, watcher->daemon->runtime.current->config, reply);
}

struct admin_stream *open_tail(void *context, const struct words *words, struct text *reply)
{
    struct daemon *daemon = context;
    if (daemon->workers.tails.count == MAX_TAILS) {
        text_printf(reply, "%d tails are running, which is the most; end one first\n", MAX_TAILS);
        return NULL;
    }
    struct watcher *watcher = calloc(1, sizeof *watcher);
    if (!watcher) {
        reply->failed = true;
        return NULL;
    }
    watcher->stream = (struct admin_stream){read_watcher, close_watcher};
    watcher->daemon = daemon;
    reply->failed |= !tail_init(&watcher->tail, daemon->workers.count);
    if (reply->failed || !read_conditions(watcher, words, reply)) {
        free_watcher(watcher);
        return NULL;
    }
    workers_add_tail(&daemon->workers, &watcher->tail);
    text_add_string(reply, TAIL_NOTICE "watching\n");
    return &watcher->stream;
}
