#include "auth/forward/messages.h"
#include "http/escape.h"
#include "http/url.h"
#include "route/path.h"
#include "route/readings.h"

bool forward_auth_path_is_ambiguous(const struct request *request)
{
    struct slice sent = {request->target.data, slice_length_before(request->target, "?")};
    if (request->path.length == 0 || path_is_plain(sent))
        return false;
    return !slice_equal(path_without_dots(sent, request->arena), sent) ||
           path_hides_dot_segment(request->path, request->arena);
}

static bool starts_like(struct slice name, const char *prefix)
{
    name.length = MIN(name.length, strlen(prefix));
    return http_names_are_alike(name, slice_of(prefix));
}

/* The service must not be misled about the request, be told of a body that it does not get, or
 * answer a condition that is meant for the backend. And it might echo a header that names a user.
 */
static bool is_withheld(const struct http_field *field, slice_list user_headers)
{
    const unsigned kinds =
        KIND(FIELD_HOST) | KIND(FIELD_CONTENT_LENGTH) | KIND(FIELD_EXPECT) | FORWARDING_KINDS;
    struct slice name = field->name;
    switch (name.data[0] | 0x20) {
    case 'x':
        if (starts_like(name, "X-Original-") || starts_like(name, "X-Auth-Request-"))
            return true;
        break;
    case 'i':
    case 'r':
        if (starts_like(name, "If-") || slice_is_any_case(name, "Range"))
            return true;
        break;
    default:
        break;
    }
    ARRAY_EACH (each, user_headers) {
        if (each->length == name.length && http_names_are_alike(name, *each))
            return true;
    }
    return KIND(field->kind) & kinds;
}

/* The service's rules must see the host and the path as the routes did, whatever their spelling. */
static struct slice routed_host(const struct request *request)
{
    const struct http_field *host = http_head_find_kind(request->head, FIELD_HOST);
    if (!host || request->host.length == 0)
        return slice_of("localhost");
    struct slice port = slice_from(host->value, http_host_name(host->value).length);
    return ARENA_JOIN(request->arena, request->host, port);
}

static struct slice routed_target(const struct auth_check *check)
{
    const struct request *request = &check->message->request;
    struct slice path = check->path.length > 0 ? check->path : request->path;
    size_t sent_length = slice_length_before(request->target, "?");
    if (slice_equal(path, (struct slice){request->target.data, sent_length}))
        return request->target;
    if (path.length == 0) /* OPTIONS * */
        return slice_of("/");
    return ARENA_JOIN(request->arena, escape_url(path, URL_PATH_CHARACTERS, request->arena),
                      slice_from(request->target, sent_length));
}

void forward_auth_make_request(const struct auth_check *check, struct request_message *message)
{
    const struct forward_auth_config *config = &check->authenticator->config->forward;
    const struct http_head *sent = check->message->request.head;
    struct request *request = &check->message->request;
    struct slice host = routed_host(request);
    struct slice target = routed_target(check);
    struct slice client = request_client_text(request);

    /* Traefik sends the X-Forwarded ones, and nginx is set up to send the X-Original ones. */
    const struct http_field own[] = {
        {SLICE("Host"), host, .kind = FIELD_HOST},
        {SLICE("X-Forwarded-Method"), sent->method, .kind = FIELD_FORWARDED_OTHER},
        {SLICE("X-Forwarded-Proto"), request->scheme, .kind = FIELD_FORWARDED_PROTO},
        {SLICE("X-Forwarded-Host"), host, .kind = FIELD_FORWARDED_HOST},
        {SLICE("X-Forwarded-Uri"), target, .kind = FIELD_FORWARDED_OTHER},
        {SLICE("X-Forwarded-For"), client, .kind = FIELD_FORWARDED_FOR},
        {SLICE("X-Real-IP"), client, .kind = FIELD_FORWARDED_OTHER},
        {SLICE("X-Original-Method"), sent->method, .kind = FIELD_OTHER},
        {SLICE("X-Original-URI"), target, .kind = FIELD_OTHER},
        {SLICE("X-Original-URL"),
         ARENA_JOIN(request->arena, request->scheme, SLICE("://"), host, target),
         .kind = FIELD_OTHER},
        {SLICE("X-Request-Id"), request->id, .kind = FIELD_REQUEST_ID},
        {SLICE("X-Evenkeel-Client-Subject"), request->client_subject, .kind = FIELD_EVENKEEL},
    };
    *message = (struct request_message){
        .head = {.method = SLICE("GET"), .target = slice_of(config->path), .minor_version = 1},
        .request = *request,
        .body.is_complete = true,
        .grpc_deadline = FOREVER,
    };
    if (!http_head_reserve(&message->head, LENGTH_OF(own) + sent->fields.count, request->arena))
        return;
    for (size_t i = 0; i < LENGTH_OF(own); i++) {
        if (own[i].value.length > 0)
            http_head_add(&message->head, own[i]);
    }
    ARRAY_EACH (field, sent->fields) {
        if (!is_withheld(field, config->user_header))
            http_head_add(&message->head, *field);
    }
}
