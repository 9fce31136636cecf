#include "http/list.h"

static bool refill(struct http_list *list)
{
    while (list->rest.length == 0 && list->head && list->next_field < list->head->fields.count) {
        const struct http_field *field = &list->head->fields.items[list->next_field++];
        if (slice_equal_any_case(field->name, list->name))
            list->rest = field->value;
        list->has_stray_quote = false;
    }
    return list->rest.length > 0;
}

/* An unclosed quote is ignored, since it could hide a later item such as "private". Searching for
 * the closing quote only once per field keeps the cost linear. */
static size_t item_length(struct http_list *list)
{
    struct slice text = list->rest;
    size_t first_comma = text.length;
    bool is_quoted = false;
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == ',' && !is_quoted)
            return i;
        if (text.data[i] == ',')
            first_comma = MIN(first_comma, i);
        is_quoted ^= text.data[i] == '"' && !list->has_stray_quote;
        i += is_quoted && text.data[i] == '\\';
    }
    list->has_stray_quote |= is_quoted;
    return is_quoted ? first_comma : text.length;
}

bool http_list_next(struct http_list *list, struct slice *item)
{
    while (refill(list)) {
        size_t length = item_length(list);
        *item = slice_trim((struct slice){list->rest.data, length});
        list->rest = slice_from(list->rest, MIN(length + 1, list->rest.length));
        if (item->length > 0)
            return true;
    }
    return false;
}

bool http_list_has_item(const struct http_head *head, const char *name, struct slice wanted)
{
    struct http_list list = http_list_named(head, name);
    for (struct slice item; http_list_next(&list, &item);) {
        if (slice_equal_any_case(item, wanted))
            return true;
    }
    return false;
}
