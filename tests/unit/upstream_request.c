/* The upstream request, with a fake owner and fake connections. Each test ends with stop(), which
 * checks that the request has released everything. */
#include "fake_worker.h"
#include "http/grpc.h"
#include "observe/histogram.h"
#include "proxy/http/pipeline.h"

#define TWO_BACKENDS "backends: ['127.0.0.1:9001', '127.0.0.1:9002']"
#define ONE_BACKEND "backends: '127.0.0.1:9001'"
#define OTHER_BACKEND "backends: '127.0.0.1:9003'"
#define APP(settings) "app: {" settings "}"
#define TIMEOUTS ", timeouts: {response: 10s, stream: 30s}"
#define HTTP2 ", protocol: http2"

struct owner {
    struct fake_channel got; /* the pieces of the response are written to this */
    bool is_paused;
    bool has_spare;
    unsigned retries;
    struct private_conns *private_conns;
};

static struct owner owner;
static struct upstream_request upstream;
static struct request_message message;
static struct arena arena;
static struct pipeline *pipeline; /* owns the target */

static void take_turn(void *argument)
{
    struct owner *self = argument;
    struct piece piece;
    upstream_request_advance(&upstream);
    while (!self->is_paused && upstream_request_read(&upstream, &piece))
        channel_write(&self->got.channel, &piece);
    if (upstream.end_reason == NOT_ENDED)
        upstream_request_wait(&upstream, !self->is_paused);
}

static bool take_spare(void *argument)
{
    struct owner *self = argument;
    bool had_spare = self->has_spare;
    self->has_spare = false;
    return had_spare;
}

static void return_spare(void *argument)
{
    struct owner *self = argument;
    HOLDS(!self->has_spare);
    self->has_spare = true;
}

static void count_retry(void *self)
{
    ((struct owner *)self)->retries++;
}

static bool give_request_to(struct owner *self)
{
    static const struct upstream_client_kind kind = {NULL, take_spare, return_spare, count_retry};
    *self = (struct owner){.has_spare = true};
    fake_channel_init(&self->got, NULL);
    return upstream_request_set_owner(
        &upstream, (struct upstream_owner){take_turn, self, {&kind, self}, &self->private_conns});
}

static struct config *config_with(const char *route, const char *pools)
{
    return config_of("listeners: {web: {bind: '127.0.0.1:8080', mode: http, routes: [{%s}]}}\n"
                     "pools: {%s}\n",
                     route, pools);
}

static void start_route(const char *route, const char *pools)
{
    start_worker(config_with(route, pools));
    pipeline = pipeline_retain(newest_generation()->frontends.items[0].routes[0].pipeline);
}

static void start(const char *pools)
{
    start_route("pool: app", pools);
}

/* Sets the request up without starting it. `body` is as much as came with the head. */
static void prepare(const char *head, struct piece body)
{
    message = (struct request_message){.head = *head_of(head), .grpc_deadline = FOREVER};
    HOLDS(http_head_move_to_arena(&message.head, 0, &arena));
    request_read_head(&message.request, &message.head, &arena);
    message.is_grpc = strstr(head, "application/grpc") != NULL;
    message.body.is_complete = body.is_last;
    HOLDS(request_body_add(&message.body, &body, &arena));
    upstream_request_init(&upstream, &worker.context.upstream, &message, pipeline->targets,
                          worker_generation(&worker.context));
    give_request_to(&owner);
}

static void begin(void)
{
    upstream_request_start(&upstream);
    take_turn(&owner);
}

static void send_request(const char *head, struct piece body)
{
    prepare(head, body);
    begin();
}

static void send_get(void)
{
    send_request(GET, last_piece(""));
}

static void upload(struct piece piece)
{
    HOLDS(upstream_request_can_write(&upstream));
    message.body.is_complete = piece.is_last;
    upstream_request_write(&upstream, &piece);
    take_turn(&owner);
}

static void finish_request(void)
{
    upstream_request_finish(&upstream);
    memset(&upstream, 0, sizeof upstream);
}

static void stop(void)
{
    if (upstream.message)
        finish_request();
    HOLDS(owner.has_spare);
    fake_channel_finish(&owner.got);
    private_conns_free(owner.private_conns);
    text_free(&message.body.data);
    arena_free(&arena);
    arena = (struct arena){0};
    pipeline_release(pipeline);
    pipeline = NULL;
    stop_worker();
}

/* The next three functions describe the backend that one attempt went to. */

static uint64_t count_at(size_t attempt, enum backend_counter counter)
{
    uint64_t totals[BACKEND_COUNTER_COUNT];
    counters_read(&conn_at(attempt)->endpoint->backend->counters, BACKEND_COUNTER_COUNT, totals);
    return totals[counter];
}

static bool is_blamed(size_t attempt)
{
    return conn_at(attempt)->endpoint->failure_streak > 0;
}

static uint64_t outcomes_at(size_t attempt)
{
    struct histogram latency;
    histogram_read(&conn_at(attempt)->endpoint->backend->latency, &latency);
    return histogram_count(&latency, HISTOGRAM_BUCKETS - 1);
}

static bool same_backend(size_t first, size_t second)
{
    return conn_at(first)->endpoint == conn_at(second)->endpoint;
}

#define ASSERT_END(reason) ck_assert_int_eq(upstream.end_reason, reason)
#define ASSERT_ATTEMPTS(count) ck_assert_uint_eq(worker.conn_count, count)

static void assert_times_out_after(nanos timeout)
{
    pass_time(timeout - 1);
    ASSERT_END(NOT_ENDED);
    pass_time(1);
    ASSERT_END(ABORTED_BACKEND_TIMEOUT);
}

/* Success */

TEST(a_complete_response_leaves_its_connection_for_reuse)
{
    start(APP(ONE_BACKEND ", max_idle: 7, timeouts: {idle: 9s}"));
    send_get();
    ck_assert_str_eq(backend_at(0)->written, "[GET][end]");
    peer_sends(backend_at(0), response_head(200));
    ASSERT_END(NOT_ENDED);
    peer_sends(backend_at(0), last_piece("hello"));
    ck_assert_str_eq(owner.got.written, "[200]hello[end]");
    ASSERT_END(COMPLETED_PROXIED);

    finish_request();
    ck_assert_ptr_eq(conn_at(0)->kept.idle_pool, &conn_at(0)->endpoint->idle_pools[0]);
    ck_assert_uint_eq(conn_at(0)->kept.max_idle, 7);
    ck_assert_int_eq(conn_at(0)->kept.timeout, 9 * SECOND);
    stop();
}

TEST(a_response_that_is_given_up_closes_its_connection)
{
    start(APP(ONE_BACKEND));
    send_get();
    peer_sends(backend_at(0), response_head(200));
    finish_request();
    ck_assert_ptr_null(conn_at(0)->kept.idle_pool);
    stop();
}

TEST(an_early_success_waits_for_the_rest_of_the_upload)
{
    start(APP(ONE_BACKEND));
    send_request(POST, body_piece("one"));
    peer_sends(backend_at(0), whole_response(200, ""));
    ASSERT_END(NOT_ENDED);
    upload(last_piece("two"));
    ASSERT_END(COMPLETED_PROXIED);
    stop();
}

TEST(an_early_refusal_does_not_wait_for_the_upload)
{
    start(APP(ONE_BACKEND));
    send_request(POST, body_piece("one"));
    peer_sends(backend_at(0), whole_response(413, ""));
    ASSERT_END(COMPLETED_PROXIED);
    stop();
}

/* Retries */

TEST(a_get_is_retried_on_another_backend_after_a_reset)
{
    start(APP(TWO_BACKENDS));
    send_get();
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    HOLDS(!same_backend(0, 1) && is_blamed(0));
    ck_assert_uint_eq(count_at(0, FAILED_RESET), 1);
    ck_assert_uint_eq(owner.retries, 1);
    peer_sends(backend_at(1), whole_response(200, "hello"));
    ck_assert_str_eq(owner.got.written, "[200]hello[end]");
    stop();
}

TEST_TIMES(a_post_is_not_retried_after_a_reset, 2)
{
    start(_i ? APP(TWO_BACKENDS HTTP2) : APP(TWO_BACKENDS));
    send_request(POST, last_piece("order"));
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    ASSERT_END(ABORTED_BACKEND_RESET);
    ASSERT_ATTEMPTS(1);
    HOLDS(is_blamed(0));
    stop();
}

TEST(a_post_goes_to_another_backend_if_it_could_not_connect)
{
    start(APP(TWO_BACKENDS));
    worker.connects_to_refuse = 1;
    send_request(POST, last_piece("order"));
    HOLDS(!same_backend(0, 1));
    ck_assert_str_eq(backend_at(1)->written, "[POST]order[end]");
    stop();
}

TEST(nothing_is_retried_once_the_response_has_begun)
{
    start(APP(TWO_BACKENDS));
    send_get();
    peer_sends(backend_at(0), response_head(200));
    peer_fails(backend_at(0), CHANNEL_TRUNCATED);
    ASSERT_END(ABORTED_BACKEND_RESET);
    ASSERT_ATTEMPTS(1);
    stop();
}

TEST(retries_stop_at_the_limit_of_the_pool)
{
    start(APP("backends: ['127.0.0.1:9001', '127.0.0.1:9002', '127.0.0.1:9003'], retries: 1"));
    send_get();
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    peer_fails(backend_at(1), CHANNEL_CLOSED);
    ASSERT_END(ABORTED_BACKEND_RESET);
    ASSERT_ATTEMPTS(2);
    stop();
}

TEST(a_retry_needs_room_in_the_retry_budget)
{
    start(APP(TWO_BACKENDS ", retry_budget: {share: 1%, floor: 1/1h}"));
    send_get();
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    ASSERT_END(ABORTED_BACKEND_RESET);
    ck_assert_uint_eq(count_at(0, BACKEND_RETRIES_DENIED), 1);
    stop();
}

TEST(a_request_that_crossed_a_close_is_resent_without_blame_or_a_retry)
{
    start(APP(TWO_BACKENDS ", retries: 0"));
    worker.has_idle_conn = true;
    send_get();
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    HOLDS(same_backend(0, 1) && !is_blamed(0) && conn_at(0)->had_idle_close);
    ck_assert_int_eq(conn_at(1)->allowed_reuse, REUSE_NONE);
    ck_assert_str_eq(backend_at(1)->written, "[GET][end]");
    ck_assert_uint_eq(count_at(0, FAILED_RESET), 0);
    ck_assert_uint_eq(owner.retries, 0);
    stop();
}

TEST(a_late_close_of_a_reused_connection_is_the_fault_of_the_backend)
{
    start(APP(TWO_BACKENDS));
    worker.has_idle_conn = true;
    send_get();
    pass_time(SECOND);
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    HOLDS(!same_backend(0, 1) && is_blamed(0));
    stop();
}

TEST(a_post_that_crossed_a_close_fails_without_blame)
{
    start(APP(TWO_BACKENDS));
    worker.has_idle_conn = true;
    send_request(POST, last_piece("order"));
    ck_assert_int_eq(conn_at(0)->allowed_reuse, REUSE_IF_RECENT);
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    ASSERT_END(ABORTED_BACKEND_RESET);
    HOLDS(!is_blamed(0));
    stop();
}

TEST(a_post_is_resent_if_its_first_write_failed)
{
    start(APP(TWO_BACKENDS));
    worker.has_idle_conn = worker.idle_conn_is_broken = true;
    send_request(POST, last_piece("order"));
    HOLDS(same_backend(0, 1) && !is_blamed(0));
    ck_assert_str_eq(backend_at(1)->written, "[POST]order[end]");
    stop();
}

static struct piece last_piece_of_size(size_t size)
{
    char *data = arena_allocate(&arena, size, 1);
    HOLDS(data);
    return (struct piece){.data = {memset(data, 'x', size), size}, .is_last = true};
}

TEST(a_body_of_64_kib_is_resent_whole)
{
    start(APP(TWO_BACKENDS));
    send_request(PUT, body_piece("x"));
    upload(last_piece_of_size(65535));
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    ck_assert_uint_eq(backend_at(1)->body_written, 65536);
    stop();
}

TEST(a_body_over_64_kib_is_not_resent)
{
    start(APP(TWO_BACKENDS));
    send_request(PUT, body_piece("x"));
    upload(last_piece_of_size(65536));
    ck_assert_uint_eq(backend_at(0)->body_written, 65537);
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    ASSERT_END(ABORTED_BACKEND_RESET);
    ASSERT_ATTEMPTS(1);
    stop();
}

TEST(a_retry_during_an_upload_asks_the_owner_for_the_rest)
{
    start(APP(TWO_BACKENDS));
    send_request(PUT, body_piece("one"));
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    HOLDS(backend_at(1)->has_yielded && !is_blamed(0));
    upload(last_piece("two"));
    ck_assert_str_eq(backend_at(1)->written, "[PUT]onetwo[end]");
    stop();
}

TEST(a_status_in_retry_on_is_hidden_until_no_backend_is_left)
{
    start(APP(TWO_BACKENDS ", retry_on: 503"));
    send_get();
    peer_sends(backend_at(0), whole_response(503, "first"));
    ck_assert_str_eq(owner.got.written, "");
    HOLDS(!same_backend(0, 1));
    peer_sends(backend_at(1), whole_response(503, "second"));
    ck_assert_str_eq(owner.got.written, "[503]second[end]");
    stop();
}

TEST(a_status_outside_retry_on_is_passed_on)
{
    start(APP(TWO_BACKENDS ", retry_on: 503"));
    send_get();
    peer_sends(backend_at(0), whole_response(502, ""));
    ck_assert_str_eq(owner.got.written, "[502][end]");
    ck_assert_uint_eq(count_at(0, FAILED_GATEWAY_ERROR), 1);
    stop();
}

TEST(a_timeout_is_retried_if_retry_on_lists_504)
{
    start(APP(TWO_BACKENDS TIMEOUTS ", retry_on: 504"));
    send_get();
    pass_time(10 * SECOND);
    HOLDS(!same_backend(0, 1));
    assert_times_out_after(10 * SECOND);
    stop();
}

TEST(a_malformed_response_is_described_and_not_retried)
{
    start(APP(TWO_BACKENDS));
    send_get();
    peer_fails(backend_at(0), CHANNEL_MALFORMED);
    ASSERT_END(ABORTED_BAD_RESPONSE);
    ASSERT_SLICE(upstream.detail, "the peer sent nonsense");
    HOLDS(is_blamed(0));
    stop();
}

/* HTTP/2 */

TEST(a_stream_that_is_refused_once_goes_to_the_same_backend_even_as_a_post)
{
    start(APP(TWO_BACKENDS HTTP2));
    send_request(POST, body_piece("one"));
    upload(last_piece("two"));
    ck_assert_ptr_eq(conn_at(0)->protocol, &fake_http2);
    peer_fails(backend_at(0), CHANNEL_REFUSED);
    HOLDS(same_backend(0, 1) && !is_blamed(0));
    ck_assert_str_eq(backend_at(1)->written, "[POST]onetwo[end]");
    ck_assert_uint_eq(owner.retries, 0);
    stop();
}

TEST(a_stream_that_is_refused_twice_goes_to_another_backend)
{
    start(APP(TWO_BACKENDS HTTP2));
    send_request(POST, last_piece("order"));
    peer_fails(backend_at(0), CHANNEL_REFUSED);
    peer_fails(backend_at(1), CHANNEL_REFUSED);
    HOLDS(!same_backend(0, 2) && is_blamed(0));
    ck_assert_uint_eq(count_at(0, FAILED_REFUSED), 1);
    ck_assert_str_eq(backend_at(2)->written, "[POST]order[end]");
    ck_assert_uint_eq(owner.retries, 1);
    stop();
}

TEST(a_refused_stream_with_a_body_over_64_kib_is_not_resent)
{
    start(APP(TWO_BACKENDS HTTP2));
    send_request(POST, body_piece("x"));
    upload(last_piece_of_size(65536));
    peer_fails(backend_at(0), CHANNEL_REFUSED);
    ASSERT_END(ABORTED_BACKEND_RESET);
    ASSERT_ATTEMPTS(1);
    stop();
}

/* Timeouts */

TEST(the_response_timeout_runs_until_the_head)
{
    start(APP(TWO_BACKENDS TIMEOUTS));
    send_get();
    pass_time(4 * SECOND);
    wake_owner(backend_at(0));
    assert_times_out_after(6 * SECOND);
    ck_assert_uint_eq(count_at(0, FAILED_TIMEOUT), 1);
    ASSERT_ATTEMPTS(1);
    stop();
}

TEST(the_stream_timeout_starts_again_with_each_piece)
{
    start(APP(ONE_BACKEND TIMEOUTS));
    send_get();
    peer_sends(backend_at(0), response_head(200));
    pass_time(29 * SECOND);
    peer_sends(backend_at(0), body_piece("more"));
    assert_times_out_after(30 * SECOND);
    stop();
}

TEST(the_timeout_of_a_route_overrides_that_of_its_pool)
{
    start_route("pool: app, timeouts: {response: 2s}", APP(ONE_BACKEND TIMEOUTS));
    send_get();
    assert_times_out_after(2 * SECOND);
    stop();
}

TEST(no_timeout_runs_while_the_owner_is_not_reading)
{
    start(APP(ONE_BACKEND TIMEOUTS));
    send_get();
    peer_sends(backend_at(0), response_head(200));
    owner.is_paused = true;
    take_turn(&owner);
    pass_time(HOUR);
    owner.is_paused = false;
    take_turn(&owner);
    assert_times_out_after(30 * SECOND);
    stop();
}

TEST(no_timeout_runs_while_the_client_is_uploading)
{
    start(APP(ONE_BACKEND TIMEOUTS));
    send_request(POST, body_piece("one"));
    pass_time(HOUR);
    upload(last_piece("two"));
    assert_times_out_after(10 * SECOND);
    stop();
}

TEST(a_backend_that_stops_reading_an_upload_is_timed_from_its_last_read)
{
    start(APP(ONE_BACKEND TIMEOUTS));
    send_request(POST, body_piece("one"));
    backend_at(0)->state.is_congested = true;
    wake_owner(backend_at(0));
    pass_time(7 * SECOND);
    backend_at(0)->took_bytes_at = worker.loop.turn_time;
    assert_times_out_after(10 * SECOND);
    HOLDS(is_blamed(0));
    stop();
}

/* Choosing a backend */

#define SPLIT "split: {app: 1, other: 1}"
#define SPLIT_POOLS "app: {retries: 0, " ONE_BACKEND "}, other: {retries: 0, " OTHER_BACKEND "}"

TEST(a_split_fails_over_to_its_other_pool)
{
    start_route(SPLIT, SPLIT_POOLS);
    worker.connects_to_refuse = 1;
    send_request(POST, last_piece("order"));
    ck_assert_ptr_ne(conn_at(0)->endpoint->backend->pool, conn_at(1)->endpoint->backend->pool);
    ck_assert_str_eq(backend_at(1)->written, "[POST]order[end]");
    stop();
}

TEST(a_split_tries_each_pool_once)
{
    start_route(SPLIT, SPLIT_POOLS);
    worker.connects_to_refuse = 3;
    send_get();
    ASSERT_END(REJECTED_CONNECT_FAILED);
    ASSERT_ATTEMPTS(2);
    stop();
}

TEST(a_pinned_request_goes_to_its_backend_even_if_that_is_down_and_to_no_other)
{
    start(APP(TWO_BACKENDS));
    const struct pool *pool = model_pool(&worker.model, "app");
    const struct backend *pinned = &pool->backends.items[1];
    model_set_verdict(pinned->endpoint, VERDICT_DOWN);
    prepare(GET, last_piece(""));
    upstream_request_start_at(&upstream, pool, pinned);
    take_turn(&owner);
    ck_assert_ptr_eq(conn_at(0)->endpoint, pinned->endpoint);
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    ASSERT_END(ABORTED_BACKEND_RESET);
    ASSERT_ATTEMPTS(1);
    stop();
}

TEST(a_request_that_only_picks_has_a_lease_and_no_connection)
{
    start(APP(ONE_BACKEND));
    prepare(GET, last_piece(""));
    upstream.only_picks = true;
    begin();
    ck_assert_uint_eq(upstream.dial.selection.lease.endpoint->active, 1);
    ASSERT_ATTEMPTS(0);
    stop();
}

/* gRPC */

static const struct {
    const char *trailers;
    enum backend_counter counter;
    bool is_blamed;
} grpc_outcomes[] = {
    {"HTTP/1.1 200 X\r\ngrpc-status: 0", BACKEND_GRPC_OK, false},
    {"HTTP/1.1 200 X\r\ngrpc-status: 5", BACKEND_GRPC_DECLINED, false},
    {"HTTP/1.1 200 X\r\ngrpc-status: 14", BACKEND_GRPC_FAILED, true},
};

TEST_EACH(the_outcome_of_a_grpc_call_waits_for_its_trailers, grpc_outcomes)
{
    start(APP(ONE_BACKEND HTTP2));
    send_request(GRPC_CALL, last_piece("call"));
    peer_sends(backend_at(0), response_head(200));
    ck_assert_uint_eq(outcomes_at(0), 0);
    peer_sends(backend_at(0),
               (struct piece){.trailers = head_of(grpc_outcomes[_i].trailers), .is_last = true});
    ck_assert_uint_eq(count_at(0, grpc_outcomes[_i].counter), 1);
    ck_assert_int_eq(is_blamed(0), grpc_outcomes[_i].is_blamed);
    finish_request();
    ck_assert_uint_eq(outcomes_at(0), 1);
    stop();
}

TEST(a_grpc_call_that_is_given_up_still_reports_an_outcome)
{
    start(APP(ONE_BACKEND HTTP2));
    send_request(GRPC_CALL, last_piece("call"));
    peer_sends(backend_at(0), response_head(200));
    finish_request();
    ck_assert_uint_eq(outcomes_at(0), 1);
    HOLDS(!is_blamed(0));
    stop();
}

TEST(a_resent_grpc_call_tells_the_backend_how_much_time_is_left)
{
    start(APP(ONE_BACKEND HTTP2));
    prepare(GRPC_CALL "\r\ngrpc-timeout: 5S", last_piece("call"));
    message.grpc_deadline = worker.loop.turn_time + 5 * SECOND;
    begin();
    pass_time(2 * SECOND);
    peer_fails(backend_at(0), CHANNEL_REFUSED);
    ck_assert_int_eq(grpc_timeout_parse(http_head_value(&message.head, "grpc-timeout")),
                     3 * SECOND);
    stop();
}

/* Revoked leases and shutdown */

TEST(a_revoked_lease_ends_a_request_that_has_been_sent)
{
    start(APP(TWO_BACKENDS));
    send_get();
    upstream_requests_review(&worker.context.upstream);
    ASSERT_END(NOT_ENDED);
    conn_at(0)->endpoint->revocations++;
    upstream_requests_review(&worker.context.upstream);
    ASSERT_END(ABORTED_BACKEND_DOWN);
    stop();
}

TEST(a_lease_that_is_revoked_before_sending_moves_the_request_to_another_backend)
{
    start(APP(TWO_BACKENDS));
    prepare(POST, last_piece("order"));
    upstream_request_start(&upstream);
    upstream.dial.selection.lease.endpoint->revocations++;
    take_turn(&owner);
    HOLDS(!same_backend(0, 1));
    ck_assert_str_eq(backend_at(0)->written, "");
    ck_assert_str_eq(backend_at(1)->written, "[POST]order[end]");
    stop();
}

TEST(shutdown_ends_a_request)
{
    start(APP(ONE_BACKEND));
    send_get();
    upstream_requests_abort(&worker.context.upstream);
    ASSERT_END(ABORTED_SHUTDOWN);
    stop();
}

/* Owners and descriptors */

TEST(a_new_owner_gets_the_rest_and_the_former_gets_its_spare_descriptor_back)
{
    start(APP(ONE_BACKEND));
    send_get();
    peer_sends(backend_at(0), response_head(200));
    HOLDS(!owner.has_spare && worker.descriptors.reserved_fds == 0);

    struct owner next;
    HOLDS(give_request_to(&next));
    return_spare(&owner);
    HOLDS(next.has_spare && worker.descriptors.reserved_fds == 1);
    peer_sends(backend_at(0), last_piece("hello"));
    ck_assert_str_eq(owner.got.written, "[200]");
    ck_assert_str_eq(next.got.written, "hello[end]");
    stop();
}

TEST(a_request_whose_client_has_no_spare_descriptor_reserves_one)
{
    start(APP(ONE_BACKEND));
    prepare(GET, last_piece(""));
    take_spare(&owner);
    begin();
    ck_assert_uint_eq(worker.descriptors.reserved_fds, 1);

    struct owner next;
    HOLDS(!give_request_to(&next));
    ck_assert_uint_eq(worker.descriptors.reserved_fds, 1);
    return_spare(&owner);
    stop();
}

TEST(a_request_is_rejected_if_no_descriptor_is_left)
{
    start(APP(ONE_BACKEND));
    worker.descriptors.max = worker.descriptors.active = 1;
    prepare(GET, last_piece(""));
    take_spare(&owner);
    begin();
    ASSERT_END(REJECTED_RESOURCES);
    ASSERT_ATTEMPTS(0);
    return_spare(&owner);
    stop();
}

/* Reloads */

TEST(a_waiting_request_moves_to_the_newest_generation_and_retries_there)
{
    start(APP(TWO_BACKENDS));
    send_get();
    reload_worker(config_with("pool: app", APP("backends: ['127.0.0.1:9003', '127.0.0.1:9004']")));
    HOLDS(!holds_generation(0));
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    ck_assert_uint_ge(address_port(&conn_at(1)->endpoint->address), 9003);
    stop();
}

TEST(a_request_that_crossed_a_close_and_a_reload_picks_again)
{
    start(APP(ONE_BACKEND));
    worker.has_idle_conn = true;
    send_get();
    reload_worker(config_with("pool: app", APP(OTHER_BACKEND)));
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    ck_assert_uint_eq(address_port(&conn_at(1)->endpoint->address), 9003);
    stop();
}

TEST(a_request_whose_pool_is_gone_keeps_its_generation_until_the_response_begins)
{
    start(APP(TWO_BACKENDS));
    send_get();
    reload_worker(config_with("pool: other", "other: {" OTHER_BACKEND "}"));
    peer_fails(backend_at(0), CHANNEL_CLOSED);
    ck_assert_uint_lt(address_port(&conn_at(1)->endpoint->address), 9003);
    HOLDS(holds_generation(0));
    peer_sends(backend_at(1), response_head(200));
    HOLDS(!holds_generation(0));
    peer_sends(backend_at(1), last_piece("hello"));
    ASSERT_END(COMPLETED_PROXIED);
    stop();
}

TEST(a_pinned_request_keeps_its_generation)
{
    start(APP(ONE_BACKEND));
    const struct pool *pool = model_pool(&worker.model, "app");
    prepare(GET, last_piece(""));
    upstream_request_start_at(&upstream, pool, pool->backends.items);
    take_turn(&owner);
    reload_worker(config_with("pool: app", APP(ONE_BACKEND)));
    HOLDS(holds_generation(0));
    stop();
}

TEST(a_split_keeps_its_generation_if_any_of_its_pools_is_gone)
{
    start_route(SPLIT, SPLIT_POOLS);
    send_get();
    bool is_in_app = address_port(&conn_at(0)->endpoint->address) == 9001;
    reload_worker(is_in_app ? config_with("pool: app", APP(ONE_BACKEND))
                            : config_with("pool: other", "other: {" OTHER_BACKEND "}"));
    HOLDS(holds_generation(0));
    stop();
}

TEST(a_response_keeps_its_stream_timeout_after_its_generation_is_freed)
{
    start(APP(ONE_BACKEND TIMEOUTS));
    send_get();
    peer_sends(backend_at(0), response_head(200));
    reload_worker(config_with("pool: app", APP(ONE_BACKEND)));
    HOLDS(!holds_generation(0));
    peer_sends(backend_at(0), body_piece("more"));
    assert_times_out_after(30 * SECOND);
    stop();
}

/* Hedging */

TEST(a_hedge_that_takes_over_keeps_its_own_response_timeout)
{
    start(APP(TWO_BACKENDS TIMEOUTS ", hedge: {after: 1s}"));
    send_get();
    pass_time(SECOND);
    ASSERT_ATTEMPTS(2);
    pass_time(9 * SECOND);
    HOLDS(!conn_at(0)->is_open);
    assert_times_out_after(SECOND);
    stop();
}

/* Slots */

static unsigned leases_of_app(void)
{
    return newest_generation()->pools.items[0].backends.items[0].endpoint->active;
}

#define ONE_SLOT "backends: [{address: '127.0.0.1:9001', max_connections: 1}]"

TEST(a_slot_is_free_before_the_owner_gets_the_last_piece)
{
    start(APP(ONE_SLOT));
    send_get();
    peer_sends(backend_at(0), response_head(200));
    peer_sends(backend_at(0), body_piece("hel"));
    ck_assert_uint_eq(leases_of_app(), 1);
    peer_sends(backend_at(0), last_piece("lo"));
    ck_assert_uint_eq(leases_of_app(), 0);
    stop();
}

TEST(a_pick_alone_holds_no_slot)
{
    start(APP(ONE_SLOT));
    prepare(GET, last_piece(""));
    upstream.only_picks = true;
    begin();
    HOLDS(upstream_request_endpoint(&upstream));
    ck_assert_uint_eq(leases_of_app(), 0);
    stop();
}

TEST(work_that_is_abandoned_after_a_long_upload_keeps_its_slot_through_a_shortage)
{
    start(APP(ONE_SLOT TIMEOUTS));
    send_request(POST, body_piece("a"));
    pass_time(20 * SECOND);
    upload(last_piece("b"));
    finish_request();
    ck_assert_uint_eq(leases_of_app(), 1);
    worker_close_idle_upstreams(&worker.context);
    ck_assert_uint_eq(leases_of_app(), 1);
    pass_time(SECOND);
    ck_assert_uint_eq(leases_of_app(), 0);
    stop();
}

TEST(a_request_to_a_named_backend_knows_when_it_began)
{
    start(APP(ONE_BACKEND));
    prepare(GET, last_piece(""));
    const struct pool *pool = &newest_generation()->pools.items[0];
    upstream_request_start_at(&upstream, pool, &pool->backends.items[0]);
    ck_assert_int_eq(upstream.dial.selection.lease.sent_at, worker.loop.turn_time);
    stop();
}
