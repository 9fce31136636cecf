/* The cache handler. A request is answered from a stored object, or waits for a fill that another
 * request has opened, or goes to the origin. */
#include "cache/key.h"
#include "proxy/http/handlers/cache/fetch.h"
#include "proxy/http/handlers/cache/range.h"
#include "proxy/http/handlers/cache/sliced.h"
#include "proxy/http/handlers/forward.h"
#include "upstream/conn_auth.h"

/* After this many lookups, a request stops waiting for fills and asks the origin itself. */
#define MAX_LOOKUPS 4

/* How long a fetch waits for its client to take interim responses. */
#define INTERIM_TIMEOUT (SECOND / 4)

enum cache_phase {
    PHASE_LOOK_UP,
    PHASE_AWAIT_FILL,   /* another request is asking the origin */
    PHASE_AWAIT_ORIGIN, /* this request is */
    PHASE_AWAIT_LENGTH, /* see range.h */
    PHASE_RELAY,        /* the origin's response goes to the client without the cache */
    PHASE_DELIVER,
    PHASE_DELIVER_SLICES,
};

struct cache_transaction {
    struct cache_delivery delivery;
    enum cache_phase phase;
    struct query query;
    struct cache_request request;
    unsigned lookups;
    struct object *stale;              /* the stored object that the last lookup found */
    struct upstream_request *upstream; /* while this request owns one */
    struct fetch *fetch;               /* the owner of `upstream`, if the response may be stored */
    bool origin_had_range;             /* the client's Range has gone to the origin, or will */
    bool needs_whole;                  /* asking the origin for slices was in vain */
    bool is_too_slow_for_interims;
    struct timer interim_timer; /* zeroed until interim responses congest the client */
    struct range_wait range_wait;
    struct sliced_delivery *sliced; /* in PHASE_DELIVER_SLICES */
};

static struct exchange *exchange_of(const struct cache_transaction *transaction)
{
    return transaction->delivery.exchange;
}

/* Finishes the upstream request, if there is one. An unfinished fill is aborted with `state`. */
static void leave_origin(struct cache_transaction *transaction, enum fill_state state)
{
    exchange_detach_upstream(exchange_of(transaction));
    if (transaction->fetch)
        fetch_free(transaction->fetch, state);
    else if (transaction->upstream)
        upstream_request_finish(transaction->upstream);
    transaction->fetch = NULL;
    transaction->upstream = NULL;
}

static void let_fetch_run_alone(struct cache_transaction *transaction)
{
    exchange_follow_upstream(exchange_of(transaction));
    transaction->delivery.owes_spare = fetch_run(transaction->fetch, exchange_of(transaction));
    transaction->fetch = NULL;
    transaction->upstream = NULL;
}

static void ask_origin(struct cache_transaction *transaction, const char *why)
{
    struct exchange *exchange = exchange_of(transaction);
    const struct cached_route *route = transaction->delivery.route;
    transaction->phase = PHASE_AWAIT_ORIGIN;
    transaction->delivery.status.why_forwarded = why;
    cache_delivery_return_spare(&transaction->delivery);

    if (transaction->fetch) {
        transaction->upstream = &transaction->fetch->subrequest.upstream;
        exchange_attach_upstream(exchange, transaction->upstream);
    } else {
        cached_route_add_loop_field(route, exchange_message(exchange));
        transaction->upstream = forward_create(exchange, route->target);
    }
    if (!transaction->upstream) {
        exchange_end(exchange, REJECTED_RESOURCES);
        return;
    }
    transaction->upstream->never_diverts = true;
    upstream_request_start(transaction->upstream);
}

static struct fetch *create_fetch(struct cache_transaction *transaction, const struct lookup *found,
                                  enum fetch_scope scope)
{
    return fetch_create(exchange_of(transaction), transaction->delivery.route, &transaction->query,
                        &transaction->request, found, scope);
}

/* `head` and `freshness` are the object's, or those of its renewal. */
static void deliver_sliced(struct cache_transaction *transaction, struct object *object,
                           const struct http_head *head, const struct freshness *freshness)
{
    transaction->phase = PHASE_DELIVER_SLICES;
    transaction->sliced = sliced_delivery_begin(&transaction->delivery, &transaction->query,
                                                &transaction->request, object, head, freshness);
    if (!transaction->sliced)
        exchange_end(exchange_of(transaction), REJECTED_RESOURCES);
}

static void deliver_sliced_as_stored(struct cache_transaction *transaction, struct object *object)
{
    struct freshness freshness = object_freshness(object, clock_boot());
    struct http_parsed stored;
    object_read_head(object, &stored);
    deliver_sliced(transaction, object, &stored.head, &freshness);
}

static void deliver_stored(struct cache_transaction *transaction, enum cache_counter result)
{
    transaction->phase = PHASE_DELIVER;
    transaction->delivery.status.result = result;
    if (object_is_sliced(transaction->stale))
        deliver_sliced_as_stored(transaction, transaction->stale);
    else
        cache_deliver_object(&transaction->delivery, transaction->stale, transaction->query.now);
}

static const char *why_not_a_hit(const struct lookup *found, nanos now)
{
    if (!found->object)
        return found->has_other_variants ? "vary-miss" : "uri-miss";
    struct freshness freshness = object_freshness(found->object, now);
    return freshness_left(&freshness, now) > 0 ? "request" : "stale";
}

static void look_up(struct cache_transaction *transaction)
{
    struct cache_delivery *delivery = &transaction->delivery;
    struct query *query = &transaction->query;
    query->now = clock_boot();
    query->may_wait &= transaction->lookups + 1 < MAX_LOOKUPS;
    struct lookup found = cache_look_up(delivery->route->cache, query, &delivery->reader);
    if (found.is_pending)
        return;
    transaction->lookups++;
    delivery->status.is_from_disk = found.is_from_disk;
    object_release(transaction->stale);
    transaction->stale = found.object;

    if (found.object && !cache_delivery_reserve_fd(delivery, found.object->body)) {
        if (found.fill)
            fill_abort(found.fill, FILL_ABANDONED);
        exchange_end(delivery->exchange, REJECTED_RESOURCES);
    } else if (found.object && found.usability != USE_ONCE_VALIDATED) {
        struct fetch *revalidation =
            found.fill ? create_fetch(transaction, &found, FETCH_WHOLE) : NULL;
        if (revalidation)
            fetch_run(revalidation, delivery->exchange);
        delivery->status.why_forwarded = NULL;
        deliver_stored(transaction, found.usability == USE_AS_IS ? CACHE_HIT : CACHE_STALE);
    } else if (delivery->reader.fill) {
        transaction->phase = PHASE_AWAIT_FILL;
        delivery->status.why_forwarded = why_not_a_hit(&found, query->now);
    } else if (query->directives.only_if_cached) {
        exchange_end(delivery->exchange, REJECTED_NOT_CACHED);
    } else {
        /* If the last response for this key could not be stored, this one probably cannot be
         * either, so the origin gets the request with its conditions and Range. */
        bool asks_for_all =
            !transaction->origin_had_range && (found.object || !found.was_uncacheable);
        enum fetch_scope scope = !asks_for_all              ? FETCH_AS_ASKED
                                 : transaction->needs_whole ? FETCH_WHOLE
                                                            : FETCH_WHOLE_OR_SLICES;
        transaction->fetch = found.fill ? create_fetch(transaction, &found, scope) : NULL;
        transaction->origin_had_range = !transaction->fetch || !asks_for_all;
        ask_origin(transaction, why_not_a_hit(&found, query->now));
    }
}

/* Gives up on getting the whole object, and starts again with the client's Range. */
static void ask_again_with_range(struct cache_transaction *transaction)
{
    reader_close(&transaction->delivery.reader);
    transaction->delivery.status = (struct cache_status){.result = CACHE_PASSED};
    transaction->origin_had_range = true;
    transaction->query.may_wait = false;
    transaction->phase = PHASE_LOOK_UP;
}

/* Answers from the stale object and returns true, if that object may stand in for an error. */
static bool serve_stale_if_allowed(struct cache_transaction *transaction)
{
    if (!transaction->stale)
        return false;
    struct freshness freshness = object_freshness(transaction->stale, clock_boot());
    if (!policy_covers_error(&freshness, clock_boot()) ||
        !cache_contains(transaction->delivery.route->cache, transaction->stale))
        return false;
    leave_origin(transaction, FILL_FAILED);
    deliver_stored(transaction, CACHE_STALE);
    return true;
}

/* Begins to answer from the fill that the reader is in. */
static void read_fill(struct cache_transaction *transaction, struct object *object, uint64_t length)
{
    if (object_is_sliced(object)) {
        deliver_sliced_as_stored(transaction, object);
        return;
    }
    struct http_parsed stored;
    object_read_head(object, &stored);
    if (length == UINT64_MAX &&
        range_wait_begin(&transaction->range_wait, &transaction->delivery, &stored.head)) {
        transaction->phase = PHASE_AWAIT_LENGTH;
    } else {
        transaction->phase = PHASE_DELIVER;
        cache_deliver_begin(&transaction->delivery, &stored.head, &object->freshness, length);
    }
}

/* Also remembers the object's Vary, so that a further lookup waits for the right variant. */
static bool is_own_variant(struct cache_transaction *transaction, const struct object *object)
{
    transaction->query.vary =
        ARENA_JOIN(exchange_arena(exchange_of(transaction)), object_text(object, TEXT_VARY));
    return object_suits(object, transaction->query.request);
}

static void await_fill(struct cache_transaction *transaction)
{
    struct cache_delivery *delivery = &transaction->delivery;
    struct fill_status fill = reader_status(&delivery->reader);
    if (fill.state == FILL_WAITING)
        return;

    /* A response with no lifetime must be validated for each client, so it cannot be shared. */
    bool is_shared = fill.object && fill.object->freshness.lifetime > 0;
    if (is_shared && fill.state != FILL_TRUNCATED && is_own_variant(transaction, fill.object)) {
        struct object *object = object_retain(fill.object); /* the reader may leave the fill */
        delivery->status.result = CACHE_COLLAPSED;
        delivery->status.origin_status = fill.origin_status;
        read_fill(transaction, object, fill.length);
        object_release(object);
        return;
    }

    reader_close(&delivery->reader);
    transaction->query.may_wait = is_shared || fill.state == FILL_ABANDONED;
    if (fill.state != FILL_FAILED || !serve_stale_if_allowed(transaction))
        transaction->phase = PHASE_LOOK_UP;
}

static void await_length(struct cache_transaction *transaction)
{
    switch (range_wait_advance(&transaction->range_wait, transaction->origin_had_range)) {
    case RANGE_IS_WAITING:
        break;
    case RANGE_IS_DELIVERING:
        transaction->phase = PHASE_DELIVER;
        break;
    case RANGE_NEEDS_ORIGIN:
        ask_again_with_range(transaction);
        break;
    case RANGE_HAS_FAILED:
        reader_close(&transaction->delivery.reader);
        transaction->delivery.status.is_stored = false;
        if (!serve_stale_if_allowed(transaction))
            exchange_end(exchange_of(transaction), ABORTED_BACKEND_RESET);
        break;
    }
}

/* The head is moved, because reading a file overwrites the buffer that the 304 is in. */
static void deliver_revalidated(struct cache_transaction *transaction, struct store_result *result)
{
    struct cache_delivery *delivery = &transaction->delivery;
    struct object *stale = transaction->stale;
    struct http_head *head = &result->merged.head;
    delivery->status.result = CACHE_REVALIDATED;
    http_head_remove(head, slice_of("Age"));
    if (object_is_sliced(stale)) {
        deliver_sliced(transaction, stale, head, &result->freshness);
    } else if (stale->body->file &&
               !http_head_move_to_arena(head, 1, exchange_arena(delivery->exchange))) {
        exchange_end(delivery->exchange, REJECTED_RESOURCES);
    } else {
        transaction->phase = PHASE_DELIVER;
        delivery->reader.body = body_retain(stale->body);
        cache_deliver_begin(delivery, head, &result->freshness, stale->body->length);
    }
    leave_origin(transaction, FILL_ABANDONED);
}

/* The object is stored last, so that those who wait for it find its first slice arriving. */
static void store_sliced(struct cache_transaction *transaction, const struct store_result *result,
                         const struct piece *first)
{
    struct fetch *fetch = transaction->fetch;
    transaction->delivery.status.is_stored = true;
    deliver_sliced_as_stored(transaction, result->object);
    bool goes_on =
        transaction->sliced && sliced_delivery_adopt(transaction->sliced, fetch, result, first);
    cache_store_sliced(&fetch->store, result->object);
    object_release(result->object);
    if (goes_on && !first->is_last)
        let_fetch_run_alone(transaction);
    else
        leave_origin(transaction, FILL_ABANDONED);
}

/* Offers the response to the cache. Returns false if the client is not answered from the cache. */
static bool try_to_store(struct cache_transaction *transaction, const struct piece *first)
{
    struct cache_delivery *delivery = &transaction->delivery;
    struct fetch *fetch = transaction->fetch;
    struct store_options options = {
        .is_private = transaction->upstream->uses_conn_auth,
        .wants_range =
            transaction->origin_had_range && range_applies(&delivery->asked, first->head),
        .reader = &delivery->reader,
    };
    struct store_result result;
    cache_store_begin(&fetch->store, first, options, &result);

    if (result.kind == STORE_REVALIDATED) {
        deliver_revalidated(transaction, &result);
        return true;
    }
    if (result.kind == STORE_NEEDS_WHOLE || result.kind == STORE_OUTDATED) {
        leave_origin(transaction, FILL_ABANDONED);
        transaction->needs_whole |= result.kind == STORE_NEEDS_WHOLE;
        transaction->phase = PHASE_LOOK_UP;
        return true;
    }

    if (result.kind != STORE_UNCACHEABLE)
        delivery->status.result = CACHE_MISSED;
    if (result.kind == STORE_SLICED) {
        store_sliced(transaction, &result, first);
        return true;
    }
    if (result.kind != STORE_BEGUN)
        return false;

    delivery->status.is_stored = result.fits;
    fetch_write(fetch, first);
    if (first->is_last)
        leave_origin(transaction, FILL_ABANDONED);
    else
        let_fetch_run_alone(transaction);
    read_fill(transaction, result.object, result.length);
    object_release(result.object);
    return true;
}

static void take_origin_head(struct cache_transaction *transaction, struct piece *first)
{
    struct cache_delivery *delivery = &transaction->delivery;
    struct upstream_request *upstream = transaction->upstream;
    unsigned status = delivery->status.origin_status = first->head->status;
    cache_invalidate_after(delivery->route->cache, transaction->query.key, delivery->asked.method,
                           first->head);
    if ((status_is_origin_error(status) && serve_stale_if_allowed(transaction)) ||
        (transaction->fetch && try_to_store(transaction, first)))
        return;

    /* The whole object was fetched in vain. A client that asked for the last minute of a large
     * video should not be sent all of it. Nor did it ask for whole slices. */
    if (transaction->fetch && !transaction->origin_had_range &&
        ((status == 206 && transaction->fetch->store.asks_for_slices) ||
         (status == 200 && !upstream->uses_conn_auth &&
          http_head_find(&delivery->asked, slice_of("Range"))))) {
        leave_origin(transaction, FILL_ABANDONED);
        ask_again_with_range(transaction);
        return;
    }

    transaction->phase = PHASE_RELAY;
    cache_add_status(delivery, first->head, 0);
    forward_relay(delivery->exchange, upstream, first);
}

static void on_interim_timeout(struct timer *timer)
{
    struct cache_transaction *transaction =
        CONTAINER_OF(timer, struct cache_transaction, interim_timer);
    transaction->is_too_slow_for_interims = true;
    exchange_wake(exchange_of(transaction));
}

/* Others may be waiting for this request's fetch. So if interim responses have congested the
 * client, the fetch waits for it only briefly. */
static bool must_outrun_client(struct cache_transaction *transaction)
{
    struct exchange *exchange = exchange_of(transaction);
    if (!transaction->fetch || !exchange_is_active(exchange) ||
        !exchange_client_state(exchange).is_congested)
        return false;
    if (!transaction->interim_timer.loop) {
        timer_init(&transaction->interim_timer, worker_loop(exchange_worker(exchange)),
                   on_interim_timeout);
        timer_start(&transaction->interim_timer, INTERIM_TIMEOUT);
    }
    return transaction->is_too_slow_for_interims;
}

/* Reads on to the final head, and drops the interim responses before it. */
static bool skip_to_final_head(struct upstream_request *upstream, struct piece *piece)
{
    for (size_t moved = 0; moved < CONN_BYTES_PER_TURN; moved += piece->wire_size + 1) {
        if (!upstream_request_read(upstream, piece))
            return false;
        if (piece_has_final_head(piece))
            return true;
    }
    upstream_request_yield(upstream);
    return false;
}

static void await_origin(struct cache_transaction *transaction)
{
    struct exchange *exchange = exchange_of(transaction);
    struct upstream_request *upstream = transaction->upstream;
    struct piece first;
    bool has_head = forward_await_head(exchange, upstream, &first);
    bool outruns_client = !has_head && must_outrun_client(transaction);
    if (has_head || (outruns_client && skip_to_final_head(upstream, &first)))
        take_origin_head(transaction, &first);
    else if (outruns_client && upstream->end_reason == NOT_ENDED)
        upstream_request_wait(upstream, true);
    else if (!exchange_is_active(exchange) ||
             !status_is_origin_error(end_reasons[upstream->end_reason].status) ||
             !serve_stale_if_allowed(transaction))
        forward_end_turn(exchange, upstream);
}

static bool has_credentials(const struct request *request)
{
    return request->application.length > 0 || request->client_subject.length > 0 ||
           request->identity || http_head_find(request->head, slice_of("Authorization")) ||
           http_head_find(request->head, slice_of("X-API-Key"));
}

/* A request's body is not part of the key, so it could steer what everyone else is given. And a
 * process that an upgrade has replaced is no longer told of purges. A user who cannot be told
 * from others must be given nothing of theirs. */
static bool must_bypass(struct exchange *exchange, const struct cached_route *route)
{
    struct request_message *message = exchange_message(exchange);
    const struct http_head *head = &message->head;
    const struct identity *identity = message->request.identity;
    struct pool_choice choice = {route->target, exchange_generation(exchange), &message->request,
                                 .tried = 0};
    return !message->body.is_complete || message->body.received > 0 || head->upgrade.length > 0 ||
           conn_auth_applies(head, &choice, exchange_private_conns(exchange)) ||
           http_head_find(head, slice_of("If-Match")) ||
           http_head_find(head, slice_of("If-Unmodified-Since")) ||
           worker_is_superseded(exchange_worker(exchange)) ||
           (identity && identity->cache_key.length == 0);
}

static void on_fill_progress(struct wakeup *wakeup)
{
    exchange_wake(CONTAINER_OF(wakeup, struct cache_delivery, reader.wakeup)->exchange);
}

/* Returns NULL when memory runs out. */
static struct cache_transaction *begin(struct exchange *exchange, const struct cached_route *route)
{
    const struct request_message *message = exchange_message(exchange);
    const struct http_head *head = &message->head;
    struct cache_transaction *transaction =
        arena_take(exchange_arena(exchange), sizeof *transaction);
    if (!transaction)
        return NULL;
    *transaction = (struct cache_transaction){
        .delivery = {exchange, route, *head, .status.result = CACHE_PASSED},
        .query = {.request = &transaction->delivery.asked,
                  .directives = directives_parse(head, "Cache-Control")},
        .request = {&route->rules, .has_credentials = has_credentials(&message->request),
                    .has_cookie = head->kinds & KIND(FIELD_COOKIE)},
    };
    struct query *query = &transaction->query;
    transaction->delivery.reader.buffer = exchange_worker(exchange)->conns.scratch;
    wakeup_init(&transaction->delivery.reader.wakeup, worker_loop(exchange_worker(exchange)),
                on_fill_progress);
    cached_route_key(route, exchange, query);
    query->may_wait = !query->directives.only_if_cached;
    query->may_fetch =
        query->may_wait && !query->directives.no_store && slice_is(head->method, "GET");

    if (exchange_arena(exchange)->failed)
        exchange_end(exchange, REJECTED_RESOURCES);
    else if (cached_route_is_looping(route, head))
        exchange_end(exchange, REJECTED_LOOP);
    else if (!slice_is(head->method, "GET") && !slice_is(head->method, "HEAD"))
        ask_origin(transaction, "method");
    else if (must_bypass(exchange, route))
        ask_origin(transaction, "bypass");
    return transaction;
}

/* Once the response's head has gone, a slow client holds on to no more than the body it reads. */
static void release_stale(struct cache_transaction *transaction)
{
    object_release(transaction->stale);
    transaction->stale = NULL;
}

static void end_slices(struct cache_transaction *transaction)
{
    if (transaction->sliced)
        sliced_delivery_end(transaction->sliced);
    transaction->sliced = NULL;
}

/* If the first slice cannot be had, the request starts again where the origin has a new version.
 * Otherwise it goes to the origin as it is. */
static void deliver_slices(struct cache_transaction *transaction)
{
    struct cache_delivery *delivery = &transaction->delivery;
    if (sliced_delivery_advance(transaction->sliced))
        return;
    bool is_outdated = !cache_contains(delivery->route->cache, transaction->sliced->object);
    end_slices(transaction);
    delivery->status = (struct cache_status){.result = CACHE_PASSED};
    if (transaction->query.directives.only_if_cached)
        exchange_end(delivery->exchange, REJECTED_NOT_CACHED);
    else if (is_outdated && transaction->lookups < MAX_LOOKUPS)
        transaction->phase = PHASE_LOOK_UP;
    else
        ask_origin(transaction, "partial");
}

static void advance(struct cache_transaction *transaction)
{
    switch (transaction->phase) {
    case PHASE_LOOK_UP:
        look_up(transaction);
        break;
    case PHASE_AWAIT_FILL:
        await_fill(transaction);
        break;
    case PHASE_AWAIT_ORIGIN:
        await_origin(transaction);
        break;
    case PHASE_AWAIT_LENGTH:
        await_length(transaction);
        break;
    case PHASE_RELAY:
        release_stale(transaction);
        forward_relay(exchange_of(transaction), transaction->upstream, NULL);
        forward_end_turn(exchange_of(transaction), transaction->upstream);
        break;
    case PHASE_DELIVER:
        release_stale(transaction);
        cache_deliver_more(&transaction->delivery);
        break;
    case PHASE_DELIVER_SLICES:
        release_stale(transaction);
        deliver_slices(transaction);
        break;
    }
}

static enum stage_result run(struct exchange *exchange, const void *route, void **state)
{
    if (!*state)
        *state = begin(exchange, route);
    struct cache_transaction *transaction = *state;
    if (!transaction)
        return exchange_end(exchange, REJECTED_RESOURCES);

    while (exchange_is_active(exchange)) {
        enum cache_phase phase = transaction->phase;
        advance(transaction);
        if (transaction->phase == phase)
            break;
    }
    return exchange_is_active(exchange) ? STAGE_WAIT : STAGE_ENDED;
}

static void finish(struct exchange *exchange, void *state, struct log_entry *entry)
{
    struct cache_transaction *transaction = state;
    struct cache_delivery *delivery = &transaction->delivery;
    const struct upstream_request *upstream = transaction->upstream;
    enum end_reason reason = exchange_end_reason(exchange);

    bool awaits_origin = upstream && upstream_request_awaits_head(upstream);
    if (awaits_origin)
        cache_invalidate_after(delivery->route->cache, transaction->query.key,
                               delivery->asked.method, NULL);
    /* The origin has the request already, so those who wait for its response should get it. */
    if (awaits_origin && transaction->fetch && reason == ABORTED_CLIENT_LEFT &&
        fill_needs(transaction->fetch->store.fill).has_readers)
        let_fetch_run_alone(transaction);
    leave_origin(transaction, fill_state_for(reason));

    cache_delivery_return_spare(&transaction->delivery);
    if (transaction->interim_timer.loop)
        timer_stop(&transaction->interim_timer);
    range_wait_end(&transaction->range_wait);
    end_slices(transaction);
    reader_close(&delivery->reader);
    release_stale(transaction);
    cache_delivery_release_fd(delivery);
    cached_route_count(delivery->route, exchange, delivery->status.result, entry);
    if (delivery->status.is_from_disk && delivery->has_begun &&
        delivery->status.result != CACHE_MISSED)
        counters_add(&delivery->route->cache->counters, exchange_worker(exchange)->index,
                     CACHE_DISK_HITS, 1);
}

static const void *compile(struct pipeline_builder *builder)
{
    return cached_route_compile(builder);
}

const struct stage_kind cache_handler = {
    .name = "cache",
    .compile = compile,
    .run = run,
    .finish = finish,
};
