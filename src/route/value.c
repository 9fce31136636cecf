#include "route/value.h"

#include "base/scan.h"
#include "http/url.h"

#define ANY_NAME "NAME"

static const char *const spellings[VALUE_KIND_COUNT] = {
    [VALUE_NONE] = "",
    [VALUE_CLIENT_IP] = "client.ip",
    [VALUE_CLIENT_PORT] = "client.port",
    [VALUE_SCHEME] = "request.scheme",
    [VALUE_HOST] = "request.host",
    [VALUE_PORT] = "request.port",
    [VALUE_METHOD] = "request.method",
    [VALUE_PATH] = "request.path",
    [VALUE_QUERY] = "request.query",
    [VALUE_URI] = "request.uri",
    [VALUE_URL] = "request.url",
    [VALUE_ID] = "request.id",
    [VALUE_HEADER] = "request.header." ANY_NAME,
    [VALUE_COOKIE] = "request.cookie." ANY_NAME,
    [VALUE_PARAMETER] = "request.param." ANY_NAME,
    [VALUE_GROUP] = "match." ANY_NAME,
    [VALUE_SNI] = "tls.sni",
    [VALUE_TLS_VERSION] = "tls.version",
    [VALUE_CLIENT_SUBJECT] = "tls.client_subject",
    [VALUE_CLIENT_CERTIFICATE] = "tls.client_certificate",
    [VALUE_USER] = "auth.user",
    [VALUE_CLAIM] = "auth.claim." ANY_NAME,
    [VALUE_ROUTE_NAME] = "route.name",
    [VALUE_BACKEND_NAME] = "backend.name",
    [VALUE_STATUS] = "response.status",
    [VALUE_RESPONSE_HEADER] = "response.header." ANY_NAME,
    [VALUE_LOG_FIELD] = "log." ANY_NAME,
};

const char *value_spelling(enum value_kind kind)
{
    return spellings[kind];
}

void value_spell(const struct value *value, struct text *out)
{
    struct slice spelling = slice_of(spellings[value->kind]);
    text_add(out, scan_past(&spelling, ANY_NAME));
    text_add(out, value->name);
}

struct value value_parse(const char *written)
{
    for (enum value_kind kind = VALUE_NONE + 1; kind < VALUE_KIND_COUNT; kind++) {
        const char *spelling = spellings[kind];
        const char *name = strstr(spelling, ANY_NAME);
        if (!name && strcmp(written, spelling) == 0)
            return (struct value){kind, SLICE("")};
        if (name && strncmp(written, spelling, name - spelling) == 0)
            return (struct value){kind, slice_of(written + (name - spelling))};
    }
    return (struct value){VALUE_NONE, SLICE("")};
}

/* Ports and statuses are 0 where they are unknown, which gives an empty slice. */
static struct slice number_text(unsigned number, struct arena *arena)
{
    char digits[sizeof "4294967295"];
    char *start = digits + sizeof digits;
    for (; number > 0; number /= 10)
        *--start = (char)('0' + number % 10);
    return ARENA_JOIN(arena, slice_between(start, digits + sizeof digits));
}

static struct slice header_of(const struct http_head *head, struct slice name)
{
    if (head->upgrade.length > 0 && slice_is_any_case(name, "upgrade"))
        return head->upgrade;
    const struct http_field *field = http_head_find(head, name);
    return field ? field->value : slice_of("");
}

static struct slice port_of(const struct request *request)
{
    struct slice host = http_head_value(request->head, "Host");
    size_t start = http_host_name(host).length + strlen(":");
    if (start < host.length)
        return slice_from(host, start);
    return slice_of(slice_is(request->scheme, "https") ? "443" : "80");
}

static struct slice group_of(const struct request *request, struct slice name)
{
    uint64_t number;
    if (slice_to_number(name, &number))
        return number < request->groups.count ? request->groups.items[number].text : slice_of("");
    ARRAY_EACH (group, request->groups) {
        if (group->text.length > 0 && slice_equal(group->name, name)) /* (?J) repeats names */
            return group->text;
    }
    return slice_of("");
}

static struct slice read_from_head(const struct value *value, struct request *request)
{
    struct slice target = slice_starts_with(request->target, "/") ? request->target : slice_of("");
    const struct parameter *parameter;
    switch (value->kind) {
    case VALUE_PORT:
        return port_of(request);
    case VALUE_METHOD:
        return request->head->method;
    case VALUE_PATH:
        return slice_split(&target, '?');
    case VALUE_QUERY:
        slice_split(&target, '?');
        return target;
    case VALUE_URI:
        return target;
    case VALUE_URL:
        return ARENA_JOIN(request->arena, request->scheme, SLICE("://"),
                          http_head_value(request->head, "Host"), target);
    case VALUE_HEADER:
        return header_of(request->head, value->name);
    case VALUE_COOKIE:
        return request_cookie(request, value->name.data);
    case VALUE_PARAMETER:
        parameter = request_parameter(request, value->name);
        return parameter ? parameter->value : slice_of("");
    default:
        return slice_of("");
    }
}

static struct slice read_or_null(const struct value *value, const struct value_source *source)
{
    struct request *request = source->request;
    switch (value->kind) {
    case VALUE_CLIENT_IP:
        return request_client_text(request);
    case VALUE_CLIENT_PORT:
        return number_text(request->client_port, request->arena);
    case VALUE_SCHEME:
        return request->scheme;
    case VALUE_HOST:
        return request->host;
    case VALUE_ID:
        return request->id;
    case VALUE_GROUP:
        return group_of(request, value->name);
    case VALUE_SNI:
        return request->server_name;
    case VALUE_TLS_VERSION:
        return request->tls_version;
    case VALUE_CLIENT_SUBJECT:
        return request->client_subject;
    case VALUE_CLIENT_CERTIFICATE:
        return request->client_certificate;
    case VALUE_USER:
        return request_user(request);
    case VALUE_CLAIM:
        return request->identity ? identity_claim(request->identity, value->name) : slice_of("");
    case VALUE_ROUTE_NAME:
        return request->route_name;
    case VALUE_BACKEND_NAME:
        return source->backend;
    case VALUE_STATUS:
        return number_text(source->response ? source->response->status : 0, request->arena);
    case VALUE_RESPONSE_HEADER:
        return source->response ? header_of(source->response, value->name) : slice_of("");
    default:
        /* A request that was refused as malformed may have no head. */
        return request->head ? read_from_head(value, request) : slice_of("");
    }
}

struct slice value_read(const struct value *value, const struct value_source *source)
{
    struct slice text = read_or_null(value, source);
    return text.data ? text : slice_of("");
}
