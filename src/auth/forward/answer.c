#include <stdio.h>

#include "auth/forward/messages.h"
#include "http/list.h"

static bool is_among(struct slice name, slice_list names)
{
    ARRAY_EACH (each, names) {
        if (slice_equal_any_case(name, *each))
            return true;
    }
    return false;
}

static struct slice user_in(const struct http_head *answer,
                            const struct forward_auth_config *config)
{
    ARRAY_EACH (name, config->user_header) {
        const struct http_field *field = http_head_find(answer, *name);
        if (field && field->value.length > 0)
            return field->value;
    }
    return slice_of("");
}

/* The copied headers are the claims, under their names as the file spells them. */
static struct slice claims_of(const struct http_head *answer, slice_list names, struct arena *arena)
{
    ARRAY_OF(struct slice) parts;
    static const struct slice nul = {"", 1};
    if (answer->fields.count == 0 ||
        !(parts.items = arena_take(arena, 4 * answer->fields.count * sizeof(struct slice))))
        return slice_of("");
    parts.count = 0;
    ARRAY_EACH (field, answer->fields) {
        ARRAY_EACH (name, names) {
            if (slice_equal_any_case(field->name, *name)) {
                const struct slice claim[] = {*name, nul, field->value, nul};
                memcpy(parts.items + parts.count, claim, sizeof claim);
                parts.count += LENGTH_OF(claim);
                break;
            }
        }
    }
    return arena_join(arena, parts.items, parts.count);
}

static void add_field(struct http_head *head, const struct http_field *field, struct arena *arena,
                      size_t most)
{
    if (head->fields.count > 0 || http_head_reserve(head, most, arena))
        http_head_add(head, *field);
}

static void pass(struct auth_check *check, const struct http_head *answer)
{
    const struct forward_auth_config *config = &check->authenticator->config->forward;
    struct arena *arena = check->message->request.arena;
    struct http_head copied = {0};
    ARRAY_EACH (field, answer->fields) {
        if (is_among(field->name, config->copy_headers))
            add_field(&copied, field, arena, answer->fields.count);
        else if (slice_is_any_case(field->name, "Set-Cookie"))
            add_field(&check->for_client, field, arena, answer->fields.count);
    }
    check->for_backend = (header_list){copied.fields.items, copied.fields.count};
    check->is_done = true;
    check->refusal = NOT_ENDED;

    struct identity *identity = &check->identity;
    identity->user = user_in(answer, config);
    identity->claims = claims_of(&copied, config->copy_headers, arena);
    if (identity->user.length > 0)
        identity->cache_key = ARENA_JOIN(arena, identity->user, {"", 1}, identity->claims);
}

/* A script cannot follow a redirect to a sign-in page, and is better off with the 401. */
static bool is_navigation(const struct request_message *message)
{
    const struct http_head *head = &message->head;
    struct slice mode = http_head_value(head, "Sec-Fetch-Mode");
    struct slice accepted = http_head_value(head, "Accept");
    if ((mode.length > 0 && !slice_is(mode, "navigate")) || head->upgrade.length > 0 ||
        message->is_grpc || http_head_find(head, slice_of("X-Requested-With")))
        return false;
    struct http_list types = http_list_named(head, "Accept");
    for (struct slice type; http_list_next(&types, &type);) {
        if (slice_is_any_case(slice_trim(slice_split(&type, ';')), "text/html"))
            return true;
    }
    return (accepted.length == 0 || slice_is(accepted, "*/*")) &&
           !(head->kinds & KIND(FIELD_AUTHORIZATION)) &&
           (slice_is(head->method, "GET") || slice_is(head->method, "HEAD"));
}

static bool describes_body(struct slice name)
{
    return (name.length > strlen("Content-") &&
            slice_is_any_case((struct slice){name.data, strlen("Content-")}, "Content-")) ||
           slice_is_any_case(name, "ETag") || slice_is_any_case(name, "Last-Modified");
}

/* Removes what is meant for a backend, and what must not stay if the body does not. */
static void strip_refusal(struct http_head *answer, const struct forward_auth_config *config,
                          bool has_body)
{
    size_t kept = 0;
    ARRAY_EACH (field, answer->fields) {
        if (!is_among(field->name, config->copy_headers) &&
            !is_among(field->name, config->user_header) && field->kind != FIELD_CONTENT_LENGTH &&
            (has_body || !describes_body(field->name)))
            answer->fields.items[kept++] = *field;
    }
    answer->fields.count = kept;
    http_head_remove(answer, slice_of("Cache-Control"));
}

/* With neither a body nor a Location, the refusal becomes the route's own error page. */
static void refuse(struct auth_check *check, struct http_head *answer, struct slice body)
{
    const struct forward_auth_config *config = &check->authenticator->config->forward;
    struct request *request = &check->message->request;
    auth_check_refuse(
        check, answer->status == 403 ? REJECTED_NOT_PERMITTED : REJECTED_NO_CREDENTIALS, NULL);
    struct slice sign_in =
        answer->status == 401 && config->sign_in && is_navigation(check->message)
            ? template_expand(config->sign_in, &(struct value_source){.request = request}).text
            : slice_of("");
    if (sign_in.length > 0)
        body.length = 0;
    strip_refusal(answer, config, body.length > 0);
    if (sign_in.length > 0) {
        struct slice method = check->message->head.method;
        http_head_set_status(answer,
                             slice_is(method, "GET") || slice_is(method, "HEAD") ? 302 : 303);
        http_head_remove(answer, slice_of("WWW-Authenticate"));
        http_head_remove(answer, slice_of("Location"));
        http_head_append(answer, "Location", sign_in, request->arena);
    }

    if (body.length == 0 && answer->status >= 400) {
        http_head_remove_kinds(answer, KIND(FIELD_DATE) | KIND(FIELD_REQUEST_ID));
        answer->status = 0;
    } else {
        http_head_append(answer, "Cache-Control", slice_of("no-store"), request->arena);
        answer->framing = BODY_SIZED;
        answer->content_length = body.length;
        check->body = body;
    }
    check->for_client = *answer;
}

static bool is_redirect(const struct http_head *answer)
{
    return answer->status >= 301 && answer->status <= 308 && answer->status != 304 &&
           http_head_find(answer, slice_of("Location"));
}

void forward_auth_judge(struct auth_check *check, struct http_head *answer, struct slice body)
{
    if (answer->status / 100 == 2) {
        pass(check, answer);
    } else if (answer->status == 401 || answer->status == 403 || is_redirect(answer)) {
        refuse(check, answer, body);
    } else {
        char detail[48];
        snprintf(detail, sizeof detail, "the service answered with status %u", answer->status);
        auth_check_refuse(check, REJECTED_AUTH_UNAVAILABLE,
                          arena_copy(check->message->request.arena, slice_of(detail)));
    }
}
