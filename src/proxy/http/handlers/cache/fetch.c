#include "proxy/http/handlers/cache/fetch.h"

#include <stdlib.h>

enum fill_state fill_state_for(enum end_reason reason)
{
    return status_is_origin_error(end_reasons[reason].status) ? FILL_FAILED : FILL_ABANDONED;
}

/* A body that is not being stored is fetched only as fast as its quickest reader takes it, and only
 * while it has readers. */
static void follow_readers(struct fetch *fetch)
{
    if (!fetch->store.fill || !fetch->is_writing)
        return;
    struct fill_needs needs = fill_needs(fetch->store.fill);
    fetch->subrequest.is_paused = needs.is_congested;
    if (!needs.is_wanted)
        upstream_request_end(&fetch->subrequest.upstream, ABORTED_CLIENT_LEFT);
}

static void on_readers_moved(struct wakeup *wakeup)
{
    struct fetch *fetch = CONTAINER_OF(wakeup, struct fetch, readers_moved);
    follow_readers(fetch);
    subrequest_wake(&fetch->subrequest);
}

void fetch_write(struct fetch *fetch, const struct piece *piece)
{
    fetch->is_writing = true;
    fill_write(fetch->store.fill, piece->data, piece->is_last);
    if (piece->is_last)
        fetch->store.fill = NULL;
    follow_readers(fetch);
}

static void on_piece(struct subrequest *subrequest, const struct piece *piece)
{
    struct fetch *fetch = (struct fetch *)subrequest;
    if (fetch->is_writing) {
        fetch_write(fetch, piece);
    } else if (piece_has_final_head(piece)) {
        struct store_options options = {.is_private = subrequest->upstream.uses_conn_auth};
        struct store_result result;
        cache_store_begin(&fetch->store, piece, options, &result);
        if (result.kind == STORE_BEGUN) {
            object_release(result.object);
            fetch_write(fetch, piece);
        } else {
            upstream_request_end(&subrequest->upstream, COMPLETED_PROXIED);
        }
    }
}

static void release(struct fetch *fetch, enum fill_state state)
{
    cache_store_abort(&fetch->store, state);
    wakeup_cancel(&fetch->readers_moved);
    object_release(fetch->store.stale);
    record_release(&fetch->store.cache->record);
    free(fetch);
}

static void on_end(struct subrequest *subrequest, enum end_reason reason)
{
    release((struct fetch *)subrequest, fill_state_for(reason));
}

static const struct subrequest_kind fetch_kind = {on_piece, on_end};

void fetch_free(struct fetch *fetch, enum fill_state state)
{
    subrequest_finish(&fetch->subrequest);
    release(fetch, state);
}

struct fetch *fetch_create(struct exchange *exchange, const struct cached_route *route,
                           const struct query *query, const struct cache_request *request,
                           const struct lookup *lookup, bool asks_for_all)
{
    struct fetch *fetch = malloc(sizeof *fetch);
    if (!fetch || !subrequest_init(&fetch->subrequest, &fetch_kind, exchange, route->target)) {
        free(fetch);
        fill_abort(lookup->fill, FILL_ABANDONED);
        return NULL;
    }

    struct request_message *message = &fetch->subrequest.message;
    struct arena *arena = &fetch->subrequest.arena;
    fetch->store = (struct cache_store){
        .cache = route->cache,
        .fill = lookup->fill,
        .stale = object_retain(lookup->object),
        .key = ARENA_JOIN(arena, query->key),
        .hash = query->hash,
        .source = query->source,
        .asked = message->head,
        .request = *request,
        .arena = arena,
    };
    fetch->store.request.sent_at = clock_boot();
    fetch->is_writing = false;
    fetch->subrequest.upstream.never_diverts = true;
    record_hold(&route->cache->record);
    wakeup_init(&fetch->readers_moved, worker_loop(exchange_worker(exchange)), on_readers_moved);

    if (asks_for_all)
        cache_store_prepare_request(&fetch->store, &message->head);
    cached_route_add_loop_field(route, message);
    if (!arena->failed)
        return fetch;
    fetch_free(fetch, FILL_ABANDONED);
    return NULL;
}

bool fetch_run(struct fetch *fetch, struct exchange *exchange)
{
    fill_set_wakeup(fetch->store.fill, &fetch->readers_moved);
    return subrequest_run(&fetch->subrequest, exchange, FOREVER);
}
