/* The way to one backend: a link of the request's own, or a lane on a trunk that it shares. */
#include <errno.h>

#include "proxy/h2_upstream.h"
#include "proxy/http/conn_auth.h"
#include "proxy/http/exchange/state.h"

/* A close that comes later than this did not cross the request on the way, but answers it. */
#define LONGEST_RACE (500 * MILLISECOND)

/* Trunks in a row that turn out to be full before the backend counts as failing. */
#define MOST_REJOINS 8

/* A request that is given up sooner than this says nothing about its trunk. */
#define SUSPICIOUS_SILENCE (500 * MILLISECOND)

static struct idle_pool *idle_pool_for(const struct exchange *exchange, struct endpoint *endpoint,
                                       enum proxy_version version)
{
    if (exchange->uses_conn_auth)
        return conn_auth_pin(exchange->session, endpoint);
    if (version == PROXY_OFF)
        return &endpoint->idle_pools[exchange_worker(exchange)->index];
    struct private_conns *own = http_session_private_conns(exchange->session);
    return own ? &own->idle_pool : NULL;
}

void attempt_drop(struct exchange *exchange)
{
    h1_upstream_close(exchange->attempt.h1);
    if (exchange->attempt.stream)
        h2_upstream_close_stream(exchange->attempt.stream, &exchange->dial);
    exchange->attempt = (struct attempt){0};
    exchange->wait = WAIT_NONE;
    exchange->has_progressed = true;
    timer_stop(&exchange->timer);
}

/* A link that has signed in is taken even if it seems old, since no other will do. */
static void get_h1_upstream(struct exchange *exchange, struct idle_pool *idle_pool,
                            bool cannot_resend)
{
    struct dial *dial = &exchange->dial;
    struct reuse_key key = dial_reuse_key(dial);
    struct h1_upstream *idle =
        idle_pool && !exchange->retrying.needs_fresh_link
            ? h1_upstream_take(idle_pool, &key, cannot_resend && !exchange->uses_conn_auth)
            : NULL;
    struct h1_upstream *upstream =
        idle ? idle : h1_upstream_create(exchange_worker(exchange), &key);
    if (!upstream) {
        exchange_end(exchange, REJECTED_RESOURCES);
        return;
    }
    exchange->attempt.h1 = upstream;
    exchange->attempt.channel = &upstream->h1.channel;
    channel_attach(&upstream->h1.channel, exchange_advance, exchange);
    if (idle)
        dial_set_connected(dial);
    else
        dial_connect(dial, &upstream->h1.conn, h1_on_ready);
}

static void get_h2_stream(struct exchange *exchange, struct idle_pool *idle_pool)
{
    struct h2_stream *stream =
        idle_pool ? h2_upstream_open_stream(idle_pool, &exchange->dial) : NULL;
    if (!stream) {
        int error = idle_pool ? errno : ENOMEM;
        if (error == EDQUOT)
            dial_retry(&exchange->dial, REJECTED_RESOURCES);
        else
            dial_fail(&exchange->dial, error, NULL);
        return;
    }
    exchange->attempt.stream = stream;
    exchange->attempt.channel = &stream->channel;
    dial_set_awaiting_shared(&exchange->dial);
    channel_attach(&stream->channel, exchange_advance, exchange);
}

/* Only HTTP/1 can switch protocols. */
void attempt_begin(struct exchange *exchange, bool cannot_resend)
{
    const struct selection *selection = &exchange->dial.selection;
    struct idle_pool *idle_pool =
        idle_pool_for(exchange, selection->lease.endpoint, selection->proxy_version);
    if (exchange->attempt.channel)
        attempt_drop(exchange);
    exchange->detail.length = 0;
    bool speaks_http2 = exchange_pool(exchange)->protocol == PROTOCOL_HTTP2;
    exchange->dial.may_mismatch_protocol = speaks_http2 && exchange->head.upgrade.length > 0;
    if (speaks_http2 && !exchange->dial.may_mismatch_protocol)
        get_h2_stream(exchange, idle_pool);
    else
        get_h1_upstream(exchange, idle_pool, cannot_resend);
}

bool attempt_follow_h2(struct exchange *exchange)
{
    const struct h2_stream *stream = exchange->attempt.stream;
    const char *tls_failure = h2_upstream_tls_failure(stream);
    int error = h2_upstream_connect_result(stream);
    if (error == EINPROGRESS)
        return false;
    if (error == 0 && h2_upstream_has_capacity(stream)) {
        dial_set_connected(&exchange->dial);
        return true;
    }
    attempt_drop(exchange);
    if (error == 0 && exchange->retrying.rejoins++ < MOST_REJOINS)
        dial_reconnect(&exchange->dial);
    else
        dial_fail(&exchange->dial, error != 0 ? error : ECONNRESET, tls_failure);
    return true;
}

bool attempt_is_just_reused(const struct exchange *exchange)
{
    const struct attempt *attempt = &exchange->attempt;
    return attempt->h1 && attempt->h1->idle_since != 0 &&
           worker_now(exchange_worker(exchange)) - attempt->sent_at < LONGEST_RACE;
}

const char *attempt_tls_failure(const struct attempt *attempt)
{
    return attempt->stream ? h2_upstream_tls_failure(attempt->stream)
                           : tls_failure(attempt->h1->h1.conn.tls);
}

/* Clients that give up before our own timeout would otherwise keep a dead trunk in use. */
static void doubt_if_silent(const struct exchange *exchange)
{
    const struct attempt *attempt = &exchange->attempt;
    if (attempt->stream && attempt->is_sent && !attempt->has_heard &&
        worker_now(exchange_worker(exchange)) - attempt->sent_at >= SUSPICIOUS_SILENCE)
        h2_upstream_retire_if_silent(attempt->stream, attempt->sent_at);
}

void attempt_finish(struct exchange *exchange, bool is_whole)
{
    doubt_if_silent(exchange);
    struct h1_upstream *upstream = exchange->attempt.h1;
    struct idle_pool *idle_pool =
        upstream && is_whole
            ? idle_pool_for(exchange, upstream->key.endpoint, upstream->key.proxy_version)
            : NULL;
    if (idle_pool) {
        /* One that has signed in lasts as long as its client's connection. */
        if (exchange->uses_conn_auth)
            h1_upstream_keep_idle(upstream, idle_pool, MAX_PRIVATE_CONNS, FOREVER);
        else
            h1_upstream_keep_idle(upstream, idle_pool, exchange->settings.most_idle_links,
                                  exchange->settings.link_timeout);
        exchange->attempt.h1 = NULL;
    }
    attempt_drop(exchange);
}
