#include "http/block.h"

#include <endian.h>

#include "http/hop.h"
#include "http/syntax.h"

void http_block_add(struct text *block, struct slice name, struct slice value)
{
    uint32_t lengths[] = {htole32(name.length), htole32(value.length)};
    text_add(block, (struct slice){(const char *)lengths, sizeof lengths});
    text_add(block, name);
    text_add(block, value);
}

void http_block_end(struct text *block)
{
    http_block_add(block, slice_of(""), slice_of(""));
}

bool http_block_next(struct slice *rest, struct http_field *field)
{
    uint32_t lengths[2];
    if (rest->length < sizeof lengths)
        return false;
    memcpy(lengths, rest->data, sizeof lengths);
    *rest = slice_from(*rest, sizeof lengths);
    field->name = (struct slice){rest->data, MIN(le32toh(lengths[0]), rest->length)};
    *rest = slice_from(*rest, field->name.length);
    field->value = (struct slice){rest->data, MIN(le32toh(lengths[1]), rest->length)};
    *rest = slice_from(*rest, field->value.length);
    field->kind = http_field_kind_of(field->name);
    return field->name.length > 0;
}

struct reading {
    struct http_head *head;
    struct text *cookies; /* NULL unless it is a request */
    struct http_field *cookie;
    struct slice scheme;
    struct slice authority;
};

/* nghttp2 has seen to their order, and that none is repeated, missing or out of place. */
static bool read_pseudo_field(struct reading *reading, struct http_field field)
{
    uint64_t status;
    if (slice_is(field.name, ":method"))
        reading->head->method = field.value;
    else if (slice_is(field.name, ":path"))
        reading->head->target = field.value;
    else if (slice_is(field.name, ":scheme"))
        reading->scheme = field.value;
    else if (slice_is(field.name, ":authority"))
        reading->authority = field.value;
    else if (slice_is(field.name, ":status") && slice_to_number(field.value, &status) &&
             status < 1000)
        reading->head->status = status;
    else
        return false;
    return true;
}

static void join_cookie(struct reading *reading, struct slice crumb)
{
    /* A value that ended in "; " would be malformed in HTTP/2. */
    if (crumb.length == 0)
        return;
    if (reading->cookie->value.length == 0) {
        reading->cookie->value = crumb;
        return;
    }
    if (reading->cookies->length == 0)
        text_add(reading->cookies, reading->cookie->value);
    text_add_string(reading->cookies, "; ");
    text_add(reading->cookies, crumb);
    reading->cookie->value = text_slice(reading->cookies);
}

static enum http_parse_status read_field(struct reading *reading, struct http_field field)
{
    struct http_head *head = reading->head;
    if (!http_is_token(field.name) || http_value_length(field.value) != field.value.length)
        return HTTP_MALFORMED;
    if (field.kind == FIELD_CONTENT_LENGTH) {
        if (head->framing == BODY_SIZED || !slice_to_number(field.value, &head->content_length))
            return HTTP_MALFORMED;
        head->framing = BODY_SIZED;
    }
    head->accepts_trailers |= field.kind == FIELD_TE;
    if (KIND(field.kind) & HOP_BY_HOP_KINDS)
        return HTTP_COMPLETE;
    if (field.kind == FIELD_COOKIE && reading->cookie) {
        join_cookie(reading, field.value);
        return reading->cookies->failed ? HTTP_HEAD_TOO_LARGE : HTTP_COMPLETE;
    }
    if (head->fields.count == HTTP_MOST_FIELDS)
        return HTTP_HEAD_TOO_LARGE;
    if (field.kind == FIELD_COOKIE && reading->cookies)
        reading->cookie = &head->fields.items[head->fields.count];
    http_head_add(head, field);
    return HTTP_COMPLETE;
}

static void put_host_first(struct http_head *head, struct slice host)
{
    memmove(head->fields.items + 1, head->fields.items,
            head->fields.count++ * sizeof *head->fields.items);
    head->fields.items[0] = (struct http_field){SLICE("host"), host, .kind = FIELD_HOST};
    head->kinds |= KIND(FIELD_HOST);
}

static enum http_parse_status settle_request(const struct reading *reading)
{
    struct http_head *head = reading->head;
    const struct http_field *host = http_head_find_kind(head, FIELD_HOST);
    if (host && reading->authority.data && !slice_equal_any_case(host->value, reading->authority))
        return HTTP_MALFORMED;
    if (!host && reading->authority.data)
        put_host_first(head, reading->authority);
    if (slice_is(head->method, "CONNECT") && reading->authority.length > 0)
        head->target = reading->authority;
    else if ((!slice_is_any_case(reading->scheme, "https") &&
              !slice_is_any_case(reading->scheme, "http")) ||
             (!slice_starts_with(head->target, "/") && !slice_is(head->target, "*")))
        return HTTP_MALFORMED;
    if (head->target.length > HTTP_LONGEST_TARGET)
        return HTTP_TARGET_TOO_LONG;
    return http_is_token(head->method) && http_target_length(head->target) == head->target.length &&
                   http_settle_target(head, NULL)
               ? HTTP_COMPLETE
               : HTTP_MALFORMED;
}

enum http_parse_status http_block_parse(struct slice *input, enum http_block_role role,
                                        struct http_parsed *parsed, struct text *cookies)
{
    struct http_head *head = &parsed->head;
    *head =
        (struct http_head){.fields.items = parsed->fields, .minor_version = 1, .is_http2 = true};
    struct reading reading = {head, .cookies = role == BLOCK_OF_REQUEST ? cookies : NULL};
    if (reading.cookies)
        text_clear(cookies);
    for (struct http_field field; http_block_next(input, &field);) {
        enum http_parse_status status = field.name.data[0] != ':' ? read_field(&reading, field)
                                        : read_pseudo_field(&reading, field) ? HTTP_COMPLETE
                                                                             : HTTP_MALFORMED;
        if (status != HTTP_COMPLETE)
            return status;
    }
    if (role == BLOCK_OF_REQUEST)
        return head->status == 0 ? settle_request(&reading) : HTTP_MALFORMED;
    if (role == BLOCK_OF_TRAILERS) {
        http_strip_trailers(head);
        return HTTP_COMPLETE;
    }
    head->reason = slice_of(http_status_reason(head->status));
    return head->status >= 100 && head->status != 101 ? HTTP_COMPLETE : HTTP_MALFORMED;
}
