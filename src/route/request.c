#include "route/request.h"

#include "http/url.h"
#include "route/case.h"
#include "route/path.h"
#include "route/template.h"

static struct slice normal_host(struct slice host, struct arena *arena)
{
    host = http_host_name(host);
    host.length -= host.length > 0 && host.data[host.length - 1] == '.';
    return case_fold_ascii(host, arena);
}

static struct slice normal_path(struct slice target, struct arena *arena)
{
    return slice_starts_with(target, "/") ? path_normalise(slice_split(&target, '?'), arena)
                                          : slice_of("");
}

void request_read_head(struct request *request, const struct http_head *head, struct arena *arena)
{
    const struct http_field *host = http_head_find_kind(head, FIELD_HOST);
    request->head = head;
    request->arena = arena;
    request->target = head->target;
    request->host = host ? normal_host(host->value, arena) : slice_of("");
    request->path = normal_path(head->target, arena);
}

void request_copy(struct request *copy, const struct request *original,
                  const struct http_head *head, struct arena *arena)
{
    *copy = (struct request){
        .client = original->client,
        .client_port = original->client_port,
        .server_name = ARENA_JOIN(arena, original->server_name),
        .application = ARENA_JOIN(arena, original->application),
        .scheme = original->scheme,
        .id = ARENA_JOIN(arena, original->id),
        .client_subject = ARENA_JOIN(arena, original->client_subject),
        .client_certificate = ARENA_JOIN(arena, original->client_certificate),
        .tls_version = original->tls_version,
        .route_name = ARENA_JOIN(arena, original->route_name),
        .priority = original->priority,
    };
    request_read_head(copy, head, arena);
    copy->target = ARENA_JOIN(arena, original->target);
    copy->cached_target = ARENA_JOIN(arena, original->cached_target);
    copy->path = ARENA_JOIN(arena, original->path);
    struct identity *identity = original->identity ? arena_take(arena, sizeof *identity) : NULL;
    if (identity)
        *identity = identity_copy(original->identity, arena);
    copy->identity = identity;
    if (!ARENA_ARRAY(arena, copy->groups, original->groups.count))
        return;
    ARRAY_EACH (group, original->groups) {
        copy->groups.items[copy->groups.count++] =
            (struct regex_group){ARENA_JOIN(arena, group->name), ARENA_JOIN(arena, group->text)};
    }
}

static void read_query(struct request *request)
{
    struct slice query = request->target;
    slice_split(&query, '?');
    size_t max = 1;
    for (size_t i = 0; i < query.length; i++)
        max += query.data[i] == '&';
    if (!ARENA_ARRAY(request->arena, request->query, max))
        return;
    while (query.length > 0) {
        struct slice value = slice_split(&query, '&');
        struct slice name = slice_split(&value, '=');
        request->query.items[request->query.count++] = (struct parameter){
            query_decode(name, request->arena), query_decode(value, request->arena)};
    }
}

const struct parameter *request_parameter(struct request *request, struct slice name)
{
    if (!request->query.items)
        read_query(request);
    ARRAY_EACH (parameter, request->query) {
        if (slice_equal(parameter->name, name))
            return parameter;
    }
    return NULL;
}

static struct slice unquoted(struct slice value)
{
    bool is_quoted =
        value.length >= 2 && value.data[0] == '"' && value.data[value.length - 1] == '"';
    return is_quoted ? (struct slice){value.data + 1, value.length - 2} : value;
}

bool request_find_cookie(const struct request *request, struct slice name, struct slice *value)
{
    ARRAY_EACH (field, request->head->fields) {
        for (struct slice rest = field->value; field->kind == FIELD_COOKIE && rest.length > 0;) {
            struct slice cookie = slice_split(&rest, ';');
            if (slice_equal(slice_trim(slice_split(&cookie, '=')), name)) {
                *value = unquoted(slice_trim(cookie));
                return true;
            }
        }
    }
    return false;
}

struct slice request_cookie(const struct request *request, const char *name)
{
    struct slice value;
    return request_find_cookie(request, slice_of(name), &value) ? value : slice_of("");
}

struct slice request_client_text(struct request *request)
{
    if (request->client_text.string[0] == '\0' && ip_is_known(&request->client))
        request->client_text = ip_format(&request->client);
    return slice_of(request->client_text.string);
}

bool key_needs_http(const struct key_source *source)
{
    return source->kind == KEY_TEMPLATE ? template_uses(source->template, ~CONNECTION_VALUES)
                                        : source->kind >= KEY_HOST;
}

bool key_uses_server_name(const struct key_source *source)
{
    return source->kind == KEY_SNI || template_uses(source->template, VALUE_SET(VALUE_SNI));
}

struct key_source key_source_copy(const struct key_source *source, struct arena *arena)
{
    return (struct key_source){source->kind,
                               source->name ? arena_copy(arena, slice_of(source->name)) : NULL,
                               template_copy(source->template, arena)};
}

struct slice request_key(struct request *request, const struct key_source *source)
{
    const struct parameter *parameter;
    switch (request->head || !key_needs_http(source) ? source->kind : KEY_NONE) {
    case KEY_CLIENT_IP:
        return request_client_text(request);
    case KEY_GLOBAL:
        return slice_of("global");
    case KEY_SNI:
        return request->server_name.data ? request->server_name : slice_of("");
    case KEY_HOST:
        return request->host;
    case KEY_PATH:
        return request->path;
    case KEY_URI:
        return request->target;
    case KEY_APPLICATION:
        return request->application;
    case KEY_HEADER:
        return http_head_value(request->head, source->name);
    case KEY_COOKIE:
        return request_cookie(request, source->name);
    case KEY_QUERY:
        parameter = request_parameter(request, slice_of(source->name));
        return parameter ? parameter->value : slice_of("");
    case KEY_TEMPLATE:
        return template_expand(source->template, &(struct value_source){.request = request}).text;
    default:
        return slice_of("");
    }
}

struct slice key_normalise(enum key_kind kind, struct slice text, struct arena *arena)
{
    struct ip ip;
    if (kind == KEY_CLIENT_IP && ip_parse(text, &ip))
        return ARENA_JOIN(arena, slice_of(ip_format(&ip).string));
    if (kind == KEY_PATH && slice_starts_with(text, "/"))
        return normal_path(text, arena);
    return kind == KEY_HOST || kind == KEY_SNI ? normal_host(text, arena) : text;
}
