#include "upstream/h2_upstream.h"

#include <errno.h>
#include <stdlib.h>

#include "io/connect.h"

/* The least that RFC 9113 advises a server to allow. */
#define ASSUMED_MAX_STREAMS 100

struct h2_upstream {
    struct h2_conn h2;
    struct upstream_context *context;
    struct reuse_key key;
    struct peers peers;
    struct idle_pool *idle_pool; /* NULL once it is retired */
    struct list pool_link;
    struct list worker_link;
    struct timer timer;
    nanos idle_timeout;
    int connect_result;
    const char *tls_failure;
    bool is_idle;
};

static struct h2_upstream *upstream_of(const struct h2_stream *stream)
{
    return (struct h2_upstream *)stream->h2;
}

/* The idle pool in which this worker keeps what it has learned about the endpoint. */
static struct idle_pool *endpoint_idle_pool(const struct h2_upstream *upstream)
{
    return &upstream->key.endpoint->idle_pools[upstream->context->worker];
}

static void retire(struct h2_upstream *upstream)
{
    upstream->idle_pool = NULL;
    list_remove(&upstream->pool_link);
}

static void close_upstream(struct h2_upstream *upstream)
{
    retire(upstream);
    list_remove(&upstream->worker_link);
    timer_stop(&upstream->timer);
    h2_close(&upstream->h2, false);
    record_release(&upstream->key.endpoint->record);
    free(upstream);
}

/* Retires the connection, and closes it now if it has no stream. */
static void retire_and_close(struct h2_upstream *upstream)
{
    retire(upstream);
    if (upstream->h2.held_streams == 0)
        close_upstream(upstream);
}

static void finish_connecting(struct h2_upstream *upstream, int error)
{
    struct endpoint *endpoint = upstream->key.endpoint;
    unsigned worker = upstream->context->worker;
    upstream->connect_result = error;
    timer_stop(&upstream->timer);
    if (error == 0) {
        endpoint_idle_pool(upstream)->max_streams = h2_max_streams(&upstream->h2);
        counters_add(&endpoint->backend->counters, worker, BACKEND_CONNECTIONS, 1);
    } else {
        retire(upstream);
        h2_abort(&upstream->h2);
    }
    LIST_EACH (node, &upstream->h2.streams)
        h2_stream_wake(CONTAINER_OF(node, struct h2_stream, link));
}

static void note_tls_failure(struct h2_upstream *upstream)
{
    if (conn_is_open(&upstream->h2.conn))
        upstream->tls_failure = tls_failure(upstream->h2.conn.tls);
}

/* The connection counts as up once the backend's SETTINGS frame shows that it speaks HTTP/2. */
static void await_settings(struct h2_upstream *upstream)
{
    const struct h2_conn *h2 = &upstream->h2;
    if (h2->has_settings)
        finish_connecting(upstream, h2_max_streams(h2) > 0 ? 0 : ECONNRESET);
    else if (h2_is_finished(h2))
        finish_connecting(upstream, upstream->tls_failure ? EPROTO
                                    : h2->received_at     ? EBADMSG
                                                          : ECONNRESET);
}

static void on_change(struct h2_conn *h2)
{
    struct h2_upstream *upstream = (struct h2_upstream *)h2;
    if (upstream->connect_result == EINPROGRESS)
        await_settings(upstream);
    if (upstream->connect_result == EINPROGRESS)
        return;
    if (h2_max_streams(h2) == 0)
        retire(upstream);
    if (h2->held_streams > 0)
        return;
    if (!upstream->idle_pool && h2->open_streams == 0) {
        close_upstream(upstream);
    } else if (!upstream->is_idle) {
        upstream->is_idle = true;
        timer_start(&upstream->timer, upstream->idle_timeout);
    }
}

static void on_ready(struct conn *conn)
{
    struct h2_upstream *upstream = CONTAINER_OF(conn, struct h2_upstream, h2.conn);
    if (h2_is_finished(&upstream->h2))
        return;
    int error = upstream->h2.is_output_paused
                    ? connect_advance(conn, upstream->key.proxy_version, &upstream->peers)
                    : 0;
    upstream->h2.is_output_paused = error != 0;
    if (error == 0)
        h2_on_ready(conn);
    else if (error != EINPROGRESS)
        finish_connecting(upstream, error);
    note_tls_failure(upstream);
}

static void on_timer(struct timer *timer)
{
    struct h2_upstream *upstream = CONTAINER_OF(timer, struct h2_upstream, timer);
    if (upstream->connect_result == EINPROGRESS)
        finish_connecting(upstream, ETIMEDOUT);
    else if (upstream->is_idle)
        close_upstream(upstream);
}

static struct h2_upstream *open_upstream(struct idle_pool *idle_pool, struct dial *dial)
{
    struct upstream_context *context = dial->context;
    const struct pool_config *pool = dial_pool(dial)->config;
    struct h2_upstream *upstream = malloc(sizeof *upstream);
    if (!upstream)
        return NULL;
    *upstream = (struct h2_upstream){.context = context,
                                     .key = dial_reuse_key(dial),
                                     .idle_pool = idle_pool,
                                     .idle_timeout = pool->max_idle > 0 ? pool->timeouts.idle : 0,
                                     .connect_result = EINPROGRESS};
    if (dial->selection.grant.proxy_version != PROXY_OFF)
        upstream->peers = *dial->client.kind->peers(dial->client.self);
    record_hold(&upstream->key.endpoint->record);
    list_append(&idle_pool->h2, &upstream->pool_link);
    list_append(&context->h2_upstreams, &upstream->worker_link);
    timer_init(&upstream->timer, context->loop, on_timer);
    timer_start(&upstream->timer, dial->selection.grant.connect_timeout);
    int error = h2_init(&upstream->h2, context->h2, on_change, NULL, 0)
                    ? dial_open(dial, &upstream->h2.conn, on_ready, true)
                    : ENOMEM;
    upstream->h2.is_output_paused = true;
    if (error == 0)
        return upstream;
    close_upstream(upstream);
    errno = error;
    return NULL;
}

static bool has_capacity(const struct h2_upstream *upstream)
{
    const struct h2_conn *h2 = &upstream->h2;
    unsigned learned = endpoint_idle_pool(upstream)->max_streams;
    unsigned max = upstream->connect_result != EINPROGRESS ? h2_max_streams(h2)
                   : learned > 0                           ? learned
                                                           : ASSUMED_MAX_STREAMS;
    return MAX(h2->held_streams, h2->open_streams) < max;
}

static struct h2_upstream *find_upstream(struct idle_pool *idle_pool, struct reuse_key wanted)
{
    LIST_EACH (node, &idle_pool->h2) {
        struct h2_upstream *upstream = CONTAINER_OF(node, struct h2_upstream, pool_link);
        if (reuse_key_equal(&upstream->key, &wanted) && has_capacity(upstream))
            return upstream;
    }
    return NULL;
}

static void return_descriptor(struct dial *dial)
{
    int error = errno;
    conn_cap_release_fd(dial->context->descriptors);
    dial_end_h2_reservation(dial, true);
    errno = error;
}

/* A connection in use cannot be closed to free its descriptor, so its first stream reserves one and
 * its last stream releases it. A connection with a PROXY header belongs to one client, and each of
 * its streams has a descriptor reserved already. */
struct h2_stream *h2_upstream_open_stream(struct idle_pool *idle_pool, struct dial *dial)
{
    struct h2_upstream *upstream = find_upstream(idle_pool, dial_reuse_key(dial));
    bool needs_descriptor = dial->selection.grant.proxy_version == PROXY_OFF &&
                            (!upstream || upstream->h2.held_streams == 0);
    if (needs_descriptor && !dial_reserve_for_h2(dial, upstream != NULL)) {
        errno = EDQUOT;
        return NULL;
    }
    if (!upstream)
        upstream = open_upstream(idle_pool, dial);
    struct h2_stream *stream = upstream ? h2_stream_open(&upstream->h2) : NULL;
    if (stream) {
        upstream->is_idle = false;
        upstream->h2.carries_grpc |= endpoint_idle_pool(upstream)->carries_grpc;
    } else if (needs_descriptor) {
        return_descriptor(dial);
    }
    return stream;
}

void h2_upstream_close_stream(struct h2_stream *stream, struct dial *dial)
{
    const struct h2_upstream *upstream = upstream_of(stream);
    endpoint_idle_pool(upstream)->carries_grpc |= upstream->h2.carries_grpc;
    if (upstream->h2.held_streams == 1 && upstream->key.proxy_version == PROXY_OFF)
        return_descriptor(dial);
    else
        dial_end_h2_reservation(dial, false);
    h2_stream_release(stream);
}

int h2_upstream_connect_result(const struct h2_stream *stream)
{
    return upstream_of(stream)->connect_result;
}

const char *h2_upstream_tls_failure(const struct h2_stream *stream)
{
    return upstream_of(stream)->tls_failure;
}

bool h2_upstream_has_capacity(const struct h2_stream *stream)
{
    return stream->h2->open_streams < h2_max_streams(stream->h2);
}

void h2_upstream_retire_if_silent(const struct h2_stream *stream, nanos when)
{
    if (stream->h2->received_at <= when)
        retire(upstream_of(stream));
}

void idle_pool_retire_h2(struct idle_pool *idle_pool)
{
    LIST_EACH (node, &idle_pool->h2)
        retire_and_close(CONTAINER_OF(node, struct h2_upstream, pool_link));
}

void h2_upstreams_review(struct upstream_context *context)
{
    LIST_EACH (node, &context->h2_upstreams) {
        struct h2_upstream *upstream = CONTAINER_OF(node, struct h2_upstream, worker_link);
        if (reuse_key_is_current(&upstream->key, context))
            continue;
        retire(upstream);
        h2_wake(&upstream->h2);
    }
}

void h2_upstreams_close_idle(struct upstream_context *context)
{
    LIST_EACH (node, &context->h2_upstreams) {
        struct h2_upstream *upstream = CONTAINER_OF(node, struct h2_upstream, worker_link);
        if (upstream->h2.held_streams == 0)
            close_upstream(upstream);
    }
}
