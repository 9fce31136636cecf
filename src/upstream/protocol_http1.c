/* HTTP/1 to a backend: each attempt has a connection to itself. */
#include "upstream/h1_upstream.h"
#include "upstream/protocol.h"

static struct h1_upstream *upstream_of(const struct attempt *attempt)
{
    return CONTAINER_OF(attempt->channel, struct h1_upstream, h1.channel);
}

static bool open_attempt(struct attempt *attempt, struct dial *dial, struct idle_pool *idle_pool,
                         enum reuse reuse)
{
    struct reuse_key key = dial_reuse_key(dial);
    struct h1_upstream *idle = idle_pool && reuse != REUSE_NONE
                                   ? h1_upstream_take(idle_pool, &key, reuse == REUSE_IF_RECENT)
                                   : NULL;
    struct h1_upstream *upstream = idle ? idle : h1_upstream_create(dial->context, &key);
    if (!upstream)
        return false;

    attempt->channel = &upstream->h1.channel;
    attempt->is_reused = idle != NULL;
    if (idle)
        dial_set_connected(dial);
    else
        dial_connect(dial, &upstream->h1.conn, h1_on_ready);
    return true;
}

static void close_attempt(struct attempt *attempt, struct dial *dial UNUSED,
                          const struct keep_alive *keep)
{
    if (keep)
        h1_upstream_keep_idle(upstream_of(attempt), keep->idle_pool, keep->max_idle, keep->timeout);
    else
        h1_upstream_close(upstream_of(attempt));
}

static const char *get_tls_failure(const struct attempt *attempt)
{
    return tls_failure(upstream_of(attempt)->h1.conn.tls);
}

static bool stays_open(const struct attempt *attempt)
{
    return upstream_of(attempt)->h1.keeps_alive;
}

static void half_close(const struct attempt *attempt)
{
    conn_shutdown(&upstream_of(attempt)->h1.conn);
}

static void on_idle_close(const struct attempt *attempt)
{
    h1_upstream_note_idle_close(upstream_of(attempt));
}

const struct upstream_protocol upstream_http1 = {
    .open = open_attempt,
    .close = close_attempt,
    .tls_failure = get_tls_failure,
    .stays_open = stays_open,
    .half_close = half_close,
    .on_idle_close = on_idle_close,
};
