/* Who the client is. Forwarding headers are believed only from a trusted proxy. */
#include "http/h1/hop.h"
#include "io/tls/client_hello.h"
#include "proxy/http/exchange/state.h"

#define REQUEST_ID_LENGTH 32

static bool parse_hop(struct slice text, struct ip *ip)
{
    if (ip_parse(text, ip))
        return true;
    text = http_host_name(text); /* some proxies add a port, and then brackets */
    if (text.length > 2 && text.data[0] == '[' && text.data[text.length - 1] == ']')
        text = (struct slice){text.data + 1, text.length - 2};
    return ip_parse(text, ip);
}

/* Each hop is believed about the one before it only while it is trusted itself. */
static void walk_back(struct slice hops, const network_set *trusted, struct ip *client)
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

/* Leaves one X-Forwarded-For, which ends with the peer. */
static struct slice join_hops(struct exchange *exchange, struct slice peer)
{
    struct text hops = {0};
    bool is_never_indexed = false;
    ARRAY_EACH (field, exchange->head.fields) {
        if (field->kind == FIELD_FORWARDED_FOR && field->value.length > 0) {
            text_add_string(&hops, hops.length > 0 ? ", " : "");
            text_add(&hops, field->value);
            is_never_indexed |= field->is_never_indexed;
        }
    }
    size_t earlier = hops.length;
    text_add_string(&hops, earlier > 0 && peer.length > 0 ? ", " : "");
    text_add(&hops, peer);
    struct slice all = ARENA_JOIN(&exchange->arena, text_slice(&hops));
    exchange->arena.failed |= hops.failed;
    text_free(&hops);
    http_head_remove_kinds(&exchange->head, KIND(FIELD_FORWARDED_FOR));
    if (all.length > 0)
        http_head_add(&exchange->head, (struct http_field){SLICE("X-Forwarded-For"), all,
                                                           FIELD_FORWARDED_FOR, is_never_indexed});
    return (struct slice){all.data, MIN(earlier, all.length)};
}

static void believe_proxy(struct exchange *exchange, const network_set *trusted)
{
    struct request *request = &exchange->request;
    struct slice hops = join_hops(exchange, request_client_text(request));
    walk_back(hops, trusted, &request->client);
    request->client_text.string[0] = '\0';

    const struct http_field *id = http_head_find_kind(&exchange->head, FIELD_REQUEST_ID);
    const struct http_field *proto = http_head_find_kind(&exchange->head, FIELD_FORWARDED_PROTO);
    if (id && id->value.length > 0)
        exchange->request_id = id->value;
    else
        http_head_remove_kinds(&exchange->head, KIND(FIELD_REQUEST_ID));
    struct slice schemes = proto ? proto->value : slice_of("");
    if (slice_is_any_case(slice_trim(slice_split(&schemes, ',')), "https"))
        exchange->scheme = slice_of("https");
}

static struct slice make_request_id(struct exchange *exchange)
{
    char *id = arena_take(&exchange->arena, REQUEST_ID_LENGTH);
    if (!id)
        return slice_of("");
    struct random *random = &exchange_worker(exchange)->random;
    write_hex(random_next(random), id);
    write_hex(random_next(random), id + REQUEST_ID_LENGTH / 2);
    return (struct slice){id, REQUEST_ID_LENGTH};
}

static void note_tls(struct exchange *exchange)
{
    struct session *session = exchange_session(exchange);
    const struct tls *tls = session->kind->info(session).conn->tls;
    struct server_name name = server_name_of(tls_server_name(tls));
    exchange->scheme = slice_of("https");
    exchange->request.server_name = ARENA_JOIN(&exchange->arena, slice_of(name.string));
    exchange->client_subject = tls_client_subject(tls);
}

void identify_client(struct exchange *exchange)
{
    const network_set *trusted = &exchange->frontend->config->trusted_proxies;
    exchange->scheme = slice_of("http");
    if (exchange->frontend->config->tls.server)
        note_tls(exchange);
    if (exchange->request.head) {
        bool is_trusted = networks_contain(trusted, &exchange->request.client);
        http_head_remove_kinds(
            &exchange->head, KIND(FIELD_EVENKEEL) | KIND(FIELD_CGI_VARIABLE) |
                                 (is_trusted ? KIND(FIELD_FORWARDED_LOOKALIKE) : FORWARDING_KINDS));
        if (is_trusted)
            believe_proxy(exchange, trusted);
    }
    if (exchange->request_id.length == 0)
        exchange->request_id = make_request_id(exchange);
}

static void add_if_missing(struct http_head *head, struct http_field field)
{
    if (!(head->kinds & KIND(field.kind)) && field.value.length > 0)
        http_head_add(head, field);
}

/* HTTP/1.0 needs no Host, and HTTP/1.1, which the backend is sent, does. */
static struct slice own_address(struct exchange *exchange)
{
    const struct peers *peers = session_peers(exchange_session(exchange));
    if (!ip_is_known(&peers->local))
        return slice_of("localhost");
    struct text host = {0};
    text_printf(&host, ip_is_v4(&peers->local) ? "%s:%u" : "[%s]:%u",
                ip_format(&peers->local).string, peers->local_port);
    struct slice kept = ARENA_JOIN(&exchange->arena, text_slice(&host));
    text_free(&host);
    return kept;
}

void add_forwarding_fields(struct exchange *exchange)
{
    struct http_head *head = &exchange->head;
    const struct http_field *field = http_head_find_kind(head, FIELD_HOST);
    struct slice host = field ? field->value : own_address(exchange);
    struct slice client = request_client_text(&exchange->request);
    add_if_missing(head, (struct http_field){SLICE("Host"), host, .kind = FIELD_HOST});
    add_if_missing(
        head, (struct http_field){SLICE("X-Forwarded-For"), client, .kind = FIELD_FORWARDED_FOR});
    add_if_missing(head, (struct http_field){SLICE("X-Forwarded-Proto"), exchange->scheme,
                                             .kind = FIELD_FORWARDED_PROTO});
    add_if_missing(head, (struct http_field){SLICE("X-Forwarded-Host"), host, FIELD_FORWARDED_HOST,
                                             field && field->is_never_indexed});
    add_if_missing(head, (struct http_field){SLICE("X-Request-Id"), exchange->request_id,
                                             .kind = FIELD_REQUEST_ID});
    if (exchange->client_subject.length > 0)
        http_head_add(head, (struct http_field){SLICE("X-Evenkeel-Client-Subject"),
                                                exchange->client_subject, .kind = FIELD_EVENKEEL});
    if (exchange->application)
        http_head_add(head,
                      (struct http_field){SLICE("X-Evenkeel-Application"),
                                          exchange->request.application, .kind = FIELD_EVENKEEL});
}
