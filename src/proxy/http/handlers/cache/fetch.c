#include "proxy/http/handlers/cache/fetch.h"

#include <stdlib.h>

enum fill_state fill_state_for(enum end_reason reason)
{
    return status_is_origin_error(end_reasons[reason].status) ? FILL_FAILED : FILL_ABANDONED;
}

/* A response that has come in full is read to its end, so that its connection can be used again. */
static void follow_slice_readers(struct fetch *fetch)
{
    struct slice_writer *writer = &fetch->slices;
    enum writer_need need = slice_writer_need(writer);
    fetch->subrequest.is_paused = need == WRITER_AWAITS_READER;
    if ((need == WRITER_NEEDS_NOTHING && writer->to_come.start < writer->to_come.end) ||
        (need == WRITER_AWAITS_READER && !fetch->owner))
        upstream_request_end(&fetch->subrequest.upstream, ABORTED_CLIENT_LEFT);
}

/* A body that is not being stored is fetched only as fast as its quickest reader takes it, and only
 * while it has readers. */
static void follow_readers(struct fetch *fetch)
{
    if (fetch->sliced && fetch->is_writing)
        follow_slice_readers(fetch);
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

static void write_slices(struct fetch *fetch, const struct piece *piece)
{
    struct byte_range to_come = fetch->slices.to_come;
    fetch->is_writing = true;
    if (piece->data.length > to_come.end - to_come.start) /* more than its Content-Range says */
        upstream_request_end(&fetch->subrequest.upstream, ABORTED_BACKEND_RESET);
    else
        slice_writer_write(&fetch->slices, piece->data);
    follow_readers(fetch);
}

static void set_writer(struct fetch *fetch, struct object *sliced, struct slice_writer writer)
{
    fetch->sliced = object_retain(sliced);
    fetch->slices = writer;
    fetch->slices.wakeup = &fetch->readers_moved;
}

static void begin_slices(struct fetch *fetch, struct byte_range sent, const struct piece *first)
{
    bool is_whole = sent.end - sent.start == fetch->slices.slicing.length;
    fetch->slices.skips_stored_slices =
        is_whole && !slice_is_any_case(http_head_value(first->head, "Accept-Ranges"), "bytes");
    slice_writer_begin(&fetch->slices, sent);
    write_slices(fetch, first);
}

void fetch_write_slices(struct fetch *fetch, const struct store_result *result,
                        struct slice_writer writer, const struct piece *first)
{
    set_writer(fetch, result->object, writer);
    begin_slices(fetch, result->sent, first);
}

/* Finds the bytes that a response has, and the length of the whole body. */
static bool find_part(const struct http_head *head, struct byte_range *sent, uint64_t *length)
{
    bool is_sized = head->framing == BODY_SIZED;
    if (head->status == 206)
        return http_content_range(head, sent, length) &&
               (!is_sized || head->content_length == sent->end - sent->start);
    *length = head->content_length;
    *sent = (struct byte_range){0, *length};
    return head->status == 200 && is_sized;
}

/* Takes the head that answers a request for slices. A response that is for this client alone says
 * nothing about the stored version, and the client may use it only if it has that version's body.
 */
static void take_slices_head(struct fetch *fetch, const struct piece *first)
{
    struct cache_store *store = &fetch->store;
    struct http_head *head = first->head;
    struct byte_range sent;
    uint64_t length;
    bool is_same =
        find_part(head, &sent, &length) && response_is_version_of(head, length, fetch->sliced);
    bool has_body = head->status == 200 || head->status == 206;
    bool is_gone = head->status == 404 || head->status == 410 || head->status == 416;
    http_head_set_status(head, 200);
    bool is_public =
        !fetch->subrequest.upstream.uses_conn_auth &&
        policy_may_store(&store->request, head, clock_boot(), time(NULL), &(struct freshness){0});
    if (is_same && (is_public || fetch->slices.is_passing)) {
        begin_slices(fetch, sent, first);
        return;
    }

    if (!is_same && (has_body || is_gone) &&
        (is_public || !cache_request_is_personal(&store->request)))
        cache_drop(store->cache, fetch->sliced);
    slice_writer_abort(&fetch->slices, is_same ? FILL_UNCACHEABLE : FILL_FAILED);
    upstream_request_end(&fetch->subrequest.upstream, COMPLETED_PROXIED);
}

/* For a fetch whose client has not waited for the head. No slice is fetched without a reader. */
static void take_head(struct fetch *fetch, const struct piece *first)
{
    struct upstream_request *upstream = &fetch->subrequest.upstream;
    struct store_options options = {.is_private = upstream->uses_conn_auth};
    struct store_result result;
    cache_store_begin(&fetch->store, first, options, &result);
    if (result.kind == STORE_SLICED)
        cache_store_sliced(&fetch->store, result.object);
    if (result.kind == STORE_BEGUN || result.kind == STORE_SLICED)
        object_release(result.object);
    if (result.kind == STORE_BEGUN)
        fetch_write(fetch, first);
    else
        upstream_request_end(upstream, COMPLETED_PROXIED);
}

static void on_piece(struct subrequest *subrequest, const struct piece *piece)
{
    struct fetch *fetch = (struct fetch *)subrequest;
    if (fetch->is_writing)
        (fetch->sliced ? write_slices : fetch_write)(fetch, piece);
    else if (piece_has_final_head(piece))
        (fetch->sliced ? take_slices_head : take_head)(fetch, piece);
}

void fetch_disown(struct fetch **fetch)
{
    if (!*fetch)
        return;
    (*fetch)->owner = NULL;
    wakeup_send(&(*fetch)->readers_moved);
    *fetch = NULL;
}

static void release(struct fetch *fetch, enum fill_state state)
{
    cache_store_abort(&fetch->store, state);
    slice_writer_abort(&fetch->slices, state);
    if (fetch->owner)
        *fetch->owner = NULL;
    wakeup_cancel(&fetch->readers_moved);
    object_release(fetch->sliced);
    object_release(fetch->store.stale);
    if (fetch->stale_fd)
        conn_cap_release_fd(fetch->stale_fd);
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

/* Returns a fetch that has no fill yet, or NULL if out of memory. */
static struct fetch *create(struct exchange *exchange, const struct cached_route *route,
                            const struct cache_request *request)
{
    struct fetch *fetch = malloc(sizeof *fetch);
    if (!fetch || !subrequest_init(&fetch->subrequest, &fetch_kind, exchange, route->target)) {
        free(fetch);
        return NULL;
    }
    fetch->store = (struct cache_store){.cache = route->cache,
                                        .asked = fetch->subrequest.message.head,
                                        .request = *request,
                                        .arena = &fetch->subrequest.arena};
    fetch->store.request.sent_at = clock_boot();
    fetch->is_writing = false;
    fetch->sliced = NULL;
    fetch->slices = (struct slice_writer){0};
    fetch->owner = NULL;
    fetch->stale_fd = NULL;
    fetch->subrequest.upstream.never_diverts = true;
    record_hold(&route->cache->record);
    wakeup_init(&fetch->readers_moved, worker_loop(exchange_worker(exchange)), on_readers_moved);
    return fetch;
}

/* Completes the request. If memory has run out, frees the fetch and returns NULL. */
static struct fetch *complete(struct fetch *fetch, const struct cached_route *route)
{
    cached_route_add_loop_field(route, &fetch->subrequest.message);
    if (!fetch->subrequest.arena.failed)
        return fetch;
    fetch_free(fetch, FILL_ABANDONED);
    return NULL;
}

struct fetch *fetch_create(struct exchange *exchange, const struct cached_route *route,
                           const struct query *query, const struct cache_request *request,
                           const struct lookup *lookup, enum fetch_scope scope)
{
    struct fetch *fetch = create(exchange, route, request);
    if (!fetch) {
        fill_abort(lookup->fill, FILL_ABANDONED);
        return NULL;
    }
    struct cache_store *store = &fetch->store;
    store->fill = lookup->fill;
    store->stale = object_retain(lookup->object);
    store->key = ARENA_JOIN(store->arena, query->key);
    store->hash = query->hash;
    store->source = query->source;
    if (scope != FETCH_AS_ASKED)
        cache_store_prepare_request(store, &fetch->subrequest.message.head);
    if (scope == FETCH_WHOLE_OR_SLICES)
        cache_store_ask_for_slices(store, &fetch->subrequest.message.head);
    return complete(fetch, route);
}

/* There is no If-Range, since the validators of the response are compared in any case. An origin
 * may compress for this client although the stored head does not vary, as nginx does by default. */
struct fetch *fetch_create_for_slices(struct exchange *exchange, const struct cached_route *route,
                                      const struct cache_request *request, struct object *sliced,
                                      struct slice_writer writer, uint64_t end)
{
    struct fetch *fetch = create(exchange, route, request);
    if (!fetch) {
        slice_writer_abort(&writer, FILL_ABANDONED);
        return NULL;
    }
    struct http_head *head = &fetch->subrequest.message.head;
    set_writer(fetch, sliced, writer);
    cache_store_prepare_request(&fetch->store, head);
    struct slice vary = object_text(sliced, TEXT_VARY);
    if (!memmem(vary.data, vary.length, "accept-encoding", strlen("accept-encoding")))
        http_head_remove(head, slice_of("Accept-Encoding"));
    request_set_range(head, (struct byte_range){writer.wanted.start, end}, fetch->store.arena);
    return complete(fetch, route);
}

bool fetch_run(struct fetch *fetch, struct exchange *exchange)
{
    if (fetch->store.stale && fetch->store.stale->body->file) {
        fetch->stale_fd = exchange_worker(exchange)->upstream.descriptors;
        conn_cap_force_reserve_fd(fetch->stale_fd);
    }
    if (fetch->store.fill)
        fill_set_wakeup(fetch->store.fill, &fetch->readers_moved);
    return subrequest_run(&fetch->subrequest, exchange, FOREVER);
}
