#include "http/head.h"

const struct http_field *http_head_find(const struct http_head *head, struct slice name)
{
    ARRAY_EACH (field, head->fields) {
        if (slice_equal_any_case(field->name, name))
            return field;
    }
    return NULL;
}

const struct http_field *http_head_find_kind(const struct http_head *head,
                                             enum http_field_kind kind)
{
    if (!(head->kinds & KIND(kind)))
        return NULL;
    ARRAY_EACH (field, head->fields) {
        if (field->kind == kind)
            return field;
    }
    return NULL;
}

bool http_head_repeats_kind(const struct http_head *head, enum http_field_kind kind)
{
    size_t count = 0;
    ARRAY_EACH (field, head->fields)
        count += field->kind == kind;
    return count > 1;
}

struct slice http_head_value(const struct http_head *head, const char *name)
{
    const struct http_field *field = http_head_find(head, slice_of(name));
    return field ? field->value : slice_of("");
}

static void remove_where(struct http_head *head, struct slice name,
                         bool (*is_same)(struct slice, struct slice))
{
    size_t kept = 0;
    while (kept < head->fields.count && !is_same(head->fields.items[kept].name, name))
        kept++;
    if (kept == head->fields.count)
        return;
    for (size_t i = kept + 1; i < head->fields.count; i++) {
        if (!is_same(head->fields.items[i].name, name))
            head->fields.items[kept++] = head->fields.items[i];
    }
    head->fields.count = kept;
    head->kinds = 0;
    ARRAY_EACH (field, head->fields)
        head->kinds |= KIND(field->kind);
}

void http_head_remove(struct http_head *head, struct slice name)
{
    remove_where(head, name, slice_equal_any_case);
}

void http_head_remove_alike(struct http_head *head, struct slice name)
{
    remove_where(head, name, http_names_are_alike);
}

static bool is_optional_and_matches(struct slice name, struct slice pattern)
{
    return http_name_matches(pattern, name) && !slice_is_any_case(name, "host") &&
           !slice_is_any_case(name, "content-length");
}

void http_head_remove_matching(struct http_head *head, struct slice pattern)
{
    remove_where(head, pattern, is_optional_and_matches);
}

void http_head_remove_kinds(struct http_head *head, unsigned kinds)
{
    if (!(head->kinds & kinds))
        return;
    size_t kept = 0;
    ARRAY_EACH (field, head->fields) {
        if (!(KIND(field->kind) & kinds))
            head->fields.items[kept++] = *field;
    }
    head->fields.count = kept;
    head->kinds &= ~kinds;
}

bool http_head_reserve(struct http_head *head, size_t extra, struct arena *arena)
{
    struct http_field *fields = arena_take(arena, (head->fields.count + extra) * sizeof *fields);
    if (!fields)
        return false;
    if (head->fields.count > 0)
        memcpy(fields, head->fields.items, head->fields.count * sizeof *fields);
    head->fields.items = fields;
    return true;
}

bool http_head_add_with_defaults(struct http_head *head, const struct http_field *fields,
                                 size_t count, const struct http_field *defaults,
                                 size_t default_count, struct arena *arena)
{
    if (!http_head_reserve(head, default_count + count, arena))
        return false;
    const struct http_head given = {.fields = {(struct http_field *)fields, count}};
    for (size_t i = 0; i < default_count; i++) {
        if (!http_head_find(&given, defaults[i].name))
            http_head_add(head, defaults[i]);
    }
    ARRAY_EACH (field, given.fields)
        http_head_add(head, *field);
    return true;
}

void http_head_append(struct http_head *head, const char *name, struct slice value,
                      struct arena *arena)
{
    if (http_head_reserve(head, 1, arena))
        http_head_add(head, (struct http_field){slice_of(name), value, .kind = FIELD_OTHER});
}

static char *move_to(char *storage, struct slice *bytes)
{
    if (bytes->length > 0)
        memcpy(storage, bytes->data, bytes->length);
    bytes->data = storage;
    return storage + bytes->length;
}

bool http_head_move_to_arena(struct http_head *head, size_t extra, struct arena *arena)
{
    size_t size =
        head->method.length + head->target.length + head->reason.length + head->upgrade.length;
    ARRAY_EACH (field, head->fields)
        size += field->name.length + field->value.length;
    char *storage = arena_take(arena, size);
    if (!storage || !http_head_reserve(head, extra, arena))
        return false;
    storage = move_to(move_to(storage, &head->method), &head->target);
    storage = move_to(move_to(storage, &head->reason), &head->upgrade);
    ARRAY_EACH (field, head->fields)
        storage = move_to(move_to(storage, &field->name), &field->value);
    return true;
}

struct http_head *http_head_copy(const struct http_head *head, struct arena *arena)
{
    struct http_head *copy = arena_take(arena, sizeof *copy);
    if (!copy)
        return NULL;
    *copy = *head;
    return http_head_move_to_arena(copy, 0, arena) ? copy : NULL;
}

bool http_head_has_type(const struct http_head *head, const char *type)
{
    struct slice value = http_head_value(head, "Content-Type");
    return slice_is_any_case(slice_trim(slice_split(&value, ';')), type);
}

bool http_method_is_idempotent(struct slice method)
{
    return slice_is(method, "GET") || slice_is(method, "HEAD") || slice_is(method, "PUT") ||
           slice_is(method, "DELETE") || slice_is(method, "OPTIONS") || slice_is(method, "TRACE");
}

const char *http_status_reason(unsigned status)
{
    static const struct {
        unsigned status;
        const char *reason;
    } reasons[] = {
        {200, "OK"},
        {201, "Created"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {303, "See Other"},
        {304, "Not Modified"},
        {307, "Temporary Redirect"},
        {308, "Permanent Redirect"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {410, "Gone"},
        {412, "Precondition Failed"},
        {413, "Content Too Large"},
        {414, "URI Too Long"},
        {416, "Range Not Satisfiable"},
        {421, "Misdirected Request"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {507, "Insufficient Storage"},
        {508, "Loop Detected"},
    };
    for (size_t i = 0; i < LENGTH_OF(reasons); i++) {
        if (reasons[i].status == status)
            return reasons[i].reason;
    }
    return "";
}

void http_strip_trailers(struct http_head *trailers)
{
    http_head_remove_kinds(trailers, HOP_BY_HOP_KINDS | PROTECTED_KINDS);
}
