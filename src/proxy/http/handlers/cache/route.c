#include "proxy/http/handlers/cache/route.h"

#include <endian.h>

#include "base/digest.h"
#include "cache/forwarded.h"
#include "cache/key.h"
#include "http/list.h"
#include "route/query.h"
#include "upstream/split.h"

const struct cached_route *cached_route_compile(struct pipeline_builder *builder)
{
    const struct route_cache *rules = &builder->config->cache;
    struct cached_route *route = builder->route->cache && route_forwards(builder->route)
                                     ? arena_take(builder->arena, sizeof *route)
                                     : NULL;
    if (!route)
        return NULL;
    *route = (struct cached_route){
        .cache = builder->route->cache,
        .rules = *rules,
        .target = builder_route_target(builder),
        .source = cache_source_of(builder->route),
        .keyed_values = cache_keyed_values(builder->route, builder->arena),
        .keys_by_rewrite = builder->config->rewrite != NULL,
        .keys_by_prefix = builder->config->replace_prefix.responses,
        .keys_by_local_address =
            cache_keys_by_local_address(builder->route, builder->generation->pools),
        .codings = route_codings(builder->route),
    };
    record_hold_in(&route->cache->record, builder->arena);

    route->rules.section = (struct section){0};
    route->rules.name = (struct reference){0};
    route->rules.ignore_params = slice_list_copy(rules->ignore_params, builder->arena);
    if (ARENA_ARRAY(builder->arena, route->rules.purge_from, rules->purge_from.count)) {
        ARRAY_EACH (network, rules->purge_from)
            route->rules.purge_from.items[route->rules.purge_from.count++] = *network;
    }
    return route;
}

/* A proxy in front may have been asked over plain HTTP, and yet reach us over TLS. */
static struct slice original_scheme(const struct request *request)
{
    const struct http_field *proto = http_head_find_kind(request->head, FIELD_FORWARDED_PROTO);
    return proto && slice_is_any_case(proto->value, "http") ? slice_of("http") : request->scheme;
}

/* The length goes first, so that no text can pass for the end of one value and the next. */
static void describe_value(const char *role, struct slice value, struct text *out)
{
    text_add_string(out, role);
    text_add_number(out, value.length, 16, 8);
    text_add(out, value);
}

/* Describes what the route's edits have made of this request in particular. */
static void describe_edits(const struct cached_route *route, struct request_message *message,
                           struct text *out)
{
    struct value_source source = {.request = &message->request};
    ARRAY_EACH (value, route->keyed_values)
        describe_value("value ", value_read(value, &source), out);
    if (route->keys_by_rewrite)
        describe_value("target ", message->head.target, out);
    if (route->keys_by_prefix)
        describe_value("prefix ", http_head_value(message->request.head, "X-Forwarded-Prefix"),
                       out);
}

/* The source is hashed with SHA-256, because a client writes part of the text and could make a
 * faster hash collide with the source of another client's request. */
static uint64_t source_of(const struct cached_route *route, struct exchange *exchange,
                          struct slice scheme, struct slice host)
{
    struct request_message *message = exchange_message(exchange);
    struct worker_context *worker = exchange_worker(exchange);
    struct pool_choice choice = {route->target, exchange_generation(exchange), &message->request,
                                 .tried = 0};
    const struct pool *chosen =
        route->target->picker ? split_chosen_by_request(&choice, worker_now(worker)) : NULL;

    struct text *text = &worker->scratch;
    text_clear(text);
    describe_edits(route, message, text);
    if (message->request.identity) {
        describe_value("auth ", message->request.identity->authenticator, text);
        describe_value("user ", message->request.identity->cache_key, text);
    }
    if (forwarded_affects_key(&message->head, message->request.head, scheme, host)) {
        text_add_string(text, "fields\n");
        forwarded_describe(&message->head, text);
    }
    if (route->keys_by_local_address) {
        const struct peers *peers = session_peers(exchange_session(exchange));
        text_printf(text, "to %s %u\n", ip_format(&peers->local).string, peers->local_port);
    }
    if (chosen)
        text_printf(text, "pool %s\n", chosen->config->section.name);
    if (text->length == 0 && !text->failed)
        return route->source;

    text_add_number(text, route->source, 16, 16);
    exchange_arena(exchange)->failed |= text->failed;
    uint64_t source;
    memcpy(&source, digest_of(text_slice(text)).bytes, sizeof source);
    return le64toh(source);
}

void cached_route_key(const struct cached_route *route, struct exchange *exchange,
                      struct query *query)
{
    const struct request *request = exchange_request(exchange);
    const struct http_field *named = http_head_find_kind(request->head, FIELD_HOST);
    struct slice host = named ? named->value : slice_of("");
    struct slice scheme = original_scheme(request);
    struct arena *arena = exchange_arena(exchange);
    struct slice target = query_remove(request->target, route->rules.ignore_params, arena);
    query->key = cache_key(scheme, host, target, arena);
    query->hash = cache_hash(route->cache, query->key);
    query->source = source_of(route, exchange, scheme, host);
}

bool cached_route_is_looping(const struct cached_route *route, const struct http_head *request)
{
    struct http_list list = http_list_named(request, "CDN-Loop");
    for (struct slice item; http_list_next(&list, &item);) {
        if (slice_is(slice_trim(slice_split(&item, ';')), route->cache->loop_id))
            return true;
    }
    return false;
}

void cached_route_add_loop_field(const struct cached_route *route, struct request_message *message)
{
    http_head_append(&message->head, "CDN-Loop", slice_of(route->cache->loop_id),
                     message->request.arena);
}

void cached_route_count(const struct cached_route *route, struct exchange *exchange,
                        enum cache_counter result, struct log_entry *entry)
{
    counters_add(&route->cache->counters, exchange_worker(exchange)->index, result, 1);
    session_count_for_route(exchange_session(exchange), exchange_pipeline(exchange)->route_state,
                            ROUTE_FIRST_CACHE_RESULT + result);
    if (entry)
        entry->cache = slice_of(cache_counters.items[result].cause);
}
