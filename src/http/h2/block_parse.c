/* The rules of RFC 9113, 8.2 and 8.3. nghttp2 checks none of them for us: its newer versions would
 * end the whole connection for one bad message, and none says which rule was broken. */
#include "http/grpc.h"
#include "http/h1/hop.h"
#include "http/h2/block.h"
#include "http/syntax.h"

static const struct slice pseudo_names[PSEUDO_FIELD_COUNT] = {
    [PSEUDO_METHOD] = SLICE(":method"),       [PSEUDO_SCHEME] = SLICE(":scheme"),
    [PSEUDO_AUTHORITY] = SLICE(":authority"), [PSEUDO_PATH] = SLICE(":path"),
    [PSEUDO_STATUS] = SLICE(":status"),
};

struct reading {
    struct http_head *head;
    enum http_block_role role;
    struct text *cookies;
    struct http_field *cookie;               /* the first one of a request */
    struct slice pseudo[PSEUDO_FIELD_COUNT]; /* empty where there is none */
    struct slice padded_name;                /* of a field that had spaces around its value */
    bool has_regular_field;
    bool is_too_large;
};

static bool refuse_pseudo(struct reading *reading, enum http_pseudo_field which, const char *rule)
{
    return http_head_refuse(reading->head, rule, pseudo_names[which]);
}

static bool read_pseudo_field(struct reading *reading, struct http_field field)
{
    enum http_pseudo_field which = 0;
    while (which < PSEUDO_FIELD_COUNT && !slice_equal(field.name, pseudo_names[which]))
        which++;
    if (which == PSEUDO_FIELD_COUNT ||
        reading->role != (which == PSEUDO_STATUS ? BLOCK_OF_RESPONSE : BLOCK_OF_REQUEST))
        return http_head_refuse(reading->head, "this pseudo-header is not allowed here",
                                field.name);
    if (reading->has_regular_field)
        return refuse_pseudo(reading, which, "it comes after a regular field");
    if (reading->pseudo[which].length > 0)
        return refuse_pseudo(reading, which, "it is given twice");
    if (field.value.length == 0)
        return refuse_pseudo(reading, which, "the value is empty");
    reading->pseudo[which] = field.value;
    reading->head->never_indexed_pseudo_fields |= field.is_never_indexed << which;
    return true;
}

static bool has_upper_case(struct slice name)
{
    for (size_t i = 0; i < name.length; i++) {
        if (name.data[i] >= 'A' && name.data[i] <= 'Z')
            return true;
    }
    return false;
}

/* The rule that a regular field breaks, or NULL. */
static const char *rule_broken_by(const struct http_field *field)
{
    if (!http_is_token(field->name))
        return "the name holds a character that is not allowed";
    if (has_upper_case(field->name))
        return "the name is not in lower case";
    if (http_value_length(field->value) != field->value.length)
        return "the value holds a control character";
    if (!(KIND(field->kind) & HOP_BY_HOP_KINDS))
        return NULL;
    if (field->kind == FIELD_TE)
        return slice_is_any_case(field->value, "trailers") ? NULL : "the value is not trailers";
    return field->kind == FIELD_FOR_A_PROXY && !slice_is(field->name, "proxy-connection")
               ? NULL
               : "HTTP/2 does not allow this field";
}

static bool refuse_size(struct reading *reading, const char *rule, struct slice name)
{
    reading->is_too_large = true;
    return http_head_refuse(reading->head, rule, name);
}

static bool join_cookie(struct reading *reading, struct http_field crumb)
{
    struct http_field *cookie = reading->cookie;
    cookie->is_never_indexed |= crumb.is_never_indexed;
    /* A value that ended in "; " would be malformed in HTTP/2. */
    if (crumb.value.length == 0)
        return true;
    if (cookie->value.length == 0) {
        cookie->value = crumb.value;
        return true;
    }
    if (reading->cookies->length == 0)
        text_add(reading->cookies, cookie->value);
    text_add_string(reading->cookies, "; ");
    text_add(reading->cookies, crumb.value);
    cookie->value = text_slice(reading->cookies);
    return !reading->cookies->failed ||
           refuse_size(reading, "there is no memory for the value", crumb.name);
}

static bool read_length(struct http_head *head, struct http_field field)
{
    if (head->framing == BODY_SIZED)
        return http_head_refuse(head, "it is given twice", field.name);
    head->framing = BODY_SIZED;
    return slice_to_number(field.value, &head->content_length) ||
           http_head_refuse(head, "the value is not a number", field.name);
}

static bool read_regular_field(struct reading *reading, struct http_field field)
{
    struct http_head *head = reading->head;
    reading->has_regular_field = true;
    const char *rule = rule_broken_by(&field);
    if (rule)
        return http_head_refuse(head, rule, field.name);
    if (http_is_padded(field.value)) {
        reading->padded_name = field.name;
        field.value = slice_trim(field.value);
    }
    if (field.kind == FIELD_CONTENT_LENGTH && !read_length(head, field))
        return false;
    head->accepts_trailers |= field.kind == FIELD_TE;
    if (KIND(field.kind) & HOP_BY_HOP_KINDS)
        return true;
    if (field.kind == FIELD_COOKIE && reading->cookie)
        return join_cookie(reading, field);
    if (head->fields.count == HTTP_MOST_FIELDS)
        return refuse_size(reading, "there are more than 256 fields", slice_of(""));
    if (field.kind == FIELD_COOKIE && reading->role == BLOCK_OF_REQUEST)
        reading->cookie = &head->fields.items[head->fields.count];
    http_head_add(head, field);
    return true;
}

static bool settle_host(struct reading *reading)
{
    struct http_head *head = reading->head;
    struct slice authority = reading->pseudo[PSEUDO_AUTHORITY];
    const struct http_field *host = http_head_find_kind(head, FIELD_HOST);
    if (authority.length == 0)
        return (host && host->value.length > 0) ||
               refuse_pseudo(reading, PSEUDO_AUTHORITY, "it is missing");
    if (host)
        return slice_equal_any_case(host->value, authority) ||
               http_head_refuse(head, "it differs from :authority", host->name);
    memmove(head->fields.items + 1, head->fields.items,
            head->fields.count++ * sizeof *head->fields.items);
    head->fields.items[0] = (struct http_field){
        SLICE("host"), authority, FIELD_HOST, http_pseudo_is_never_indexed(head, PSEUDO_AUTHORITY)};
    head->kinds |= KIND(FIELD_HOST);
    return true;
}

static bool settle_connect(struct reading *reading)
{
    const struct slice *pseudo = reading->pseudo;
    reading->head->target = pseudo[PSEUDO_AUTHORITY];
    if (pseudo[PSEUDO_SCHEME].length > 0 || pseudo[PSEUDO_PATH].length > 0)
        return refuse_pseudo(reading, pseudo[PSEUDO_PATH].length > 0 ? PSEUDO_PATH : PSEUDO_SCHEME,
                             "it is not allowed with CONNECT");
    return pseudo[PSEUDO_AUTHORITY].length > 0 ||
           refuse_pseudo(reading, PSEUDO_AUTHORITY, "it is missing");
}

static bool settle_path(struct reading *reading)
{
    struct slice scheme = reading->pseudo[PSEUDO_SCHEME];
    struct slice path = reading->head->target = reading->pseudo[PSEUDO_PATH];
    if (scheme.length == 0 || path.length == 0)
        return refuse_pseudo(reading, path.length == 0 ? PSEUDO_PATH : PSEUDO_SCHEME,
                             "it is missing");
    if (!slice_is_any_case(scheme, "https") && !slice_is_any_case(scheme, "http"))
        return refuse_pseudo(reading, PSEUDO_SCHEME, "the value is neither http nor https");
    if (path.data[0] != '/' && !slice_is(path, "*"))
        return refuse_pseudo(reading, PSEUDO_PATH, "the value does not start with a slash");
    return http_target_length(path) == path.length ||
           refuse_pseudo(reading, PSEUDO_PATH, "the value holds a space or a control character");
}

/* gRPC sends spaces around a value, and lets a receiver strip them. No other request may. */
static bool check_padding(struct reading *reading)
{
    return reading->padded_name.length == 0 ||
           (reading->role == BLOCK_OF_REQUEST && grpc_is_spoken_in(reading->head)) ||
           http_head_refuse(reading->head, "the value starts or ends with a space",
                            reading->padded_name);
}

static bool settle_request(struct reading *reading)
{
    struct http_head *head = reading->head;
    head->method = reading->pseudo[PSEUDO_METHOD];
    if (!http_is_token(head->method))
        return refuse_pseudo(reading, PSEUDO_METHOD,
                             head->method.length > 0 ? "the value is not a token"
                                                     : "it is missing");
    return check_padding(reading) &&
           (slice_is(head->method, "CONNECT") ? settle_connect(reading) : settle_path(reading)) &&
           settle_host(reading) && http_settle_target(head, NULL);
}

static bool settle_response(struct reading *reading)
{
    struct slice digits = reading->pseudo[PSEUDO_STATUS];
    uint64_t status;
    if (digits.length == 0)
        return refuse_pseudo(reading, PSEUDO_STATUS, "it is missing");
    if (digits.length != 3 || !slice_to_number(digits, &status) || status < 100)
        return refuse_pseudo(reading, PSEUDO_STATUS, "the value is not a number from 100 to 999");
    reading->head->status = status;
    reading->head->reason = slice_of(http_status_reason(status));
    return status != 101 || refuse_pseudo(reading, PSEUDO_STATUS, "HTTP/2 has no status 101");
}

static bool settle(struct reading *reading)
{
    if (reading->role == BLOCK_OF_REQUEST)
        return settle_request(reading);
    if (reading->role == BLOCK_OF_RESPONSE)
        return settle_response(reading);
    http_strip_trailers(reading->head);
    return reading->role == BLOCK_OF_RESPONSE_TRAILERS || check_padding(reading);
}

enum http_parse_status http_block_parse(struct slice *input, enum http_block_role role,
                                        struct http_parsed *parsed, struct text *cookies)
{
    struct http_head *head = &parsed->head;
    *head =
        (struct http_head){.fields.items = parsed->fields, .minor_version = 1, .is_http2 = true};
    struct reading reading = {head, role, .cookies = cookies};
    if (role == BLOCK_OF_REQUEST)
        text_clear(cookies);
    for (struct http_field field; http_block_next(input, &field);) {
        if (!(field.name.data[0] == ':' ? read_pseudo_field(&reading, field)
                                        : read_regular_field(&reading, field)))
            return reading.is_too_large ? HTTP_HEAD_TOO_LARGE : HTTP_MALFORMED;
    }
    if (reading.pseudo[PSEUDO_PATH].length > HTTP_LONGEST_TARGET) {
        refuse_pseudo(&reading, PSEUDO_PATH, "the value is longer than 16 KiB");
        return HTTP_TARGET_TOO_LONG;
    }
    return settle(&reading) ? HTTP_COMPLETE : HTTP_MALFORMED;
}
