#include "http/h1/framing.h"

#include "http/list.h"

static bool parse_length(struct http_head *head, struct slice name, struct slice value)
{
    uint64_t length;
    if (!slice_to_number(value, &length))
        return http_head_reject(head, "the value is not a number of bytes", name);
    if (head->framing == BODY_SIZED && head->content_length != length)
        return http_head_reject(head, "it is given twice, with different values", name);
    head->framing = BODY_SIZED;
    head->content_length = length;
    return true;
}

static bool parse_coding(struct http_head *head, struct slice name, struct slice coding)
{
    if (!slice_is_any_case(coding, "chunked"))
        return http_head_reject(head, "only the coding chunked is supported", name);
    if (head->framing == BODY_CHUNKED)
        return http_head_reject(head, "chunked is given twice", name);
    head->framing = BODY_CHUNKED;
    return true;
}

bool http_read_request_framing(struct http_head *request)
{
    if (!(request->kinds & FRAMING_KINDS))
        return true;
    if ((request->kinds & FRAMING_KINDS) == FRAMING_KINDS)
        return http_head_reject(request, "it is given beside Transfer-Encoding",
                                slice_of("Content-Length"));
    ARRAY_EACH (field, request->fields) {
        if (field->kind == FIELD_CONTENT_LENGTH &&
            !parse_length(request, field->name, field->value))
            return false;
        if (field->kind != FIELD_TRANSFER_ENCODING)
            continue;
        if (request->minor_version == 0)
            return http_head_reject(request, "it is not allowed in HTTP/1.0", field->name);
        if (!parse_coding(request, field->name, field->value))
            return false;
    }
    return true;
}

/* Old servers say "identity" for no coding at all (RFC 2616, 3.6). */
static bool read_codings(struct http_head *response)
{
    struct http_list codings = http_list_named(response, "Transfer-Encoding");
    for (struct slice coding; http_list_next(&codings, &coding);) {
        if (slice_is_any_case(coding, "identity"))
            response->is_framing_ambiguous = true;
        else if (!parse_coding(response, codings.name, coding))
            return false;
    }
    return true;
}

/* A list of equal values counts as one (RFC 9110, 8.6). */
static bool read_lengths(struct http_head *response)
{
    ARRAY_EACH (field, response->fields) {
        if (field->kind != FIELD_CONTENT_LENGTH)
            continue;
        struct slice rest = field->value;
        do {
            if (!parse_length(response, field->name, slice_trim(slice_split(&rest, ','))))
                return false;
        } while (rest.length > 0);
    }
    return true;
}

/* A response with this status never has a body. But unless the status is 304, a server that sent a
 * coding or a length may send a body anyway, which would be mistaken for the next response. */
static void read_framing_without_body(struct http_head *response)
{
    if (!read_lengths(response)) {
        http_head_remove_kinds(response, KIND(FIELD_CONTENT_LENGTH));
        response->fault = (struct http_fault){0};
        response->is_framing_ambiguous = true;
    }
    bool announces_body =
        (response->kinds & KIND(FIELD_TRANSFER_ENCODING)) || response->content_length > 0;
    response->is_framing_ambiguous |= announces_body && response->status != 304;
    response->framing = BODY_NONE;
}

bool http_read_response_framing(struct http_head *response)
{
    if (!http_status_has_body(response->status)) {
        read_framing_without_body(response);
        return true;
    }
    if (response->kinds & KIND(FIELD_TRANSFER_ENCODING)) {
        if (!read_codings(response))
            return false;
        response->is_framing_ambiguous |= response->framing != BODY_CHUNKED ||
                                          response->minor_version == 0 ||
                                          (response->kinds & KIND(FIELD_CONTENT_LENGTH));
    }
    if (response->framing == BODY_CHUNKED) {
        /* Chunking overrides a length, which a proxy must then remove (RFC 9112, 6.3). */
        http_head_remove_kinds(response, KIND(FIELD_CONTENT_LENGTH));
        return true;
    }
    response->framing = BODY_UNTIL_CLOSE;
    return read_lengths(response);
}
