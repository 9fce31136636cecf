#include "upstream/h1_upstream.h"

#include <stdlib.h>

/* What is learned about the endpoint is kept in the endpoint's idle pool, even if the connection
 * waits in a client's. */
static struct idle_pool *endpoint_idle_pool(const struct h1_upstream *upstream)
{
    return &upstream->key.endpoint->idle_pools[upstream->context->worker];
}

static nanos age_of(const struct h1_upstream *upstream)
{
    return loop_now(upstream->context->loop) - upstream->idle_since;
}

static void leave_idle_pool(struct h1_upstream *upstream)
{
    upstream->idle_pool->h1_count--;
    upstream->idle_pool = NULL;
    list_remove(&upstream->pool_link);
    list_remove(&upstream->worker_link);
}

void h1_upstream_close(struct h1_upstream *upstream)
{
    if (upstream->idle_pool)
        leave_idle_pool(upstream);
    timer_stop(&upstream->timer);
    h1_close(&upstream->h1, h1_needs_reset(&upstream->h1));
    record_release(&upstream->key.endpoint->record);
    free(upstream);
}

void h1_upstream_note_idle_close(const struct h1_upstream *upstream)
{
    endpoint_idle_pool(upstream)->idle_timeout = age_of(upstream);
}

/* A backend must send nothing between responses, so bytes or a close make the connection
 * unusable. */
static bool close_if_unusable(struct h1_upstream *upstream)
{
    char byte;
    if (conn_read(&upstream->h1.conn, &byte, 1) == CONN_BLOCKED)
        return false;
    h1_upstream_note_idle_close(upstream);
    h1_upstream_close(upstream);
    return true;
}

static void on_ready_while_idle(void *upstream)
{
    close_if_unusable(upstream);
}

/* The timer keeps running while the connection is in use, since restarting it later costs less than
 * stopping it. */
static void on_timer(struct timer *timer)
{
    struct h1_upstream *upstream = CONTAINER_OF(timer, struct h1_upstream, timer);
    if (!upstream->idle_pool)
        return;
    struct idle_pool *learned = endpoint_idle_pool(upstream);
    learned->idle_timeout = MAX(learned->idle_timeout, age_of(upstream));
    h1_upstream_close(upstream);
}

struct h1_upstream *h1_upstream_create(struct upstream_context *context,
                                       const struct reuse_key *key)
{
    struct h1_upstream *upstream = malloc(sizeof *upstream);
    if (!upstream)
        return NULL;
    *upstream = (struct h1_upstream){.context = context, .key = *key};
    record_hold(&upstream->key.endpoint->record);
    h1_init(&upstream->h1, context->h1, false);
    timer_init(&upstream->timer, context->loop, on_timer);
    return upstream;
}

/* The learned idle timeout may have come from a restart of the backend, so it is raised each time
 * that it rules out a connection. */
static void close_as_too_old(struct h1_upstream *upstream)
{
    nanos *idle_timeout = &endpoint_idle_pool(upstream)->idle_timeout;
    *idle_timeout = MAX(*idle_timeout + *idle_timeout / 8, age_of(upstream));
    h1_upstream_close(upstream);
}

struct h1_upstream *h1_upstream_take(struct idle_pool *idle_pool, const struct reuse_key *key,
                                     bool cannot_resend)
{
    for (struct list *node = idle_pool->h1.previous, *older; node != &idle_pool->h1; node = older) {
        struct h1_upstream *upstream = CONTAINER_OF(node, struct h1_upstream, pool_link);
        older = node->previous;
        if (!reuse_key_equal(&upstream->key, key))
            continue;
        upstream->h1.conn.readable |= cannot_resend; /* the loop may not have seen a close yet */
        if (close_if_unusable(upstream))
            continue;
        if (cannot_resend && age_of(upstream) > endpoint_idle_pool(upstream)->idle_timeout / 2) {
            close_as_too_old(upstream);
            break;
        }
        leave_idle_pool(upstream);
        return upstream;
    }
    return NULL;
}

void h1_upstream_keep_idle(struct h1_upstream *upstream, struct idle_pool *idle_pool,
                           unsigned max_idle, nanos timeout)
{
    struct h1_conn *h1 = &upstream->h1;
    if (max_idle == 0 || !h1_next_exchange(h1) || h1->input.length > 0 ||
        conn_is_congested(&h1->conn) || h1->conn.peer_ended ||
        !reuse_key_is_current(&upstream->key, upstream->context)) {
        h1_upstream_close(upstream);
        return;
    }
    LIST_EACH (node, &idle_pool->h1) {
        if (idle_pool->h1_count < max_idle)
            break;
        h1_upstream_close(CONTAINER_OF(node, struct h1_upstream, pool_link));
    }
    if (h1->idle_seconds > 0)
        endpoint_idle_pool(upstream)->idle_timeout =
            MIN(endpoint_idle_pool(upstream)->idle_timeout, h1->idle_seconds * SECOND);
    upstream->idle_pool = idle_pool;
    upstream->idle_since = loop_now(upstream->context->loop);
    idle_pool->h1_count++;
    list_append(&idle_pool->h1, &upstream->pool_link);
    list_append(&upstream->context->idle_h1_upstreams, &upstream->worker_link);
    channel_attach(&h1->channel, on_ready_while_idle, upstream);
    timer_start(&upstream->timer, timeout);
    close_if_unusable(upstream);
}

void idle_pool_close_h1(struct idle_pool *idle_pool)
{
    LIST_EACH (node, &idle_pool->h1)
        h1_upstream_close(CONTAINER_OF(node, struct h1_upstream, pool_link));
}

void h1_upstreams_review(struct upstream_context *context)
{
    LIST_EACH (node, &context->idle_h1_upstreams) {
        struct h1_upstream *upstream = CONTAINER_OF(node, struct h1_upstream, worker_link);
        if (!reuse_key_is_current(&upstream->key, upstream->context))
            h1_upstream_close(upstream);
    }
}

void h1_upstreams_close_idle(struct upstream_context *context)
{
    LIST_EACH (node, &context->idle_h1_upstreams)
        h1_upstream_close(CONTAINER_OF(node, struct h1_upstream, worker_link));
}
