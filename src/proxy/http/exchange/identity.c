/* Works out who the client is. Forwarding headers are believed only from a trusted proxy. */
#include <ctype.h>

#include "http/url.h"
#include "io/tls/client_hello.h"
#include "proxy/http/exchange/state.h"

#define REQUEST_ID_LENGTH 32

static bool parse_hop(struct slice text, struct ip *ip)
{
    if (ip_parse(text, ip))
        return true;
    text = http_host_name(text); /* some proxies add a port, and brackets around IPv6 */
    if (text.length > 2 && text.data[0] == '[' && text.data[text.length - 1] == ']')
        text = (struct slice){text.data + 1, text.length - 2};
    return ip_parse(text, ip);
}

/* Walks X-Forwarded-For from its end, and stops at the first address that is not trusted. */
static void find_client(struct slice hops, const network_set *trusted, struct ip *client)
{
    while (hops.length > 0 && networks_contain(trusted, client)) {
        const char *comma = memrchr(hops.data, ',', hops.length);
        struct slice hop = slice_trim(comma ? slice_from(hops, comma + 1 - hops.data) : hops);
        struct ip ip;
        if (hop.length > 0 && !parse_hop(hop, &ip))
            return;
        if (hop.length > 0)
            *client = ip;
        hops.length = comma ? comma - hops.data : 0;
    }
}

/* Joins all X-Forwarded-For fields into one, and appends `peer`. Returns the part before `peer`. */
static struct slice append_hop(struct http_head *head, struct slice peer, struct arena *arena)
{
    struct text hops = {0};
    bool is_never_indexed = false;
    ARRAY_EACH (field, head->fields) {
        if (field->kind == FIELD_FORWARDED_FOR && field->value.length > 0) {
            text_add_string(&hops, hops.length > 0 ? ", " : "");
            text_add(&hops, field->value);
            is_never_indexed |= field->is_never_indexed;
        }
    }
    size_t earlier = hops.length;
    text_add_string(&hops, earlier > 0 && peer.length > 0 ? ", " : "");
    text_add(&hops, peer);
    struct slice all = ARENA_JOIN(arena, text_slice(&hops));
    arena->failed |= hops.failed;
    text_free(&hops);

    http_head_remove_kinds(head, KIND(FIELD_FORWARDED_FOR));
    if (all.length > 0 && http_head_reserve(head, 1, arena))
        http_head_add(head, (struct http_field){SLICE("X-Forwarded-For"), all, FIELD_FORWARDED_FOR,
                                                is_never_indexed});
    return (struct slice){all.data, MIN(earlier, all.length)};
}

static void read_forwarding_fields(struct request_message *message, const network_set *trusted)
{
    struct request *request = &message->request;
    struct http_head *head = &message->head;
    struct slice hops = append_hop(head, request_client_text(request), request->arena);
    struct ip peer = request->client;
    find_client(hops, trusted, &request->client);
    if (memcmp(&peer, &request->client, sizeof peer) != 0)
        request->client_port = 0;
    request->client_text.string[0] = '\0';

    const struct http_field *proto = http_head_find_kind(head, FIELD_FORWARDED_PROTO);
    struct slice schemes = proto ? proto->value : slice_of("");
    if (slice_is_any_case(slice_trim(slice_split(&schemes, ',')), "https"))
        request->scheme = slice_of("https");

    const struct http_field *id = http_head_find_kind(head, FIELD_REQUEST_ID);
    if (id && id->value.length > 0)
        request->id = id->value;
    else
        http_head_remove_kinds(head, KIND(FIELD_REQUEST_ID));
}

static struct slice make_request_id(struct random *random, struct arena *arena)
{
    char *id = arena_take(arena, REQUEST_ID_LENGTH);
    if (!id)
        return slice_of("");
    write_hex(random_next(random), id);
    write_hex(random_next(random), id + REQUEST_ID_LENGTH / 2);
    return (struct slice){id, REQUEST_ID_LENGTH};
}

static void read_tls(struct request *request, const struct session *session, unsigned used_values)
{
    struct tls *tls = session->kind->info(session).conn->tls;
    struct server_name name = server_name_of(tls_server_name(tls));
    request->scheme = slice_of("https");
    request->server_name = ARENA_JOIN(request->arena, slice_of(name.string));
    request->client_subject = tls_client_subject(tls);
    if (used_values & VALUE_SET(VALUE_TLS_VERSION))
        request->tls_version = tls_version(tls);
    if (used_values & VALUE_SET(VALUE_CLIENT_CERTIFICATE))
        request->arena->failed |= !tls_client_certificate(tls, &request->client_certificate);
}

/* Every field of every request comes here, so most are ruled out by their first letter. */
static bool is_identity_header(slice_list patterns, struct slice name)
{
    ARRAY_EACH (pattern, patterns) {
        bool differs = isalpha((unsigned char)name.data[0]) &&
                       (pattern->data[0] | 0x20) != (name.data[0] | 0x20);
        if (!differs && http_name_matches(*pattern, name))
            return true;
    }
    return false;
}

/* The list of fields is moved first, since the access log may share it. */
void exchange_drop_identity_headers(struct exchange *exchange, struct http_head *head)
{
    slice_list patterns = exchange->pipeline->identity_headers;
    bool is_moved = false;
    for (size_t i = 0; patterns.count > 0 && i < head->fields.count;) {
        struct slice name = head->fields.items[i].name;
        if (!is_identity_header(patterns, name)) {
            i++;
            continue;
        }
        is_moved = is_moved || http_head_reserve(head, 0, &exchange->arena);
        http_head_remove_alike(head, name);
    }
}

void exchange_identify_client(struct exchange *exchange)
{
    const struct listener_config *listener = exchange->session->bind->frontend->config;
    struct request_message *message = &exchange->message;
    struct request *request = &message->request;
    request->scheme = slice_of("http");
    if (listener->tls.server)
        read_tls(request, exchange_session(exchange), listener->used_values);

    if (request->head) {
        bool is_trusted = networks_contain(&listener->trusted_proxies, &request->client);
        message->is_from_trusted_proxy = is_trusted;
        unsigned forged = is_trusted ? KIND(FIELD_FORWARDED_LOOKALIKE) : FORWARDING_KINDS;
        http_head_remove_kinds(&message->head,
                               KIND(FIELD_EVENKEEL) | KIND(FIELD_CGI_VARIABLE) | forged);
        exchange_drop_identity_headers(exchange, &message->head);
        if (is_trusted)
            read_forwarding_fields(message, &listener->trusted_proxies);
    }
    if (request->id.length == 0)
        request->id = make_request_id(&exchange_worker(exchange)->random, &exchange->arena);
}
