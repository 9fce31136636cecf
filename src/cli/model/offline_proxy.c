/* Sets an offline proxy up as a worker without a thread, and plays the client of each request. */
#include <stdlib.h>

#include "base/hash.h"
#include "cli/model/offline_proxy_state.h"
#include "http/h1/hop.h"
#include "http/target.h"
#include "io/tls/client_hello.h"
#include "proxy/http/steps/limits.h"
#include "proxy/tcp/refusal.h"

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
    struct offline_proxy *proxy = CONTAINER_OF(channel, struct offline_proxy, client);
    if (!piece_has_final_head(piece))
        return 0;
    proxy->outcome.status = piece->head->status;
    proxy->outcome.location = ARENA_JOIN(&proxy->arena, http_head_value(piece->head, "Location"));
    if (proxy->stage && proxy->stage->kind == &redirect_handler &&
        exchange_endpoint(proxy->exchange)) {
        const struct upstream_request *pick =
            *exchange_state_of(proxy->exchange, &redirect_handler);
        offline_proxy_note_choice(proxy, &pick->dial);
    }
    if (proxy->options.observer)
        proxy->options.observer->on_answer(proxy->options.observer, piece);
    return 0;
}

/* The client takes no more once it has a head, so a large file is not read to its end. */
static struct channel_state client_state(const struct channel *channel)
{
    const struct offline_proxy *proxy = CONTAINER_OF(channel, struct offline_proxy, client);
    return (struct channel_state){.is_congested = proxy->outcome.status != 0};
}

static void yield(struct channel *channel UNUSED)
{
}

static const struct channel_kind client_kind = {
    .read = read_nothing, .write = take_answer, .state = client_state, .yield = yield};

static struct session_info session_info(const struct session *session)
{
    return (struct session_info){
        .conn = &CONTAINER_OF(session, struct offline_proxy, session.base)->conn};
}

static const struct session_kind session_kind = {.info = session_info};

/* Opening and closing. */

static bool adapt_config(struct config *config)
{
    ARRAY_EACH (listener, config->listeners) {
        struct listener_tls *tls = &listener->tls;
        if (!tls->section.is_present || tls->server)
            continue;
        struct tls_server *server = tls_server_create(&config->arena);
        if (!server)
            return false;
        server->options.acme_id = tls->acme_id;
        tls->server = server;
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

static bool start_worker(struct offline_proxy *proxy)
{
    struct generation *generation = proxy->model.runtime.current;
    if (!loop_init(&proxy->loop) || !worker_context_init(&proxy->worker, &proxy->loop, 0))
        return false;
    adapt_generation(generation);
    proxy->generation = generation_ref_of(generation, keep_generation);
    proxy->worker.upstream.generation = &proxy->generation;
    proxy->worker.upstream.http1 = proxy->worker.upstream.http2 = &offline_proxy_protocol;
    proxy->worker.upstream.descriptors = &proxy->descriptors;
    proxy->worker.admission.loop = &proxy->limit_clock;
    proxy->limit_clock.turn_time = INT64_MIN;
    proxy->client.kind = &client_kind;
    return offline_proxy_watch_stages(proxy);
}

struct offline_proxy *offline_proxy_open(struct config *config, struct offline_options options)
{
    struct offline_proxy *proxy = adapt_config(config) ? calloc(1, sizeof *proxy) : NULL;
    if (!proxy) {
        config_release(config);
        return NULL;
    }
    proxy->options = options;
    if (model_start(&proxy->model, config, 0) && start_worker(proxy))
        return proxy;
    offline_proxy_close(proxy);
    return NULL;
}

void offline_proxy_close(struct offline_proxy *proxy)
{
    if (!proxy)
        return;
    for (size_t i = 0; i < KEPT_SERVER_NAMES; i++)
        tls_free(proxy->tls_by_name[i]);
    if (worker_loop(&proxy->worker)) {
        worker_abort_sessions(&proxy->worker);
        worker_context_finish(&proxy->worker);
    }
    model_finish(&proxy->model);
    loop_finish(&proxy->loop);
    table_free(&proxy->loaded_links);
    text_free(&proxy->warning);
    text_free(&proxy->head);
    text_free(&proxy->params.out);
    arena_free(&proxy->arena);
    free(proxy);
}

const struct generation *offline_proxy_generation(const struct offline_proxy *proxy)
{
    return proxy->model.runtime.current;
}

const struct config *offline_proxy_config(const struct offline_proxy *proxy)
{
    return offline_proxy_generation(proxy)->config;
}

const char *offline_proxy_warning(const struct offline_proxy *proxy)
{
    return text_string(&proxy->warning);
}

/* One request. */

/* Returns NULL if memory ran out. TLS names no server when it connects to an address. */
static struct tls *tls_naming(struct offline_proxy *proxy, struct slice written)
{
    struct server_name name = server_name_of(written);
    struct tls **kept = &proxy->tls_by_name[hash_bytes(slice_of(name.string)) % KEPT_SERVER_NAMES];
    if (*kept && slice_is(tls_server_name(*kept), name.string))
        return *kept;
    if (!proxy->tls_client)
        proxy->tls_client = tls_client_create(&proxy->model.runtime.current->arena);
    if (!proxy->tls_client)
        return NULL;
    tls_free(*kept);
    return *kept = tls_connect(&(struct tls_target){proxy->tls_client,
                                                    name.string[0] ? name.string : "0.0.0.0",
                                                    .session_cache = &proxy->tls_sessions});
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
static enum end_reason parse_request(struct offline_proxy *proxy, struct piece *first)
{
    const struct offline_request *request = proxy->request;
    bool has_host = request->host.length > 0;
    text_clear(&proxy->head);
    bool is_whole = add_line(&proxy->head, request->method, " ", request->target,
                             has_host ? " HTTP/1.1\r\n" : " HTTP/1.0\r\n");
    if (has_host)
        is_whole &= add_line(&proxy->head, slice_of("Host"), ": ", request->host, "\r\n");
    ARRAY_EACH (field, request->headers)
        is_whole &= add_line(&proxy->head, field->name, ": ", field->value, "\r\n");
    text_add_string(&proxy->head, "\r\n");
    proxy->arena.failed |= proxy->head.failed;

    struct slice input = text_slice(&proxy->head);
    struct http_head *head = &proxy->parsed.head;
    enum http_parse_status status =
        is_whole ? http_parse_request(&input, &proxy->parsed) : HTTP_INCOMPLETE;
    if (status == HTTP_INCOMPLETE) {
        first->fault.rule = "a line of the head is broken";
        return REJECTED_BAD_REQUEST;
    }
    if (status == HTTP_COMPLETE) {
        struct http_hop hop;
        first->head = head;
        if (!http_strip_hop(head, &hop) || !http_normalize_target(head, &proxy->worker.h1.target))
            status = HTTP_MALFORMED;
        if (head->framing == BODY_SIZED && head->content_length > 0)
            first->data = slice_of("-"); /* the stages go by the stated length */
    }
    first->fault = status == HTTP_COMPLETE ? first->fault : head->fault;
    return exchange_fault_for(channel_status_for(status));
}

static void note_refuser(struct offline_proxy *proxy, const struct admission *admission)
{
    const struct limit *limit = admission->refused_by;
    if (limit)
        proxy->outcome.limit = slice_of(limit->state->record.name);
}

static void on_exchange_end(void *owner, enum end_reason reason)
{
    struct offline_proxy *proxy = owner;
    struct exchange *exchange = proxy->exchange;
    proxy->outcome.route = offline_proxy_route_of(exchange);
    proxy->outcome.reason = reason;
    proxy->outcome.detail = ARENA_JOIN(&proxy->arena, exchange_detail(exchange));
    if (reason == REJECTED_LIMIT)
        note_refuser(proxy, limits_admission(exchange));
    if (proxy->options.observer)
        proxy->options.observer->on_stage(proxy->options.observer, exchange, proxy->outcome.route,
                                          NULL);
    proxy->exchange = NULL;
}

static void run_timers(struct offline_proxy *proxy)
{
    loop_refresh_time(&proxy->loop);
    timers_run(&proxy->loop);
}

/* An exchange waits only for a subrequest, which a timer starts at once, or for another thread that
 * looks for a file or purges a cache. */
static void take_turn(struct offline_proxy *proxy)
{
    if (proxy->outcome.status != 0)
        exchange_abort(proxy->exchange, COMPLETED_FILE);
    else if (timers_next(&proxy->loop) <= loop_now(&proxy->loop) + 1)
        run_timers(proxy);
    else if (event_base_loop(proxy->loop.base, EVLOOP_ONCE) != 0)
        exchange_abort(proxy->exchange, REJECTED_RESOURCES);
}

static bool run_exchange(struct offline_proxy *proxy)
{
    const struct offline_request *request = proxy->request;
    bool has_tls = request->listener->tls.server;
    proxy->conn.tls = has_tls ? tls_naming(proxy, request->server_name) : NULL;
    struct piece first = {.data = SLICE(""), .is_last = true};
    enum end_reason fault = parse_request(proxy, &first);
    if ((has_tls && !proxy->conn.tls) || proxy->arena.failed ||
        !(proxy->exchange =
              exchange_create(&proxy->session, &proxy->client, on_exchange_end, proxy)))
        return false;

    exchange_start(proxy->exchange, &first, fault);
    while (proxy->exchange)
        take_turn(proxy);
    run_timers(proxy);
    return true;
}

static enum end_reason pick_for_connection(struct offline_proxy *proxy, struct request *request)
{
    struct dial dial;
    dial_init(&dial, &proxy->worker.upstream, request, NULL);
    dial_set_client(&dial, session_as_client(&proxy->session.base));
    dial_find(&dial, proxy->outcome.route->pool);
    proxy->outcome.is_forwarded = dial.step == DIAL_GRANTED;
    if (proxy->outcome.is_forwarded)
        offline_proxy_note_choice(proxy, &dial);
    dial_finish(&dial);
    return proxy->outcome.is_forwarded ? COMPLETED_PROXIED : dial.failure;
}

/* A relay has no stages, and needs a socket. So this applies its limits and picks a backend. */
static void run_connection(struct offline_proxy *proxy)
{
    const struct listener_config *listener = proxy->request->listener;
    struct server_name name = server_name_of(proxy->request->server_name);
    struct slice known =
        slice_of(listener->reads_server_name || listener->tls.server ? name.string : "");
    struct request request = {.client = proxy->request->client,
                              .client_port = CLIENT_PORT,
                              .server_name = known,
                              .host = known,
                              .path = SLICE(""),
                              .arena = &proxy->arena};
    const struct route *route = frontend_route(proxy->session.bind->frontend, &request);
    struct offline_outcome *outcome = &proxy->outcome;
    outcome->route = route;
    request.priority = route_priority(listener, route->config);

    struct admission admission;
    admission_init(&admission, &proxy->worker.admission, &request, NULL);
    outcome->reason = relay_refusal(route, &request.client);
    if (outcome->reason == NOT_ENDED) {
        admission_add(&admission, &route->limits);
        admission_begin(&admission);
        note_refuser(proxy, &admission);
        outcome->reason = admission.state == ADMISSION_REFUSED
                              ? REJECTED_LIMIT
                              : pick_for_connection(proxy, &request);
    }
    if (proxy->options.observer)
        proxy->options.observer->on_connection(proxy->options.observer, &request, route,
                                               &admission);
    permit_release(&admission.permit);
}

static void begin_session(struct offline_proxy *proxy)
{
    const struct offline_request *request = proxy->request;
    const struct generation *generation = offline_proxy_generation(proxy);
    const struct frontend *frontend =
        &generation->frontends.items[request->listener - generation->config->listeners.items];
    const struct address *local =
        request->local ? request->local : &request->listener->bind.items[0].address;
    struct accepted_conn accepted = {
        .peers = {request->client, ip_of(local), CLIENT_PORT, address_port(local)},
        .bind = frontend->binds,
        .generation = &proxy->generation,
    };
    proxy->conn.fd = -1;
    http_session_begin(&proxy->session, &session_kind, &proxy->worker, &accepted);
}

const struct offline_outcome *offline_proxy_send(struct offline_proxy *proxy,
                                                 const struct offline_request *request)
{
    arena_free(&proxy->arena);
    proxy->arena = arena_over(proxy->first_arena, sizeof proxy->first_arena);
    struct slice none = SLICE("");
    proxy->outcome = (struct offline_outcome){
        .key = none, .target = none, .location = none, .limit = none, .detail = none, .id = none};
    proxy->request = request;
    proxy->stage = NULL;
    proxy->worker.random.state = 0; /* so that two offline proxies make up the same id */
    proxy->worker.admission.mode = request->time != 0 ? ADMIT_OFFLINE : ADMIT_UNCOUNTED;
    if (request->time != 0)
        proxy->limit_clock.turn_time =
            MAX(proxy->limit_clock.turn_time, request->time - limit_time(0));
    loop_refresh_time(&proxy->loop);

    begin_session(proxy);
    bool ok = true;
    if (request->listener->mode == MODE_HTTP)
        ok = run_exchange(proxy);
    else
        run_connection(proxy);
    http_session_detach(&proxy->session);
    if (!ok || proxy->arena.failed || proxy->outcome.reason == REJECTED_RESOURCES)
        return NULL;
    const char *name = proxy->outcome.route->config->section.name;
    proxy->outcome.route_name = slice_of(name ? name : "");
    return &proxy->outcome;
}
