/* Tells the backend who the client is, in X-Forwarded-For and its like. A field that a trusted
 * proxy sent is left as it is; the exchange has already removed those from anyone else. */
#include <stdio.h>

#include "http/escape.h"
#include "proxy/http/pipeline.h"

#define MAX_ADDED_FIELDS 9

/* A redirect that keeps the request's host needs the Host that this step fills in. */
static const void *compile(struct pipeline_builder *builder)
{
    const struct redirect_config *redirect = &builder->config->redirect;
    return route_forwards(builder->route) || (redirect->section.is_present && !redirect->url)
               ? NO_SETTINGS
               : NULL;
}

static void add_if_missing(struct http_head *head, struct http_field field)
{
    if (!(head->kinds & KIND(field.kind)) && field.value.length > 0)
        http_head_add(head, field);
}

/* The name has no kind of its own, so it is sought only if a field of its kind is there. */
static void add_real_ip(struct http_head *head, struct slice client)
{
    struct http_field field = {SLICE("X-Real-IP"), client, .kind = FIELD_FORWARDED_OTHER};
    if (client.length > 0 &&
        !((head->kinds & KIND(field.kind)) && http_head_find(head, field.name)))
        http_head_add(head, field);
}

static void add_own_field(struct http_head *head, const char *name, struct slice value)
{
    if (value.length > 0)
        http_head_add(head, (struct http_field){slice_of(name), value, .kind = FIELD_EVENKEEL});
}

/* An HTTP/1.0 request may have no Host, but the HTTP/1.1 request to the backend must have one. */
static struct slice local_address(struct exchange *exchange)
{
    const struct peers *peers = session_peers(exchange_session(exchange));
    if (!ip_is_known(&peers->local))
        return slice_of("localhost");
    char host[sizeof(struct ip_text) + sizeof "[]:65535"];
    snprintf(host, sizeof host, ip_is_v4(&peers->local) ? "%s:%u" : "[%s]:%u",
             ip_format(&peers->local).string, peers->local_port);
    return ARENA_JOIN(exchange_arena(exchange), slice_of(host));
}

static enum stage_result run(struct exchange *exchange, const void *config UNUSED,
                             void **state UNUSED)
{
    struct request_message *message = exchange_message(exchange);
    struct request *request = &message->request;
    struct http_head *head = &message->head;
    if (!http_head_reserve(head, MAX_ADDED_FIELDS, request->arena))
        return exchange_end(exchange, REJECTED_RESOURCES);

    const struct http_field *named = http_head_find_kind(head, FIELD_HOST);
    struct slice host = named ? named->value : local_address(exchange);
    struct slice client = request_client_text(request);
    add_if_missing(head, (struct http_field){SLICE("Host"), host, .kind = FIELD_HOST});
    add_if_missing(
        head, (struct http_field){SLICE("X-Forwarded-For"), client, .kind = FIELD_FORWARDED_FOR});
    add_if_missing(head, (struct http_field){SLICE("X-Forwarded-Proto"), request->scheme,
                                             .kind = FIELD_FORWARDED_PROTO});
    add_if_missing(head, (struct http_field){SLICE("X-Forwarded-Host"), host, FIELD_FORWARDED_HOST,
                                             named && named->is_never_indexed});
    add_real_ip(head, client);
    add_if_missing(
        head, (struct http_field){SLICE("X-Request-Id"), request->id, .kind = FIELD_REQUEST_ID});
    add_own_field(head, "X-Evenkeel-Client-Subject", request->client_subject);
    add_own_field(head, "X-Evenkeel-Application", request->application);
    if (request->identity)
        add_own_field(head, "X-Evenkeel-User",
                      escape_header(request->identity->user, "", request->arena));

    /* The backend gets the application's name in place of its key. */
    if (message->api_key_field && message_begin_edits(message))
        http_head_remove(head, slice_of(message->api_key_field));
    return STAGE_NEXT;
}

const struct stage_kind forwarded_step = {
    .name = "forwarded",
    .compile = compile,
    .run = run,
};
