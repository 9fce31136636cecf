#include "proxy/http/steps/auth/response.h"

#include "http/list.h"

struct auth_filter {
    struct filter filter;
    header_list added;
};

static bool is_for_shared_caches(struct slice directive)
{
    struct slice name = slice_trim(slice_split(&directive, '='));
    return slice_is_any_case(name, "public") || slice_is_any_case(name, "s-maxage") ||
           slice_is_any_case(name, "private"); /* which may name single fields */
}

/* Besides Cache-Control itself, CDN-Cache-Control and its like overrule it in a CDN (RFC 9213). */
static bool is_cache_control(struct slice name)
{
    size_t ending = strlen("Cache-Control");
    return name.length >= ending &&
           (slice_is_any_case(slice_from(name, name.length - ending), "Cache-Control") ||
            slice_is_any_case(name, "Surrogate-Control") ||
            slice_is_any_case(name, "X-Accel-Expires"));
}

/* A backend that knows nothing of the sign-in may call a response public, and a cache in front of
 * this proxy would then give it to strangers. */
static void make_private(struct http_head *head, struct arena *arena)
{
    struct text value = {0};
    struct http_list list = http_list_named(head, "Cache-Control");
    for (struct slice directive; http_list_next(&list, &directive);) {
        if (!is_for_shared_caches(directive)) {
            text_add_string(&value, ", ");
            text_add(&value, directive);
        }
    }
    struct http_field marked = {SLICE("Cache-Control"),
                                ARENA_JOIN(arena, SLICE("private"), text_slice(&value)),
                                .kind = FIELD_OTHER};
    arena->failed |= value.failed;
    text_free(&value);
    if (!http_head_reserve(head, 1, arena))
        return;
    size_t kept = 0;
    ARRAY_EACH (field, head->fields) {
        if (!is_cache_control(field->name))
            head->fields.items[kept++] = *field;
    }
    head->fields.count = kept;
    http_head_add(head, marked);
}

static void add_fields(struct filter *filter, struct exchange *exchange, struct http_head *head)
{
    const header_list *added = &((struct auth_filter *)filter)->added;
    if (added->count == 0 || !http_head_reserve(head, added->count, exchange_arena(exchange)))
        return;
    ARRAY_EACH (field, *added)
        http_head_add(head, *field);
}

static void keep_private(struct filter *filter UNUSED, struct exchange *exchange,
                         struct http_head *head)
{
    make_private(head, exchange_arena(exchange));
}

/* `response_headers` may make a response public again, but not one that carries a session's cookie.
 * A filter that is added now comes after those of the route. */
static void edit_passed(struct filter *filter, struct exchange *exchange, struct http_head *head)
{
    static const struct filter_kind last = {.name = "auth", .on_head = keep_private};
    add_fields(filter, exchange, head);
    if (head->status == 101)
        return;
    make_private(head, exchange_arena(exchange));
    if (((struct auth_filter *)filter)->added.count > 0)
        exchange_add_filter(exchange, &last, sizeof(struct filter));
}

static void add_filter(struct exchange *exchange, const struct filter_kind *kind,
                       const struct auth_check *check)
{
    struct auth_filter *filter = exchange_add_filter(exchange, kind, sizeof *filter);
    if (filter)
        filter->added =
            (header_list){check->for_client.fields.items, check->for_client.fields.count};
}

void auth_edit_response(struct exchange *exchange, const struct auth_check *check)
{
    static const struct filter_kind kind = {.name = "auth", .on_head = edit_passed};
    add_filter(exchange, &kind, check);
}

enum stage_result auth_refuse(struct exchange *exchange, struct auth_check *check)
{
    static const struct filter_kind kind = {.name = "auth", .on_head = add_fields};
    exchange_refuse(exchange, check->refusal, check->detail);
    if (check->for_client.status == 0) {
        add_filter(exchange, &kind, check);
        if (check->challenge.length > 0)
            exchange_set_error_field(exchange, "WWW-Authenticate", check->challenge);
    } else if (!exchange_message(exchange)->is_grpc) {
        exchange_keep_coding(exchange);
        exchange_deliver(exchange,
                         &(struct piece){&check->for_client, check->body, .is_last = true});
    }
    return STAGE_ENDED;
}
