/* Parses a block of HTTP/2 fields and enforces RFC 9113, 8.2 and 8.3. nghttp2's own checks are
 * turned off: its newer versions would end the whole connection for one bad message, and no version
 * says which rule was broken. */
#include "http/grpc.h"
#include "http/h2/block.h"
#include "http/syntax.h"
#include "http/target.h"

static const struct slice pseudo_names[PSEUDO_FIELD_COUNT] = {
    [PSEUDO_METHOD] = SLICE(":method"),       [PSEUDO_SCHEME] = SLICE(":scheme"),
    [PSEUDO_AUTHORITY] = SLICE(":authority"), [PSEUDO_PATH] = SLICE(":path"),
    [PSEUDO_STATUS] = SLICE(":status"),
};

struct block_parser {
    struct http_head *head;
    enum http_block_role role;
    struct text *cookies;
    struct http_field *cookie;               /* the request's first Cookie field */
    struct slice pseudo[PSEUDO_FIELD_COUNT]; /* empty where there is none */
    struct slice padded_name;                /* of a field that had spaces around its value */
    bool has_regular_field;
    bool is_too_large;
};

static bool reject_pseudo(struct block_parser *parser, enum http_pseudo_field which,
                          const char *rule)
{
    return http_head_reject(parser->head, rule, pseudo_names[which]);
}

static bool read_pseudo_field(struct block_parser *parser, struct http_field field)
{
    enum http_pseudo_field which = 0;
    while (which < PSEUDO_FIELD_COUNT && !slice_equal(field.name, pseudo_names[which]))
        which++;
    if (which == PSEUDO_FIELD_COUNT ||
        parser->role != (which == PSEUDO_STATUS ? BLOCK_OF_RESPONSE : BLOCK_OF_REQUEST))
        return http_head_reject(parser->head, "this pseudo-header is not allowed here", field.name);
    if (parser->has_regular_field)
        return reject_pseudo(parser, which, "it comes after a regular field");
    if (parser->pseudo[which].length > 0)
        return reject_pseudo(parser, which, "it is given twice");
    if (field.value.length == 0)
        return reject_pseudo(parser, which, "the value is empty");
    parser->pseudo[which] = field.value;
    parser->head->never_indexed_pseudo_fields |= field.is_never_indexed << which;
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
    return field->kind == FIELD_PROXY_HOP && !slice_is(field->name, "proxy-connection")
               ? NULL
               : "HTTP/2 does not allow this field";
}

static bool reject_too_large(struct block_parser *parser, const char *rule, struct slice name)
{
    parser->is_too_large = true;
    return http_head_reject(parser->head, rule, name);
}

static bool join_cookie(struct block_parser *parser, struct http_field crumb)
{
    struct http_field *cookie = parser->cookie;
    cookie->is_never_indexed |= crumb.is_never_indexed;
    /* A value that ended in "; " would be malformed in HTTP/2. */
    if (crumb.value.length == 0)
        return true;
    if (cookie->value.length == 0) {
        cookie->value = crumb.value;
        return true;
    }
    if (parser->cookies->length == 0)
        text_add(parser->cookies, cookie->value);
    text_add_string(parser->cookies, "; ");
    text_add(parser->cookies, crumb.value);
    cookie->value = text_slice(parser->cookies);
    return !parser->cookies->failed ||
           reject_too_large(parser, "there is no memory for the value", crumb.name);
}

static bool read_length(struct http_head *head, struct http_field field)
{
    if (head->framing == BODY_SIZED)
        return http_head_reject(head, "it is given twice", field.name);
    head->framing = BODY_SIZED;
    return slice_to_number(field.value, &head->content_length) ||
           http_head_reject(head, "the value is not a number", field.name);
}

static bool read_regular_field(struct block_parser *parser, struct http_field field)
{
    struct http_head *head = parser->head;
    parser->has_regular_field = true;
    const char *rule = rule_broken_by(&field);
    if (rule)
        return http_head_reject(head, rule, field.name);
    if (http_is_padded(field.value)) {
        parser->padded_name = field.name;
        field.value = slice_trim(field.value);
    }
    if (field.kind == FIELD_CONTENT_LENGTH && !read_length(head, field))
        return false;
    head->accepts_trailers |= field.kind == FIELD_TE;
    if (KIND(field.kind) & HOP_BY_HOP_KINDS)
        return true;
    if (field.kind == FIELD_COOKIE && parser->cookie)
        return join_cookie(parser, field);
    if (head->fields.count == HTTP_MAX_FIELDS)
        return reject_too_large(parser, "there are more than 256 fields", slice_of(""));
    if (field.kind == FIELD_COOKIE && parser->role == BLOCK_OF_REQUEST)
        parser->cookie = &head->fields.items[head->fields.count];
    http_head_add(head, field);
    return true;
}

static bool validate_host(struct block_parser *parser)
{
    struct http_head *head = parser->head;
    struct slice authority = parser->pseudo[PSEUDO_AUTHORITY];
    const struct http_field *host = http_head_find_kind(head, FIELD_HOST);
    if (authority.length == 0)
        return (host && host->value.length > 0) ||
               reject_pseudo(parser, PSEUDO_AUTHORITY, "it is missing");
    if (host)
        return slice_equal_any_case(host->value, authority) ||
               http_head_reject(head, "it differs from :authority", host->name);
    memmove(head->fields.items + 1, head->fields.items,
            head->fields.count++ * sizeof *head->fields.items);
    head->fields.items[0] = (struct http_field){
        SLICE("host"), authority, FIELD_HOST, http_pseudo_is_never_indexed(head, PSEUDO_AUTHORITY)};
    head->kinds |= KIND(FIELD_HOST);
    return true;
}

static bool validate_connect(struct block_parser *parser)
{
    const struct slice *pseudo = parser->pseudo;
    parser->head->target = pseudo[PSEUDO_AUTHORITY];
    if (pseudo[PSEUDO_SCHEME].length > 0 || pseudo[PSEUDO_PATH].length > 0)
        return reject_pseudo(parser, pseudo[PSEUDO_PATH].length > 0 ? PSEUDO_PATH : PSEUDO_SCHEME,
                             "it is not allowed with CONNECT");
    return pseudo[PSEUDO_AUTHORITY].length > 0 ||
           reject_pseudo(parser, PSEUDO_AUTHORITY, "it is missing");
}

static bool validate_path(struct block_parser *parser)
{
    struct slice scheme = parser->pseudo[PSEUDO_SCHEME];
    struct slice path = parser->head->target = parser->pseudo[PSEUDO_PATH];
    if (scheme.length == 0 || path.length == 0)
        return reject_pseudo(parser, path.length == 0 ? PSEUDO_PATH : PSEUDO_SCHEME,
                             "it is missing");
    if (!slice_is_any_case(scheme, "https") && !slice_is_any_case(scheme, "http"))
        return reject_pseudo(parser, PSEUDO_SCHEME, "the value is neither http nor https");
    if (path.data[0] != '/' && !slice_is(path, "*"))
        return reject_pseudo(parser, PSEUDO_PATH, "the value does not start with a slash");
    return http_target_length(path) == path.length ||
           reject_pseudo(parser, PSEUDO_PATH, "the value holds a space or a control character");
}

/* gRPC may send spaces around a value, and lets a receiver strip them. In any other request they
 * are an error. */
static bool check_padding(struct block_parser *parser)
{
    return parser->padded_name.length == 0 ||
           (parser->role == BLOCK_OF_REQUEST && grpc_has_content_type(parser->head)) ||
           http_head_reject(parser->head, "the value starts or ends with a space",
                            parser->padded_name);
}

static bool validate_request(struct block_parser *parser)
{
    struct http_head *head = parser->head;
    head->method = parser->pseudo[PSEUDO_METHOD];
    if (!http_is_token(head->method))
        return reject_pseudo(parser, PSEUDO_METHOD,
                             head->method.length > 0 ? "the value is not a token"
                                                     : "it is missing");
    return check_padding(parser) &&
           (slice_is(head->method, "CONNECT") ? validate_connect(parser) : validate_path(parser)) &&
           validate_host(parser) && http_normalize_target(head, NULL);
}

static bool validate_response(struct block_parser *parser)
{
    struct slice digits = parser->pseudo[PSEUDO_STATUS];
    uint64_t status;
    if (digits.length == 0)
        return reject_pseudo(parser, PSEUDO_STATUS, "it is missing");
    if (digits.length != 3 || !slice_to_number(digits, &status) || status < 100)
        return reject_pseudo(parser, PSEUDO_STATUS, "the value is not a number from 100 to 999");
    parser->head->status = status;
    parser->head->reason = slice_of(http_status_reason(status));
    return status != 101 || reject_pseudo(parser, PSEUDO_STATUS, "HTTP/2 has no status 101");
}

static bool validate(struct block_parser *parser)
{
    if (parser->role == BLOCK_OF_REQUEST)
        return validate_request(parser);
    if (parser->role == BLOCK_OF_RESPONSE)
        return validate_response(parser);
    http_strip_trailers(parser->head);
    return parser->role == BLOCK_OF_RESPONSE_TRAILERS || check_padding(parser);
}

enum http_parse_status http_block_parse(struct slice *input, enum http_block_role role,
                                        struct http_parsed *parsed, struct text *cookies)
{
    struct http_head *head = &parsed->head;
    *head =
        (struct http_head){.fields.items = parsed->fields, .minor_version = 1, .is_http2 = true};
    struct block_parser parser = {head, role, .cookies = cookies};
    if (role == BLOCK_OF_REQUEST)
        text_clear(cookies);
    for (struct http_field field; http_block_next(input, &field);) {
        if (!(field.name.data[0] == ':' ? read_pseudo_field(&parser, field)
                                        : read_regular_field(&parser, field)))
            return parser.is_too_large ? HTTP_HEAD_TOO_LARGE : HTTP_MALFORMED;
    }
    if (parser.pseudo[PSEUDO_PATH].length > HTTP_MAX_TARGET) {
        reject_pseudo(&parser, PSEUDO_PATH, "the value is longer than 16 KiB");
        return HTTP_TARGET_TOO_LONG;
    }
    return validate(&parser) ? HTTP_COMPLETE : HTTP_MALFORMED;
}
