#include "proxy/http/handlers/cache/route.h"

#include <endian.h>

#include "base/digest.h"
#include "cache/fill.h"
#include "cache/forwarded.h"
#include "cache/key.h"
#include "proxy/http/exchange/state.h"
#include "proxy/http/split.h"

/* A proxy in front may have been asked over plain HTTP, and yet reach us over TLS. */
static struct slice clients_scheme(const struct exchange *exchange)
{
    const struct http_field *said =
        http_head_find_kind(exchange->request.head, FIELD_FORWARDED_PROTO);
    return said && slice_is_any_case(said->value, "http") ? slice_of("http") : exchange->scheme;
}

bool cache_key_has_destination(const struct route *route)
{
    if (!route->split)
        return route->pool->config->send_proxy_protocol != PROXY_OFF;
    for (size_t i = 0; i < route->config->split.count; i++) {
        if (route->split->pools[i]->config->send_proxy_protocol != PROXY_OFF)
            return true;
    }
    return false;
}

/* A client writes part of the text, and could make a faster hash collide with another's source. */
static uint64_t source_of(struct exchange *exchange, struct slice scheme, struct slice host)
{
    const struct route *route = exchange->route;
    const struct pool *chosen = route->split ? split_chosen_by_request(exchange) : NULL;
    struct text *text = &exchange_worker(exchange)->scratch;
    text_clear(text);
    if (forwarded_affects_key(&exchange->head, exchange->request.head, scheme, host)) {
        text_add_string(text, "fields\n");
        forwarded_describe(&exchange->head, text);
    }
    if (cache_key_has_destination(route)) {
        const struct peers *peers = session_peers(exchange_session(exchange));
        text_printf(text, "to %s %u\n", ip_format(&peers->local).string, peers->local_port);
    }
    if (chosen)
        text_printf(text, "pool %s\n", chosen->config->section.name);
    if (text->length == 0 && !text->failed)
        return route->cache_source;
    text_add_number(text, route->cache_source, 16, 16);
    exchange->arena.failed |= text->failed;
    uint64_t source;
    memcpy(&source, digest_of(text_slice(text)).bytes, sizeof source);
    return le64toh(source);
}

void cache_key_request(struct exchange *exchange, struct query *query)
{
    const struct http_field *named = http_head_find_kind(exchange->request.head, FIELD_HOST);
    struct slice host = named ? named->value : slice_of("");
    struct slice scheme = clients_scheme(exchange);
    query->key = cache_key(scheme, host, exchange->request.target, &exchange->arena);
    query->hash = cache_hash(exchange->route->cache, query->key);
    query->source = source_of(exchange, scheme, host);
}
