/* The way to one backend: a link of the request's own, or a lane on a trunk that it shares. */
#include <errno.h>

#include "proxy/http/sign_in.h"
#include "proxy/http/steps.h"
#include "proxy/trunk.h"

/* A close that comes later than this did not cross the request on the way, but answers it. */
#define LONGEST_RACE (500 * MILLISECOND)

/* Trunks in a row that turn out to be full before the backend counts as failing. */
#define MOST_REJOINS 8

/* A request that is given up sooner than this says nothing about its trunk. */
#define SUSPICIOUS_SILENCE (500 * MILLISECOND)

static struct shelf *shelf_for(const struct exchange *exchange, struct server *server,
                               enum proxy_version version)
{
    if (exchange->is_signed_in)
        return sign_in_pin(exchange->visitor, server);
    if (version == PROXY_OFF)
        return &server->shelves[exchange_proxy(exchange)->index];
    struct own_links *own = visitor_own_links(exchange->visitor);
    return own ? &own->shelf : NULL;
}

void attempt_drop(struct exchange *exchange)
{
    link_close(exchange->attempt.link);
    if (exchange->attempt.stream)
        trunk_leave(exchange->attempt.stream, &exchange->dial);
    exchange->attempt = (struct attempt){0};
    exchange->wait = WAIT_NONE;
    exchange->has_progressed = true;
    timer_stop(&exchange->timer);
}

/* A link that has signed in is taken even if it seems old, since no other will do. */
static void get_link(struct exchange *exchange, struct shelf *shelf, bool is_cautious)
{
    struct dial *dial = &exchange->dial;
    struct terminus terminus = dial_terminus(dial);
    struct link *idle = shelf && !exchange->retrying.needs_fresh_link
                            ? link_take(shelf, &terminus, is_cautious && !exchange->is_signed_in)
                            : NULL;
    struct link *link = idle ? idle : link_create(exchange_proxy(exchange), &terminus);
    if (!link) {
        exchange_end(exchange, REJECTED_RESOURCES);
        return;
    }
    exchange->attempt.link = link;
    exchange->attempt.channel = &link->h1.channel;
    channel_attach(&link->h1.channel, exchange_advance, exchange);
    if (idle)
        dial_note_connected(dial);
    else
        dial_connect(dial, &link->h1.conn, h1_on_ready);
}

static void get_h2_stream(struct exchange *exchange, struct shelf *shelf)
{
    struct h2_stream *stream = shelf ? trunk_join(shelf, &exchange->dial) : NULL;
    if (!stream) {
        int error = shelf ? errno : ENOMEM;
        if (error == EDQUOT)
            dial_retry(&exchange->dial, REJECTED_RESOURCES);
        else
            dial_fail(&exchange->dial, error, NULL);
        return;
    }
    exchange->attempt.stream = stream;
    exchange->attempt.channel = &stream->channel;
    dial_note_joining(&exchange->dial);
    channel_attach(&stream->channel, exchange_advance, exchange);
}

/* Only HTTP/1 can switch protocols. */
void attempt_begin(struct exchange *exchange, bool is_cautious)
{
    const struct claim *claim = &exchange->dial.claim;
    struct shelf *shelf = shelf_for(exchange, claim->lease.server, claim->proxy_version);
    if (exchange->attempt.channel)
        attempt_drop(exchange);
    exchange->detail.length = 0;
    bool speaks_http2 = exchange_pool(exchange)->protocol == PROTOCOL_HTTP2;
    exchange->dial.is_long_shot = speaks_http2 && exchange->head.upgrade.length > 0;
    if (speaks_http2 && !exchange->dial.is_long_shot)
        get_h2_stream(exchange, shelf);
    else
        get_link(exchange, shelf, is_cautious);
}

bool attempt_follow_trunk(struct exchange *exchange)
{
    const struct h2_stream *stream = exchange->attempt.stream;
    const char *tls_failure = trunk_tls_failure(stream);
    int error = trunk_outcome(stream);
    if (error == EINPROGRESS)
        return false;
    if (error == 0 && trunk_has_room(stream)) {
        dial_note_connected(&exchange->dial);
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
    return attempt->link && attempt->link->idle_since != 0 &&
           proxy_now(exchange_proxy(exchange)) - attempt->sent_at < LONGEST_RACE;
}

const char *attempt_tls_failure(const struct attempt *attempt)
{
    return attempt->stream ? trunk_tls_failure(attempt->stream)
                           : tls_failure(attempt->link->h1.conn.tls);
}

/* Clients that give up before our own timeout would otherwise keep a dead trunk in use. */
static void doubt_if_silent(const struct exchange *exchange)
{
    const struct attempt *attempt = &exchange->attempt;
    if (attempt->stream && attempt->is_sent && !attempt->has_heard &&
        proxy_now(exchange_proxy(exchange)) - attempt->sent_at >= SUSPICIOUS_SILENCE)
        trunk_doubt(attempt->stream, attempt->sent_at);
}

void attempt_finish(struct exchange *exchange, bool is_whole)
{
    doubt_if_silent(exchange);
    struct link *link = exchange->attempt.link;
    struct shelf *shelf =
        link && is_whole ? shelf_for(exchange, link->terminus.server, link->terminus.proxy_version)
                         : NULL;
    if (shelf) {
        /* One that has signed in lasts as long as its client's connection. */
        if (exchange->is_signed_in)
            link_rest(link, shelf, MOST_OWN_LINKS, FOREVER);
        else
            link_rest(link, shelf, exchange->terms.most_idle_links, exchange->terms.link_timeout);
        exchange->attempt.link = NULL;
    }
    attempt_drop(exchange);
}
