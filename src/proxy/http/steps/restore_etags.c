#include "proxy/http/steps/restore_etags.h"

#include "http/etag.h"

/* A range of the plain bytes must never be joined to compressed ones. So If-Range keeps its weak
 * tag, and so does If-Match beside a Range. */
static bool may_restore(const struct http_head *request, struct slice name)
{
    return slice_is_any_case(name, "If-None-Match") || slice_is_any_case(name, "If") ||
           (slice_is_any_case(name, "If-Match") && !http_head_find(request, slice_of("Range")));
}

/* The request as it was sent is kept, since a 304 must name the tag that the client holds. */
static bool copy_fields(struct exchange *exchange)
{
    if (exchange->request.head == &exchange->head) {
        struct http_head *as_sent = arena_take(&exchange->arena, sizeof *as_sent);
        if (!as_sent)
            return false;
        *as_sent = exchange->head;
        exchange->request.head = as_sent;
    }
    return http_head_reserve(&exchange->head, 0, &exchange->arena);
}

void preconditions_restore_tags(struct exchange *exchange)
{
    struct http_head *head = &exchange->head;
    bool is_copied = false;
    for (size_t i = 0; i < head->fields.count; i++) {
        struct http_field field = head->fields.items[i];
        if (!may_restore(head, field.name))
            continue;
        struct slice restored = etag_restore_all(field.value, &exchange->arena);
        if (restored.length == field.value.length)
            continue;
        if (!is_copied && !copy_fields(exchange))
            return;
        is_copied = true;
        head->fields.items[i].value = restored;
    }
}

void preconditions_name_held_tag(const struct exchange *exchange, struct http_head *response)
{
    ARRAY_EACH (field, response->fields) {
        if (slice_is_any_case(field->name, "ETag"))
            field->value = etag_for_304(exchange->request.head, field->value);
    }
}
