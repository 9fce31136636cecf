/* Compiling pipelines, and running them in an exchange. The stages are fakes that record their
 * calls in `trace`, except for the real forward handler. Each test ends with stop(), which checks
 * that the exchange has released everything. */
#include "proxy/http/pipeline.h"
#include "fake_worker.h"
#include "proxy/http/exchange.h"

#define NO_POOL "routes: [{match: {host: other.test}, respond: {status: 200}}]"
#define FORWARDS "pool: app"

typedef enum stage_result action(struct exchange *exchange, const void *config, void **state);

/* What each fake stage does. A stage with no action is left out of the pipeline. */
static struct script {
    action *steps[3];
    action *handlers[2];
    unsigned filters;                /* how many of the two fake filters the route has */
    const struct filter_kind *added; /* by add_filter */
} script;

static struct text trace;
static struct fake_channel client;
static struct http_session session;
static struct exchange *current; /* NULL once it has ended */
static enum end_reason end_reason;
static bool may_go_on;

/* The fake stages */

struct stage_config {
    const char *name;
    action *act;
};

static void record(const char *name, const char *event)
{
    text_printf(&trace, "%s%s%s", trace.length > 0 ? " " : "", name, event);
}

static const void *compile_stage(struct pipeline_builder *builder, const char *name, action *act)
{
    struct stage_config *config = act ? arena_take(builder->arena, sizeof *config) : NULL;
    if (config)
        *config = (struct stage_config){name, act};
    return config;
}

static enum stage_result run_stage(struct exchange *exchange, const void *config, void **state)
{
    const struct stage_config *stage = config;
    record(stage->name, "");
    return stage->act(exchange, config, state);
}

static void finish_stage(struct exchange *exchange UNUSED, void *state,
                         struct log_entry *entry UNUSED)
{
    record(((const struct stage_config *)state)->name, ".finish");
}

#define FAKE_STAGE(id, act, ...)                                                               \
    static const void *compile_##id(struct pipeline_builder *builder)                          \
    {                                                                                          \
        return compile_stage(builder, #id, act);                                               \
    }                                                                                          \
    static const struct stage_kind id = {#id, compile_##id, run_stage, .finish = finish_stage, \
                                         __VA_ARGS__};

FAKE_STAGE(step1, script.steps[0])
FAKE_STAGE(step2, script.steps[1])
FAKE_STAGE(step3, script.steps[2], .needs_route = true)
FAKE_STAGE(handler1, script.handlers[0])
FAKE_STAGE(handler2, script.handlers[1])

static enum stage_result passes(struct exchange *exchange UNUSED, const void *config UNUSED,
                                void **state UNUSED)
{
    return STAGE_NEXT;
}

static enum stage_result keeps_state(struct exchange *exchange UNUSED, const void *config,
                                     void **state)
{
    *state = (void *)config;
    return STAGE_NEXT;
}

static enum stage_result waits(struct exchange *exchange UNUSED, const void *config UNUSED,
                               void **state UNUSED)
{
    return may_go_on ? STAGE_NEXT : STAGE_WAIT;
}

static enum stage_result refuses(struct exchange *exchange, const void *config UNUSED,
                                 void **state UNUSED)
{
    exchange_set_error_field(exchange, "Retry-After", slice_of("7"));
    return exchange_end(exchange, REJECTED_LIMIT);
}

static enum stage_result runs_out_of_memory(struct exchange *exchange, const void *config UNUSED,
                                            void **state UNUSED)
{
    exchange_arena(exchange)->failed = true;
    return STAGE_NEXT;
}

static enum stage_result adds_filter(struct exchange *exchange, const void *config UNUSED,
                                     void **state UNUSED)
{
    HOLDS(exchange_add_filter(exchange, script.added, sizeof(struct filter)));
    return STAGE_NEXT;
}

static enum stage_result responds(struct exchange *exchange, const void *config UNUSED,
                                  void **state UNUSED)
{
    struct piece piece = whole_response(200, "hello");
    exchange_end(exchange, COMPLETED_LOCALLY);
    exchange_deliver(exchange, &piece);
    return STAGE_ENDED;
}

static enum stage_result responds_later(struct exchange *exchange, const void *config, void **state)
{
    *state = (void *)config;
    return may_go_on ? responds(exchange, config, state) : STAGE_WAIT;
}

/* The fake filters */

static void record_request_piece(struct filter *filter, struct exchange *exchange UNUSED,
                                 struct piece *piece UNUSED)
{
    record(filter->kind->name, ".request");
}

static void record_head(struct filter *filter, struct exchange *exchange UNUSED,
                        struct http_head *head UNUSED)
{
    record(filter->kind->name, ".head");
}

static bool record_piece(struct filter *filter, struct exchange *exchange UNUSED,
                         struct piece *piece UNUSED)
{
    record(filter->kind->name, ".piece");
    return true;
}

static void record_finish(struct filter *filter, struct exchange *exchange UNUSED)
{
    record(filter->kind->name, ".finish");
}

static const void *compile_filter1(struct pipeline_builder *builder)
{
    return script.filters >= 1 ? builder_copy_string(builder, "filter1") : NULL;
}

static const void *compile_filter2(struct pipeline_builder *builder)
{
    return script.filters >= 2 ? builder_copy_string(builder, "filter2") : NULL;
}

/* The name comes from the compiled settings, so the trace shows that the filter was given those. */
static void record_route_head(struct filter *filter, struct exchange *exchange UNUSED,
                              struct http_head *head UNUSED)
{
    record(filter->config, ".head");
}

static const struct filter_kind filter1 = {"filter1", compile_filter1, .on_head = record_route_head,
                                           .on_piece = record_piece};
static const struct filter_kind filter2 = {"filter2", compile_filter2, .on_head = record_route_head,
                                           .on_piece = record_piece};

extern const struct stage_kind forward_handler;

static const struct stage_table fake_stages = {
    .steps = (const struct stage_kind *const[]){&step1, &step2, &step3, NULL},
    .handlers = (const struct stage_kind *const[]){&handler1, &handler2, &forward_handler, NULL},
    .filters = (const struct filter_kind *const[]){&filter1, &filter2, NULL},
};

/* The listener and its client */

#define POOL(name) "pools: {" name ": {backends: '127.0.0.1:9001'}}"

static struct config *config_with(const char *listener, const char *sections)
{
    return config_of("listeners: {web: {bind: '127.0.0.1:8080', mode: http, %s}}\n%s\n", listener,
                     sections);
}

static struct frontend *frontend(void)
{
    return &newest_generation()->frontends.items[0];
}

static struct pipeline *compile_route(const struct route *route, const struct stage_table *table)
{
    const struct generation *generation = newest_generation();
    struct generation_parts parts = {generation->number, generation->config,
                                     generation->pools.items, generation->links.items};
    return pipeline_compile(route, &parts, table);
}

static void recompile(struct route *route, const struct stage_table *table)
{
    pipeline_release(route->pipeline);
    route->pipeline = compile_route(route, table);
    HOLDS(route->pipeline);
}

static void use_stages(const struct stage_table *table)
{
    recompile(&frontend()->default_route, table);
    for (size_t i = 0; i < frontend()->config->routes.count; i++)
        recompile(&frontend()->routes[i], table);
}

static void review_session(struct session *base UNUSED)
{
    HOLDS(http_session_follow_reload(&session));
    if (current)
        exchange_review(current);
}

/* Starts a listener that has the daemon's own stages, and connects the client to it. */
static void start_listener(const char *listener, const char *sections)
{
    static const struct session_kind kind = {.review = review_session};
    start_worker(config_with(listener, sections));
    fake_channel_init(&client, &worker.loop.turn_time);
    struct accepted_conn accepted = {.bind = frontend()->binds,
                                     .generation = worker_generation(&worker.context)};
    http_session_begin(&session, &kind, &worker.context, &accepted);
    end_reason = NOT_ENDED;
    may_go_on = false;
}

static void start(const char *listener, struct script stages)
{
    start_listener(listener, POOL("app"));
    script = stages;
    use_stages(&fake_stages);
}

#define START(listener, ...) start(listener, (struct script){__VA_ARGS__})

static void on_end(void *owner UNUSED, enum end_reason reason)
{
    HOLDS(current);
    current = NULL;
    end_reason = reason;
}

/* `first` is as much of the body as comes with the head. */
static void send_request(const char *head, struct piece first)
{
    first.head = head_of(head);
    current = exchange_create(&session, &client.channel, on_end, NULL);
    HOLDS(current);
    exchange_start(current, &first, NOT_ENDED);
}

static void send_get(void)
{
    send_request(GET, last_piece(""));
}

static void end_wait(void)
{
    may_go_on = true;
    exchange_wake(current);
}

static void stop(void)
{
    if (current)
        exchange_abort(current, ABORTED_SHUTDOWN);
    HOLDS(session.base.has_spare_descriptor);
    http_session_detach(&session);
    session = (struct http_session){0};
    fake_channel_finish(&client);
    text_free(&trace);
    stop_worker();
}

/* Checks the calls since the last check. */
#define ASSERT_TRACE(expected)                           \
    do {                                                 \
        ck_assert_str_eq(text_string(&trace), expected); \
        text_clear(&trace);                              \
    } while (0)

#define ASSERT_END(reason) ck_assert_int_eq(end_reason, reason)
#define ASSERT_ERROR_PAGE(status) ck_assert_mem_eq(client.written, "[" #status "]" #status, 8)

static void assert_ends_after(nanos timeout, enum end_reason reason)
{
    pass_time(timeout - 1);
    ASSERT_END(NOT_ENDED);
    pass_time(1);
    ASSERT_END(reason);
}

/* Compiling */

static void record_names(const struct pipeline *pipeline)
{
    ARRAY_EACH (stage, pipeline->stages)
        record(stage->kind->name, "");
    ARRAY_EACH (filter, pipeline->filters)
        record(filter->kind->name, "");
}

TEST(a_pipeline_has_only_the_stages_that_compile_to_something)
{
    START(NO_POOL, .steps = {passes, NULL, passes}, .handlers = {NULL, responds}, .filters = 1);
    record_names(frontend()->default_route.pipeline);
    ASSERT_TRACE("step1 step3 handler2 filter1");
    stop();
}

#define SOME_SHA256 "f74911f81e738c680e26d81dc10e786a13dd0058581aca1bdc031ea81a75b052"

static const struct {
    const char *route;
    const char *sections;
    const char *stages;
} features[] = {
    {"pool: app", "", "forwarded restore_etags buffer_request forward"},
    {"split: {app: 1}", "", "forwarded restore_etags buffer_request forward"},
    {"respond: {status: 200}", "", "respond"},
    {"files: /srv/site", "", "files"},
    {"redirect: {url: 'http://b/'}", "", "redirect"},
    {"pool: app, allow: 10.0.0.0/8", "", "access forwarded restore_etags buffer_request forward"},
    {"pool: app, max_body: 1KiB", "", "max_body forwarded restore_etags buffer_request forward"},
    {"pool: app, limits: slow", "limits: {slow: {key: global, rate: 1/s}}",
     "limits forwarded restore_etags buffer_request forward"},
    {"pool: app, links: go", "links: {go: {file: /tmp/never-opened.db}}",
     "short_link forwarded restore_etags buffer_request forward"},
    {"pool: app, request_headers: {remove: A}", "",
     "forwarded request_headers restore_etags buffer_request forward"},
    {"pool: app, rewrite: /a", "", "rewrite forwarded restore_etags buffer_request forward"},
    {"pool: app, cookies: {secure: true}", "",
     "forwarded restore_etags buffer_request forward cookies"},
    {"pool: app, cache: {name: site, ignore_params: a}", "caches: {site: {size: 16MiB}}",
     "forwarded ignore_params restore_etags buffer_request purge cache"},
    {"pool: app, mirror: {pool: app}", "", "forwarded restore_etags mirror buffer_request forward"},
    {"pool: app, cache: {name: site}", "caches: {site: {size: 16MiB}}",
     "forwarded restore_etags buffer_request purge cache"},
    {"pool: app, bandwidth: 1MiB", "", "forwarded restore_etags buffer_request forward bandwidth"},
    {"pool: app, buffer: {request: off}", "", "forwarded restore_etags forward"},
    {"pool: app, buffer: {response: all}", "",
     "forwarded restore_etags buffer_request buffer_response forward"},
    {"pool: app, compress: gzip", "", "forwarded restore_etags buffer_request forward compress"},
    {"pool: app, response_headers: {remove: A}", "",
     "forwarded restore_etags buffer_request forward response_headers"},
    {"pool: app, auth: sso", "auth: {sso: {type: forward, pool: app}}",
     "access auth forwarded restore_etags buffer_request forward"},
    {"respond: {status: 200}, auth: sso, limits: each",
     "auth: {sso: {type: forward, pool: app}}\nlimits: {each: {key: '${auth.user}', rate: 1/s}}",
     "access limits auth user_limits respond"},
    /* The access step can bring in the limits of an application, or of another route that a backend
     * might read the path as. So the limits step comes with it in these three. */
    {"pool: app, auth: api_key", "applications: {shop: {key_sha256: " SOME_SHA256 "}}",
     "access limits forwarded restore_etags buffer_request forward"},
    {"pool: app, match: {path: /a/**}", "",
     "access limits forwarded restore_etags buffer_request forward"},
    {"pool: app, replace_prefix: {from: /a/, to: /b/}", "",
     "access limits forwarded replace_prefix restore_etags buffer_request forward"},
};

TEST_EACH(each_setting_of_a_route_adds_just_its_own_stage, features)
{
    char listener[128], sections[256];
    snprintf(listener, sizeof listener, "routes: [{%s}]", features[_i].route);
    snprintf(sections, sizeof sections, POOL("app") "\n%s", features[_i].sections);
    start_listener(listener, sections);
    record_names(frontend()->routes[0].pipeline);
    ASSERT_TRACE(features[_i].stages);
    stop();
}

TEST(a_tls_listener_adds_just_the_check_for_misdirected_requests)
{
    start_listener("routes: [{respond: {status: 200}}]", "");
    struct listener_config with_tls = *frontend()->config;
    with_tls.tls.server = (void *)&with_tls; /* compiling asks only whether there is one */
    struct frontend listener = *frontend();
    listener.config = &with_tls;
    struct route route = listener.routes[0];
    route.frontend = &listener;

    struct pipeline *pipeline = compile_route(&route, &all_stages);
    record_names(pipeline);
    ASSERT_TRACE("misdirected respond");
    pipeline_release(pipeline);
    stop();
}

TEST(a_route_inherits_the_stages_of_the_default_route)
{
    start_listener("max_body: 1KiB, response_headers: {set: {A: b}}, "
                   "routes: [{respond: {status: 200}}]",
                   "");
    record_names(frontend()->routes[0].pipeline);
    ASSERT_TRACE("max_body respond response_headers");
    send_request(POST, last_piece(""));
    HOLDS(wrote_field(&client, "A=b;"));
    stop();
}

TEST(the_setting_of_a_route_overrides_that_of_the_default_route)
{
    start_listener("max_body: 1KiB, routes: [{max_body: 2KiB, respond: {status: 200}}]", "");
    send_request("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2000", body_piece(""));
    ASSERT_END(COMPLETED_LOCALLY);
    send_request("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 3000", body_piece(""));
    ASSERT_END(REJECTED_BODY_TOO_LARGE);
    stop();
}

static const void *compile_without_memory(struct pipeline_builder *builder)
{
    builder->arena->failed = true;
    return NULL;
}

TEST(no_pipeline_is_built_if_a_stage_runs_out_of_memory)
{
    static const struct filter_kind failing = {"failing", .compile = compile_without_memory};
    struct stage_table table = fake_stages;
    table.filters = (const struct filter_kind *const[]){&failing, NULL};
    START(NO_POOL, .steps = {passes});
    unsigned users = frontend()->default_route.pipeline->users;
    ck_assert_ptr_null(compile_route(&frontend()->routes[0], &table));
    ck_assert_uint_eq(frontend()->default_route.pipeline->users, users);
    stop();
}

/* Steps and handlers */

TEST(steps_run_in_order_then_one_handler_then_the_filters)
{
    START(NO_POOL, .steps = {passes, passes}, .handlers = {responds, responds}, .filters = 2);
    send_get();
    ASSERT_TRACE("step1 step2 handler1 filter1.head filter2.head filter1.piece filter2.piece");
    ck_assert_str_eq(client.written, "[200]hello[end]");
    ASSERT_END(COMPLETED_LOCALLY);
    stop();
}

TEST(a_step_that_waits_is_run_again_on_each_wake_and_earlier_steps_are_not)
{
    START(NO_POOL, .steps = {passes, waits, passes}, .handlers = {responds});
    send_get();
    ASSERT_TRACE("step1 step2");
    wake_owner(&client);
    ASSERT_TRACE("step2");
    end_wait();
    ASSERT_TRACE("step2 step3 handler1");
    stop();
}

TEST(a_step_that_ends_the_exchange_stops_the_rest_and_the_error_page_is_filtered)
{
    START(NO_POOL, .steps = {refuses, passes}, .handlers = {responds}, .filters = 1);
    send_get();
    ASSERT_TRACE("step1 filter1.head filter1.piece");
    ASSERT_END(REJECTED_LIMIT);
    ASSERT_ERROR_PAGE(429);
    HOLDS(wrote_field(&client, "Retry-After=7;"));
    stop();
}

TEST(a_handler_that_declines_leaves_the_request_to_the_next)
{
    START(NO_POOL, .handlers = {passes, responds});
    send_get();
    ASSERT_TRACE("handler1 handler2");
    ck_assert_str_eq(client.written, "[200]hello[end]");
    stop();
}

TEST_TIMES(a_request_that_no_handler_takes_gets_404, 2)
{
    START(NO_POOL, .handlers = {_i ? passes : NULL});
    send_get();
    ASSERT_END(REJECTED_NO_ROUTE);
    ASSERT_ERROR_PAGE(404);
    stop();
}

TEST(only_the_first_reason_to_end_counts)
{
    START(NO_POOL, .steps = {waits});
    send_get();
    exchange_end(current, REJECTED_DENIED);
    exchange_abort(current, ABORTED_SHUTDOWN);
    ASSERT_END(REJECTED_DENIED);
    stop();
}

TEST(no_stage_runs_after_memory_has_run_out)
{
    START(NO_POOL, .steps = {runs_out_of_memory, passes}, .handlers = {responds});
    send_get();
    ASSERT_TRACE("step1");
    ASSERT_END(REJECTED_RESOURCES);
    ASSERT_ERROR_PAGE(503);
    stop();
}

/* Finishing */

static void start_waiting_with_state(void)
{
    static const struct filter_kind added = {"added", .on_head = record_head,
                                             .finish = record_finish};
    START(NO_POOL, .steps = {keeps_state, adds_filter}, .handlers = {responds_later},
          .added = &added);
    send_get();
    ASSERT_TRACE("step1 step2 handler1");
}

TEST(each_stage_with_state_is_finished_once_on_completion)
{
    start_waiting_with_state();
    end_wait();
    ASSERT_TRACE("handler1 added.head step1.finish handler1.finish added.finish");
    stop();
}

TEST(stages_are_finished_before_the_error_page_and_filters_after_it)
{
    start_waiting_with_state();
    exchange_abort(current, ABORTED_BACKEND_DOWN);
    ASSERT_TRACE("step1.finish handler1.finish added.head added.finish");
    ASSERT_ERROR_PAGE(502);
    stop();
}

TEST(each_stage_with_state_is_finished_once_on_shutdown)
{
    start_waiting_with_state();
    exchange_abort(current, ABORTED_SHUTDOWN);
    ASSERT_TRACE("step1.finish handler1.finish added.finish");
    ck_assert_str_eq(client.written, "");
    stop();
}

TEST(each_stage_with_state_is_finished_once_when_the_client_leaves)
{
    start_waiting_with_state();
    client.state.is_broken = true;
    wake_owner(&client);
    ASSERT_TRACE("handler1 step1.finish handler1.finish added.finish");
    ASSERT_END(ABORTED_CLIENT_LEFT);
    ck_assert_str_eq(client.written, "");
    stop();
}

/* Filters */

TEST(a_filter_that_a_step_adds_comes_before_those_of_the_route)
{
    static const struct filter_kind added = {"added", .on_head = record_head,
                                             .on_piece = record_piece};
    START(NO_POOL, .steps = {adds_filter}, .handlers = {responds}, .filters = 1, .added = &added);
    send_get();
    ASSERT_TRACE("step1 handler1 added.head filter1.head added.piece filter1.piece");
    stop();
}

TEST(an_interim_response_bypasses_the_filters)
{
    START(FORWARDS, .filters = 1);
    send_get();
    peer_sends(backend_at(0), response_head(103));
    ASSERT_TRACE("");
    peer_sends(backend_at(0), response_head(200));
    peer_sends(backend_at(0), last_piece("hello"));
    ASSERT_TRACE("filter1.head filter1.piece filter1.piece");
    ck_assert_str_eq(client.written, "[103][200]hello[end]");
    stop();
}

TEST(a_filter_sees_each_piece_of_the_request_after_the_first)
{
    static const struct filter_kind added = {"added", .on_request_piece = record_request_piece};
    START(FORWARDS, .steps = {adds_filter}, .added = &added);
    send_request(POST, body_piece("one"));
    peer_sends(&client, body_piece("two"));
    peer_sends(&client, last_piece("three"));
    ASSERT_TRACE("step1 added.request added.request");
    ck_assert_str_eq(backend_at(0)->written, "[POST]onetwothree[end]");
    stop();
}

static void refuse_piece(struct filter *filter UNUSED, struct exchange *exchange,
                         struct piece *piece UNUSED)
{
    exchange_end(exchange, REJECTED_BODY_TOO_LARGE);
}

TEST(a_piece_of_the_request_that_a_filter_refuses_does_not_reach_the_backend)
{
    static const struct filter_kind added = {"added", .on_request_piece = refuse_piece};
    START(FORWARDS, .steps = {adds_filter}, .added = &added);
    send_request(POST, body_piece("one"));
    peer_sends(&client, last_piece("two"));
    ck_assert_str_eq(backend_at(0)->written, "[POST]one");
    ASSERT_ERROR_PAGE(413);
    stop();
}

static const struct {
    struct filter_kind filter;
    size_t of_request; /* how many of 100 bytes are spliced */
    size_t of_response;
} splices[] = {
    {{.on_head = record_head, .name = "added"}, 100, 100},
    {{.needs_request_body = true}, 0, 100},
    {{.needs_response_body = true}, 100, 0},
    {{.needs_response_end = true}, 100, 99},
};

TEST_EACH(a_body_is_spliced_only_if_no_filter_needs_it, splices)
{
    START(FORWARDS, .steps = {adds_filter}, .added = &splices[_i].filter);
    send_request(POST, body_piece(""));
    peer_sends(&client, body_piece("one"));
    client.spliceable = backend_at(0)->spliceable = 100;
    wake_owner(&client);
    ck_assert_uint_eq(backend_at(0)->spliced_in, splices[_i].of_request);
    ck_assert_uint_eq(client.spliced_in, 0);
    peer_sends(backend_at(0), response_head(200));
    ck_assert_uint_eq(client.spliced_in, splices[_i].of_response);
    stop();
}

static void fail_on_head(struct filter *filter UNUSED, struct exchange *exchange,
                         struct http_head *head UNUSED)
{
    exchange_arena(exchange)->failed = true;
}

static bool fail_on_data(struct filter *filter UNUSED, struct exchange *exchange UNUSED,
                         struct piece *piece)
{
    return piece->data.length == 0;
}

static const struct filter_kind failing_filters[] = {{.on_piece = fail_on_data},
                                                     {.on_head = fail_on_head}};

TEST_EACH(a_filter_without_memory_turns_the_response_into_503, failing_filters)
{
    START(NO_POOL, .steps = {adds_filter}, .handlers = {responds}, .added = &failing_filters[_i]);
    send_get();
    ASSERT_END(REJECTED_RESOURCES);
    ASSERT_ERROR_PAGE(503);
    stop();
}

TEST(a_filter_without_memory_cuts_off_a_response_that_has_begun)
{
    START(FORWARDS, .steps = {adds_filter}, .added = &failing_filters[0]);
    send_get();
    peer_sends(backend_at(0), response_head(200));
    peer_sends(backend_at(0), last_piece("hello"));
    ASSERT_END(REJECTED_RESOURCES);
    ck_assert_str_eq(client.written, "[200]");
    stop();
}

/* Timeouts */

#define BODY_TIMEOUT ", timeouts: {body: 5s}"

TEST(a_client_that_stops_uploading_gets_408)
{
    START(FORWARDS BODY_TIMEOUT, .filters = 0);
    send_request(POST, body_piece("one"));
    pass_time(4 * SECOND);
    peer_sends(&client, body_piece("two"));
    assert_ends_after(5 * SECOND, ABORTED_CLIENT_TIMEOUT);
    ASSERT_ERROR_PAGE(408);
    stop();
}

TEST(the_body_timeout_of_a_route_overrides_that_of_the_listener)
{
    START("routes: [{pool: app, timeouts: {body: 2s}}]" BODY_TIMEOUT, .filters = 0);
    send_request(POST, body_piece("one"));
    assert_ends_after(2 * SECOND, ABORTED_CLIENT_TIMEOUT);
    stop();
}

TEST(a_client_that_stops_reading_is_timed_from_its_last_read)
{
    START(FORWARDS BODY_TIMEOUT, .filters = 0);
    send_get();
    peer_sends(backend_at(0), response_head(200));
    client.state.is_congested = true;
    peer_sends(backend_at(0), body_piece("unread"));
    pass_time(3 * SECOND);
    client.took_bytes_at = worker.loop.turn_time;
    assert_ends_after(5 * SECOND, ABORTED_CLIENT_TIMEOUT);
    ck_assert_str_eq(client.written, "[200]");
    stop();
}

TEST(a_client_is_not_timed_while_a_step_waits)
{
    START(FORWARDS BODY_TIMEOUT, .steps = {waits});
    send_request(POST, body_piece("one"));
    pass_time(HOUR);
    end_wait();
    assert_ends_after(5 * SECOND, ABORTED_CLIENT_TIMEOUT);
    stop();
}

TEST(a_client_that_has_closed_its_side_is_given_half_a_second)
{
    START(NO_POOL, .handlers = {responds_later});
    send_get();
    client.state.peer_ended = true;
    wake_owner(&client);
    assert_ends_after(500 * MILLISECOND, ABORTED_CLIENT_LEFT);
    stop();
}

TEST(a_grpc_deadline_ends_a_waiting_step_with_a_status_in_the_head)
{
    START(NO_POOL, .steps = {waits});
    send_request(GRPC_CALL "\r\ngrpc-timeout: 3S", last_piece("call"));
    assert_ends_after(3 * SECOND, ABORTED_DEADLINE);
    ck_assert_str_eq(client.written, "[200][end]");
    HOLDS(wrote_field(&client, "grpc-status=4;"));
    stop();
}

TEST(a_grpc_deadline_ends_a_flowing_response_with_a_status_in_the_trailers)
{
    START(FORWARDS, .filters = 0);
    send_request(GRPC_CALL "\r\ngrpc-timeout: 3S", last_piece("call"));
    peer_sends(backend_at(0), response_head(200));
    pass_time(2 * SECOND);
    peer_sends(backend_at(0), body_piece("reply"));
    assert_ends_after(SECOND, ABORTED_DEADLINE);
    HOLDS(slice_starts_with(slice_of(client.written), "[200]reply[grpc-status=4]"));
    stop();
}

/* Reloads */

TEST(a_waiting_handler_releases_the_old_generation_and_keeps_its_pipeline)
{
    START(NO_POOL, .handlers = {responds_later}, .filters = 1);
    send_request("GET / HTTP/1.1\r\nHost: other.test", last_piece(""));
    reload_worker(config_with(FORWARDS, POOL("app")));
    HOLDS(!holds_generation(0));
    reload_worker(config_with(FORWARDS, POOL("app")));
    HOLDS(!holds_generation(1));
    ck_assert_uint_eq(exchange_pipeline(current)->users, 1);
    ck_assert_uint_eq(exchange_pipeline(current)->parent->users, 1);
    end_wait();
    ASSERT_TRACE("handler1 handler1 filter1.head filter1.piece handler1.finish");
    ck_assert_str_eq(client.written, "[200]hello[end]");
    stop();
}

TEST(a_removed_route_keeps_its_counters_until_its_last_request_ends)
{
    START(FORWARDS ", routes: [{name: old, pool: app}]", .handlers = {responds_later});
    send_get();
    reload_worker(config_with(FORWARDS, POOL("app")));
    const struct listener *listener = frontend()->listener;
    HOLDS(!holds_generation(0) && runtime_sweep(&worker.model.runtime, 0));
    HOLDS(table_get(&listener->routes.by_name, slice_of("old")));
    end_wait();
    HOLDS(!runtime_sweep(&worker.model.runtime, 0));
    HOLDS(!table_get(&listener->routes.by_name, slice_of("old")));
    ck_assert_uint_eq(listener->removed_routes.cells[route_status_counter(200)], 1);
    stop();
}

TEST(a_waiting_step_releases_the_old_generation)
{
    START(FORWARDS, .steps = {waits});
    send_get();
    reload_worker(config_with(FORWARDS, POOL("app")));
    HOLDS(!holds_generation(0));
    end_wait();
    peer_sends(backend_at(0), whole_response(200, "hello"));
    ASSERT_END(COMPLETED_PROXIED);
    stop();
}

TEST(the_old_generation_is_kept_until_a_step_that_needs_the_route_has_run)
{
    START(FORWARDS, .steps = {waits, NULL, passes});
    send_get();
    reload_worker(config_with(FORWARDS, POOL("app")));
    HOLDS(holds_generation(0));
    end_wait();
    HOLDS(!holds_generation(0));
    peer_sends(backend_at(0), whole_response(200, "hello"));
    ASSERT_END(COMPLETED_PROXIED);
    stop();
}

TEST(a_waiting_handler_keeps_the_old_generation_while_it_needs_a_pool_that_is_gone)
{
    START(FORWARDS, .handlers = {waits});
    send_get();
    reload_worker(config_with("pool: other", POOL("other")));
    HOLDS(holds_generation(0));
    end_wait();
    peer_sends(backend_at(0), response_head(200));
    HOLDS(!holds_generation(0));
    peer_sends(backend_at(0), last_piece("hello"));
    ck_assert_str_eq(client.written, "[200]hello[end]");
    stop();
}
