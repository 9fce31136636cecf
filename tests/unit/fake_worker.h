/* A worker with real generations and pools, but no thread and no sockets. Its connections to
 * backends are fake channels, and its time moves only in pass_time. */
#pragma once

#include <errno.h>

#include "base/log.h"
#include "cli/model/model.h"
#include "configs.h"
#include "fake_channel.h"
#include "upstream/orphan.h"
#include "upstream/request.h"

/* One attempt's connection to a backend. */
struct fake_conn {
    struct fake_channel fake;
    struct endpoint *endpoint; /* held until the end of the test */
    const struct upstream_protocol *protocol;
    enum reuse allowed_reuse;
    bool is_open;
    bool had_idle_close;
    struct keep_alive kept; /* zero unless the connection was kept for reuse */
};

struct held_generation {
    struct generation_ref ref;
    struct generation *generation; /* NULL once the worker has released it */
};

static struct fake_worker {
    struct model model;
    struct loop loop;
    struct worker_context context;
    struct conn_cap descriptors;
    struct held_generation generations[4];
    size_t generation_count;
    struct fake_conn conns[8];
    size_t conn_count;

    /* A test sets these to decide what the next attempts find. */
    unsigned connects_to_refuse;
    bool has_idle_conn;
    bool idle_conn_is_broken;
} worker;

/* The connection of the first attempt is number 0. */
static inline struct fake_conn *conn_at(size_t index)
{
    ck_assert_uint_lt(index, worker.conn_count);
    return &worker.conns[index];
}

static inline struct fake_channel *backend_at(size_t index)
{
    return &conn_at(index)->fake;
}

static inline bool fake_open(struct attempt *attempt, struct dial *dial,
                             struct idle_pool *idle_pool UNUSED, enum reuse reuse)
{
    HOLDS(worker.conn_count < LENGTH_OF(worker.conns));
    struct fake_conn *conn = &worker.conns[worker.conn_count++];
    *conn = (struct fake_conn){.endpoint = dial->selection.lease.endpoint,
                               .protocol = attempt->protocol,
                               .allowed_reuse = reuse};
    fake_channel_init(&conn->fake, &worker.loop.turn_time);
    record_hold(&conn->endpoint->record);
    if (worker.connects_to_refuse > 0) {
        worker.connects_to_refuse--;
        dial_fail(dial, ECONNREFUSED, NULL);
        return true;
    }

    conn->is_open = true;
    attempt->channel = &conn->fake.channel;
    attempt->is_reused = worker.has_idle_conn && reuse != REUSE_NONE;
    conn->fake.state.is_broken = attempt->is_reused && worker.idle_conn_is_broken;
    dial_set_connected(dial);
    return true;
}

static inline void fake_close(struct attempt *attempt, struct dial *dial UNUSED,
                              const struct keep_alive *keep)
{
    struct fake_conn *conn = (struct fake_conn *)attempt->channel;
    HOLDS(conn->is_open);
    conn->is_open = false;
    if (keep)
        conn->kept = *keep;
}

static inline const char *no_tls_failure(const struct attempt *attempt UNUSED)
{
    return NULL;
}

static inline void note_idle_close(const struct attempt *attempt)
{
    ((struct fake_conn *)attempt->channel)->had_idle_close = true;
}

static const struct upstream_protocol fake_http1 = {
    .open = fake_open,
    .close = fake_close,
    .tls_failure = no_tls_failure,
    .on_idle_close = note_idle_close,
};

static const struct upstream_protocol fake_http2 = {
    .can_refuse_requests = true,
    .open = fake_open,
    .close = fake_close,
    .tls_failure = no_tls_failure,
};

static inline struct generation *newest_generation(void)
{
    return worker.model.runtime.current;
}

/* The first generation is number 0. */
static inline bool holds_generation(size_t index)
{
    return worker.generations[index].generation != NULL;
}

/* The generation is freed at once, so that AddressSanitizer catches any later use of it. */
static inline void release_generation(struct refcount *refs)
{
    struct held_generation *held = CONTAINER_OF(refs, struct held_generation, ref.refs);
    record_release(&held->generation->record);
    held->generation = NULL;
    runtime_sweep(&worker.model.runtime, worker.loop.turn_time);
}

static inline void adopt_newest_generation(void)
{
    HOLDS(worker.generation_count < LENGTH_OF(worker.generations));
    struct held_generation *held = &worker.generations[worker.generation_count++];
    held->generation = newest_generation();
    held->ref = generation_ref_of(held->generation, release_generation);
    record_hold(&held->generation->record);

    struct generation_ref *former = worker_generation(&worker.context);
    worker.context.upstream.generation = &held->ref;
    if (former)
        refcount_release(&former->refs);
}

/* This function and the next take over `config`. */
static inline void start_worker(struct config *config)
{
    memset(&worker, 0, sizeof worker);
    log_configure(LOG_ERROR, false);
    HOLDS(model_start(&worker.model, config, 0));
    HOLDS(loop_init(&worker.loop));
    worker.loop.turn_time = clock_now(); /* a pool starts its retry budget by the real clock */
    HOLDS(worker_context_init(&worker.context, &worker.loop, 0));
    worker.context.upstream.http1 = &fake_http1;
    worker.context.upstream.http2 = &fake_http2;
    worker.context.upstream.descriptors = &worker.descriptors;
    adopt_newest_generation();
}

static inline void reload_worker(struct config *config)
{
    struct generation *generation = runtime_build(&worker.model.runtime, config);
    config_release(config);
    HOLDS(generation);
    runtime_activate(&worker.model.runtime, generation, worker.loop.turn_time);
    adopt_newest_generation();
    worker_review_connections(&worker.context);
}

static inline void pass_time(nanos duration)
{
    worker.loop.turn_time += duration;
    timers_run(&worker.loop);
}

/* Fails the test if a request, timer, descriptor, connection, lease or generation is still held. */
static inline void stop_worker(void)
{
    HOLDS(list_is_empty(&worker.context.upstream.requests));
    orphans_close(&worker.context.upstream);
    HOLDS(timers_next(&worker.loop) == FOREVER);
    ck_assert_uint_eq(worker.descriptors.reserved_fds, 0);
    for (size_t i = 0; i < worker.conn_count; i++) {
        HOLDS(!worker.conns[i].is_open);
        ck_assert_uint_eq(worker.conns[i].endpoint->active, 0);
        record_release(&worker.conns[i].endpoint->record);
        fake_channel_finish(&worker.conns[i].fake);
    }
    ARRAY_EACH (pool, newest_generation()->pools) {
        ck_assert_uint_eq(pool->state->waiting, 0);
        ARRAY_EACH (backend, pool->backends)
            ck_assert_uint_eq(backend->endpoint->active, 0);
    }
    refcount_release(&worker_generation(&worker.context)->refs);
    for (size_t i = 0; i < worker.generation_count; i++)
        HOLDS(!holds_generation(i));

    worker_context_finish(&worker.context);
    loop_finish(&worker.loop);
    model_finish(&worker.model);
    memset(&worker, 0, sizeof worker); /* LeakSanitizer ignores whatever a global points to */
}
