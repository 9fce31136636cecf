#include "upstream/fastcgi_upstream.h"

#include <stdlib.h>

static struct accept_queue *queue_of(const struct fastcgi_upstream *upstream)
{
    return &upstream->key.endpoint->accept_queue;
}

static struct fastcgi_upstream *idle_upstream_at(struct list *node)
{
    return CONTAINER_OF(node, struct fastcgi_upstream, idle_link);
}

static void stop_idling(struct fastcgi_upstream *upstream)
{
    upstream->is_idle = false;
    upstream->context->idle_fastcgi_count--;
    list_remove(&upstream->idle_link);
}

void fastcgi_upstream_close(struct fastcgi_upstream *upstream)
{
    if (upstream->is_idle)
        stop_idling(upstream);
    timer_stop(&upstream->timer);
    fastcgi_close(&upstream->fastcgi);
    record_release(&upstream->key.endpoint->record);
    free(upstream);
}

/* Bytes between responses mean that the last script is still at work. */
static bool close_if_unusable(struct fastcgi_upstream *upstream)
{
    char byte;
    if (conn_read(&upstream->fastcgi.conn, &byte, 1) == CONN_BLOCKED)
        return false;
    fastcgi_upstream_close(upstream);
    return true;
}

static void on_ready_while_idle(void *upstream)
{
    close_if_unusable(upstream);
}

/* All connections are checked at the same instants, since waking the worker for each costs more
 * than the checks do. */
static nanos until_next_check(nanos now)
{
    return 2 * IDLE_CHECK_INTERVAL - now % IDLE_CHECK_INTERVAL;
}

static void watch_for_stall(struct fastcgi_upstream *upstream)
{
    if (upstream->fastcgi.response.has_output)
        return;
    nanos now = loop_now(upstream->context->loop);
    nanos waited = now - upstream->began_at;
    if (waited < REUSE_STALL_TIME)
        timer_start(&upstream->timer, REUSE_STALL_TIME - waited);
    else
        accept_queue_pause_reuse(queue_of(upstream), now);
}

/* The timer starts when the connection is kept, and runs on into its next request. */
static void on_timer(struct timer *timer)
{
    struct fastcgi_upstream *upstream = CONTAINER_OF(timer, struct fastcgi_upstream, timer);
    if (!upstream->is_idle) {
        watch_for_stall(upstream);
        return;
    }
    nanos now = loop_now(upstream->context->loop);
    nanos idle_for = now - upstream->idle_since;
    if (idle_for < upstream->idle_timeout &&
        accept_queue_allows_idling(queue_of(upstream), idle_for))
        timer_start(timer, until_next_check(now));
    else
        fastcgi_upstream_close(upstream);
}

static void on_first_bytes(struct fastcgi_conn *fastcgi)
{
    struct fastcgi_upstream *upstream = CONTAINER_OF(fastcgi, struct fastcgi_upstream, fastcgi);
    accept_queue_leave(queue_of(upstream), &upstream->place);
}

static void on_stderr(struct fastcgi_response *response, struct slice text)
{
    struct fastcgi_upstream *upstream =
        CONTAINER_OF(response, struct fastcgi_upstream, fastcgi.response);
    const struct backend_state *backend = upstream->key.endpoint->backend;
    fault_log_stderr(&upstream->context->script_errors, loop_now(upstream->context->loop),
                     backend->pool->record.name, backend->record.name, text);
}

struct fastcgi_upstream *fastcgi_upstream_create(struct upstream_context *context,
                                                 const struct reuse_key *key)
{
    struct fastcgi_upstream *upstream = malloc(sizeof *upstream);
    if (!upstream)
        return NULL;
    *upstream = (struct fastcgi_upstream){.context = context, .key = *key};
    record_hold(&key->endpoint->record);
    upstream->place = accept_queue_join(queue_of(upstream), loop_now(context->loop));
    fastcgi_init(&upstream->fastcgi, context->h1);
    upstream->fastcgi.on_first_bytes = on_first_bytes;
    upstream->fastcgi.response.on_stderr = on_stderr;
    timer_init(&upstream->timer, context->loop, on_timer);
    return upstream;
}

/* Takes the newest, so that those which the load does not need run out of time. */
struct fastcgi_upstream *fastcgi_upstream_take(struct upstream_context *context,
                                               const struct reuse_key *key)
{
    struct list *idle = &context->idle_fastcgi_upstreams;
    for (struct list *node = idle->previous, *older; node != idle; node = older) {
        struct fastcgi_upstream *upstream = idle_upstream_at(node);
        older = node->previous;
        if (reuse_key_equal(&upstream->key, key) && !close_if_unusable(upstream)) {
            stop_idling(upstream);
            return upstream;
        }
    }
    return NULL;
}

static bool has_idle_room(const struct fastcgi_upstream *upstream, unsigned max_idle)
{
    struct upstream_context *context = upstream->context;
    if (context->idle_fastcgi_count < max_idle)
        return true;
    unsigned count = 0;
    LIST_EACH (node, &context->idle_fastcgi_upstreams)
        count += idle_upstream_at(node)->key.endpoint == upstream->key.endpoint;
    return count < max_idle;
}

void fastcgi_upstream_keep_idle(struct fastcgi_upstream *upstream, unsigned max_idle, nanos timeout)
{
    struct upstream_context *context = upstream->context;
    nanos now = loop_now(context->loop);
    if (!fastcgi_is_reusable(&upstream->fastcgi) ||
        !reuse_key_is_current(&upstream->key, context) || !has_idle_room(upstream, max_idle) ||
        !accept_queue_allows_reuse(queue_of(upstream), &upstream->place, upstream->began_at, now)) {
        fastcgi_upstream_close(upstream);
        return;
    }
    upstream->is_idle = true;
    upstream->idle_since = now;
    upstream->idle_timeout = timeout;
    context->idle_fastcgi_count++;
    list_append(&context->idle_fastcgi_upstreams, &upstream->idle_link);
    channel_attach(&upstream->fastcgi.channel, on_ready_while_idle, upstream);
    timer_start(&upstream->timer, MIN(timeout, until_next_check(now)));
    close_if_unusable(upstream);
}

void fastcgi_upstreams_close_idle(struct upstream_context *context)
{
    LIST_EACH (node, &context->idle_fastcgi_upstreams)
        fastcgi_upstream_close(idle_upstream_at(node));
}
