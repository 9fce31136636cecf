/* Sets a dry run up as a worker without a thread, and plays the client of each request. */
#include <stdlib.h>

#include "base/hash.h"
#include "cli/model/dry_run_state.h"
#include "http/h1/hop.h"
#include "http/target.h"
#include "io/tls/client_hello.h"
#include "proxy/http/steps/limits.h"

/* Any port will do, from the range that clients use. */
#define CLIENT_PORT 49152

extern const struct stage_kind redirect_handler;

/* The client's side of the channel. The whole request has come with its head. */

static enum channel_status read_nothing(struct channel *channel UNUSED, struct piece *piece)
{
    *piece = (struct piece){0};
    return CHANNEL_BLOCKED;
}

static size_t take_answer(struct channel *channel, const struct piece *piece)
{
    struct dry_run *run = CONTAINER_OF(channel, struct dry_run, client);
    if (!piece_has_final_head(piece))
        return 0;
    run->outcome.status = piece->head->status;
    run->outcome.location = ARENA_JOIN(&run->arena, http_head_value(piece->head, "Location"));
    if (run->stage && run->stage->kind == &redirect_handler && exchange_endpoint(run->exchange)) {
        const struct upstream_request *pick = *exchange_state_of(run->exchange, &redirect_handler);
        dry_run_note_choice(run, &pick->dial);
    }
    if (run->options.observer)
        run->options.observer->on_answer(run->options.observer, piece);
    return 0;
}

/* The client takes no more once it has a head, so a large file is not read to its end. */
static struct channel_state client_state(const struct channel *channel)
{
    const struct dry_run *run = CONTAINER_OF(channel, struct dry_run, client);
    return (struct channel_state){.is_congested = run->outcome.status != 0};
}

static void yield(struct channel *channel UNUSED)
{
}

static const struct channel_kind client_kind = {
    .read = read_nothing, .write = take_answer, .state = client_state, .yield = yield};

static struct session_info session_info(const struct session *session)
{
    return (struct session_info){.conn =
                                     &CONTAINER_OF(session, struct dry_run, session.base)->conn};
}

static const struct session_kind session_kind = {.info = session_info};

/* Opening and closing. */

static bool adapt_config(struct config *config)
{
    ARRAY_EACH (listener, config->listeners) {
        struct listener_tls *tls = &listener->tls;
        if (tls->section.is_present && !tls->server &&
            !(tls->server = tls_server_create(&config->arena, tls->policy)))
            return false;
    }
    ARRAY_EACH (pool, config->pools) { /* no backend answers, which must not look like overload */
        pool->overload = OVERLOAD_OFF;
        pool->hedge.enabled = false;
        pool->slow_start = 0;
    }
    return true;
}

/* The caches get their sizes, but no folder. A FastCGI pool would go round the stand-in protocol.
 */
static void adapt_generation(const struct generation *generation)
{
    for (size_t i = 0; i < generation->caches.count; i++)
        cache_configure(generation->caches.items[i], &generation->config->caches.items[i]);
    ARRAY_EACH (pool, generation->pools) {
        if (pool->config->protocol == PROTOCOL_FASTCGI)
            ((struct pool_config *)pool->config)->protocol = PROTOCOL_HTTP1;
    }
}

static void keep_generation(struct refcount *refs UNUSED)
{
}

static bool start_worker(struct dry_run *run)
{
    struct generation *generation = run->model.runtime.current;
    if (!loop_init(&run->loop) || !worker_context_init(&run->worker, &run->loop, 0))
        return false;
    adapt_generation(generation);
    run->generation = generation_ref_of(generation, keep_generation);
    run->worker.upstream.generation = &run->generation;
    run->worker.upstream.http1 = run->worker.upstream.http2 = &dry_run_protocol;
    run->worker.upstream.descriptors = &run->descriptors;
    run->worker.admission.loop = &run->limit_clock;
    run->limit_clock.turn_time = INT64_MIN;
    run->client.kind = &client_kind;
    return dry_run_watch_stages(run);
}

struct dry_run *dry_run_open(struct config *config, struct dry_options options)
{
    struct dry_run *run = adapt_config(config) ? calloc(1, sizeof *run) : NULL;
    if (!run) {
        config_release(config);
        return NULL;
    }
    run->options = options;
    if (model_start(&run->model, config, 0) && start_worker(run))
        return run;
    dry_run_close(run);
    return NULL;
}

void dry_run_close(struct dry_run *run)
{
    if (!run)
        return;
    for (size_t i = 0; i < KEPT_SERVER_NAMES; i++)
        tls_free(run->tls_by_name[i]);
    if (worker_loop(&run->worker)) {
        worker_abort_sessions(&run->worker);
        worker_context_finish(&run->worker);
    }
    model_finish(&run->model);
    loop_finish(&run->loop);
    table_free(&run->loaded_links);
    text_free(&run->warning);
    text_free(&run->head);
    text_free(&run->params.out);
    arena_free(&run->arena);
    free(run);
}

const struct generation *dry_run_generation(const struct dry_run *run)
{
    return run->model.runtime.current;
}

const struct config *dry_run_config(const struct dry_run *run)
{
    return dry_run_generation(run)->config;
}

const char *dry_run_warning(const struct dry_run *run)
{
    return text_string(&run->warning);
}

/* One request. */

/* Returns NULL if memory ran out. TLS names no server when it connects to an address. */
static struct tls *tls_naming(struct dry_run *run, struct slice written)
{
    struct server_name name = server_name_of(written);
    struct tls **kept = &run->tls_by_name[hash_bytes(slice_of(name.string)) % KEPT_SERVER_NAMES];
    if (*kept && slice_is(tls_server_name(*kept), name.string))
        return *kept;
    if (!run->tls_client)
        run->tls_client = tls_client_create(&run->model.runtime.current->arena);
    if (!run->tls_client)
        return NULL;
    tls_free(*kept);
    return *kept = tls_connect(&(struct tls_target){run->tls_client,
                                                    name.string[0] ? name.string : "0.0.0.0",
                                                    .session_cache = &run->tls_sessions});
}

static bool has_line_end(struct slice text)
{
    return text.length > 0 &&
           (memchr(text.data, '\n', text.length) || memchr(text.data, '\r', text.length));
}

/* Returns false if the line would not stay one line. */
static bool add_line(struct text *head, struct slice first, const char *between,
                     struct slice second, const char *end)
{
    text_add(head, first);
    text_add_string(head, between);
    text_add(head, second);
    text_add_string(head, end);
    return !has_line_end(first) && !has_line_end(second);
}

/* Writes the request out and parses it, so that it meets the checks of a real one. */
static enum end_reason parse_request(struct dry_run *run, struct piece *first)
{
    const struct dry_request *request = run->request;
    bool has_host = request->host.length > 0;
    text_clear(&run->head);
    bool is_whole = add_line(&run->head, request->method, " ", request->target,
                             has_host ? " HTTP/1.1\r\n" : " HTTP/1.0\r\n");
    if (has_host)
        is_whole &= add_line(&run->head, slice_of("Host"), ": ", request->host, "\r\n");
    ARRAY_EACH (field, request->headers)
        is_whole &= add_line(&run->head, field->name, ": ", field->value, "\r\n");
    text_add_string(&run->head, "\r\n");
    run->arena.failed |= run->head.failed;

    struct slice input = text_slice(&run->head);
    struct http_head *head = &run->parsed.head;
    enum http_parse_status status =
        is_whole ? http_parse_request(&input, &run->parsed) : HTTP_INCOMPLETE;
    if (status == HTTP_INCOMPLETE) {
        first->fault.rule = "a line of the head is broken";
        return REJECTED_BAD_REQUEST;
    }
    if (status == HTTP_COMPLETE) {
        struct http_hop hop;
        first->head = head;
        if (!http_strip_hop(head, &hop) || !http_normalize_target(head, &run->worker.h1.target))
            status = HTTP_MALFORMED;
        if (head->framing == BODY_SIZED && head->content_length > 0)
            first->data = slice_of("-"); /* the stages go by the stated length */
    }
    first->fault = status == HTTP_COMPLETE ? first->fault : head->fault;
    return exchange_fault_for(channel_status_for(status));
}

static void note_refuser(struct dry_run *run, const struct admission *admission)
{
    const struct limit *limit = admission_refuser(admission);
    if (limit)
        run->outcome.limit = slice_of(limit->state->record.name);
}

static void on_exchange_end(void *owner, enum end_reason reason)
{
    struct dry_run *run = owner;
    struct exchange *exchange = run->exchange;
    run->outcome.route = dry_run_route_of(exchange);
    run->outcome.reason = reason;
    run->outcome.detail = ARENA_JOIN(&run->arena, exchange_detail(exchange));
    if (reason == REJECTED_LIMIT)
        note_refuser(run, limits_admission(exchange));
    if (run->options.observer)
        run->options.observer->on_stage(run->options.observer, exchange, run->outcome.route, NULL);
    run->exchange = NULL;
}

static void run_timers(struct dry_run *run)
{
    loop_refresh_time(&run->loop);
    timers_run(&run->loop);
}

/* An exchange waits only for a subrequest, which a timer starts at once, or for another thread that
 * looks for a file or purges a cache. */
static void take_turn(struct dry_run *run)
{
    if (run->outcome.status != 0)
        exchange_abort(run->exchange, COMPLETED_FILE);
    else if (timers_next(&run->loop) <= loop_now(&run->loop) + 1)
        run_timers(run);
    else if (event_base_loop(run->loop.base, EVLOOP_ONCE) != 0)
        exchange_abort(run->exchange, REJECTED_RESOURCES);
}

static bool run_exchange(struct dry_run *run)
{
    const struct dry_request *request = run->request;
    bool has_tls = request->listener->tls.server;
    run->conn.tls = has_tls ? tls_naming(run, request->server_name) : NULL;
    struct piece first = {.data = SLICE(""), .is_last = true};
    enum end_reason fault = parse_request(run, &first);
    if ((has_tls && !run->conn.tls) || run->arena.failed ||
        !(run->exchange = exchange_create(&run->session, &run->client, on_exchange_end, run)))
        return false;

    exchange_start(run->exchange, &first, fault);
    while (run->exchange)
        take_turn(run);
    run_timers(run);
    return true;
}

static enum end_reason pick_for_connection(struct dry_run *run, struct request *request)
{
    struct dial dial;
    dial_init(&dial, &run->worker.upstream, request, NULL);
    dial_set_client(&dial, session_as_client(&run->session.base));
    dial_find(&dial, run->outcome.route->pool);
    run->outcome.is_forwarded = dial.step == DIAL_GRANTED;
    if (run->outcome.is_forwarded)
        dry_run_note_choice(run, &dial);
    dial_finish(&dial);
    return run->outcome.is_forwarded ? COMPLETED_PROXIED : dial.failure;
}

/* A relay has no stages, and needs a socket. So this asks what relay_start asks, in its order. */
static void run_connection(struct dry_run *run)
{
    const struct listener_config *listener = run->request->listener;
    struct server_name name = server_name_of(run->request->server_name);
    struct slice known =
        slice_of(listener->reads_server_name || listener->tls.server ? name.string : "");
    struct request request = {.client = run->request->client,
                              .client_port = CLIENT_PORT,
                              .server_name = known,
                              .host = known,
                              .path = SLICE(""),
                              .arena = &run->arena};
    const struct route *route = frontend_route(run->session.bind->frontend, &request);
    struct dry_outcome *outcome = &run->outcome;
    outcome->route = route;
    request.priority = route_priority(listener, route->config);

    struct admission admission;
    admission_init(&admission, &run->worker.admission, &request, NULL);
    bool is_allowed = access_allows(&listener->access, &request.client) &&
                      access_allows(&route->config->access, &request.client);
    if (is_allowed && route->pool) {
        admission_add(&admission, &route->limits);
        admission_begin(&admission);
        note_refuser(run, &admission);
        outcome->reason = admission.state == ADMISSION_REFUSED ? REJECTED_LIMIT
                                                               : pick_for_connection(run, &request);
    } else {
        outcome->reason = is_allowed ? REJECTED_NO_ROUTE : REJECTED_DENIED;
    }
    if (run->options.observer)
        run->options.observer->on_connection(run->options.observer, &request, route, &admission);
    permit_release(&admission.permit);
}

static void begin_session(struct dry_run *run)
{
    const struct dry_request *request = run->request;
    const struct generation *generation = dry_run_generation(run);
    const struct frontend *frontend =
        &generation->frontends.items[request->listener - generation->config->listeners.items];
    const struct address *local =
        request->local ? request->local : &request->listener->bind.items[0].address;
    struct accepted_conn accepted = {
        .peers = {request->client, ip_of(local), CLIENT_PORT, address_port(local)},
        .bind = frontend->binds,
        .generation = &run->generation,
    };
    run->conn.fd = -1;
    http_session_begin(&run->session, &session_kind, &run->worker, &accepted);
}

const struct dry_outcome *dry_run_request(struct dry_run *run, const struct dry_request *request)
{
    arena_free(&run->arena);
    run->arena = arena_over(run->first_arena, sizeof run->first_arena);
    struct slice none = SLICE("");
    run->outcome = (struct dry_outcome){
        .key = none, .target = none, .location = none, .limit = none, .detail = none, .id = none};
    run->request = request;
    run->stage = NULL;
    run->worker.random.state = 0; /* so that two dry runs make up the same id */
    run->worker.admission.mode = request->time != 0 ? ADMIT_OFFLINE : ADMIT_UNCOUNTED;
    if (request->time != 0)
        run->limit_clock.turn_time = MAX(run->limit_clock.turn_time, request->time - limit_time(0));
    loop_refresh_time(&run->loop);

    begin_session(run);
    bool ok = true;
    if (request->listener->mode == MODE_HTTP)
        ok = run_exchange(run);
    else
        run_connection(run);
    http_session_detach(&run->session);
    if (!ok || run->arena.failed || run->outcome.reason == REJECTED_RESOURCES)
        return NULL;
    const char *name = run->outcome.route->config->section.name;
    run->outcome.route_name = slice_of(name ? name : "");
    return &run->outcome;
}
