/* Iterates over the comma-separated items of all the fields with one name (RFC 9110, 5.6.1). Any
 * thread may call these. */
#pragma once

#include "http/head.h"

struct http_list {
    const struct http_head *head; /* NULL for the items of `rest` alone */
    struct slice name;
    size_t next_field;
    struct slice rest;
    bool has_stray_quote; /* this field has an unclosed quote, so its quotes are ignored */
};

static inline struct http_list http_list_named(const struct http_head *head, const char *name)
{
    return (struct http_list){.head = head, .name = slice_of(name)};
}

/* Whether the fields called `name` list the item `wanted`, in any case. */
bool http_list_has_item(const struct http_head *head, const char *name, struct slice wanted);

static inline bool http_list_has(const struct http_head *head, const char *name, const char *wanted)
{
    return http_list_has_item(head, name, slice_of(wanted));
}

/* Finds the next non-empty item, trimmed. A comma within quotes does not separate items. */
bool http_list_next(struct http_list *list, struct slice *item);
