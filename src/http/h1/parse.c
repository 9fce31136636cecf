#include "http/h1/parse.h"

#include "http/h1/framing.h"
#include "http/syntax.h"

#define MAX_BLANK_LINES 8

/* Once `status` is no longer HTTP_COMPLETE, every step below does nothing. */
struct cursor {
    struct slice rest;
    struct http_head *head;
    enum http_parse_status status;
    bool is_response;  /* a response is parsed leniently */
    bool needs_cr;     /* a bare LF is not accepted as a line ending */
    bool needs_repair; /* some value is folded, or holds a control character */
};

static void stop(struct cursor *at, enum http_parse_status status, const char *rule,
                 struct slice field)
{
    if (at->status == HTTP_COMPLETE) {
        at->status = status;
        at->head->fault = (struct http_fault){rule, field};
    }
    at->rest.length = 0;
}

/* Stops as malformed if the next byte breaks the rule, or as incomplete if there is no next
 * byte. */
static void stop_in_field(struct cursor *at, const char *rule, struct slice field)
{
    stop(at, at->rest.length == 0 ? HTTP_INCOMPLETE : HTTP_MALFORMED, rule, field);
}

static void stop_unexpected(struct cursor *at, const char *rule)
{
    stop_in_field(at, rule, slice_of(""));
}

static struct slice consume(struct cursor *at, size_t length)
{
    struct slice taken = {at->rest.data, length};
    at->rest = slice_from(at->rest, length);
    return taken;
}

static bool next_is(const struct cursor *at, char c)
{
    return at->rest.length > 0 && at->rest.data[0] == c;
}

static bool next_is_digit(const struct cursor *at)
{
    return at->rest.length > 0 && at->rest.data[0] >= '0' && at->rest.data[0] <= '9';
}

static bool skip(struct cursor *at, char c)
{
    return consume(at, next_is(at, c)).length > 0;
}

static bool skip_blanks(struct cursor *at)
{
    size_t before = at->rest.length;
    while (skip(at, ' ') || skip(at, '\t'))
        continue;
    return at->rest.length < before;
}

static unsigned read_digit(struct cursor *at, const char *rule)
{
    if (next_is_digit(at))
        return consume(at, 1).data[0] - '0';
    stop_unexpected(at, rule);
    return 0;
}

static bool at_line_end(const struct cursor *at)
{
    return next_is(at, '\r') || next_is(at, '\n');
}

/* `rule` is reported if the line does not end here. */
static void expect_line_end(struct cursor *at, const char *rule, struct slice field)
{
    bool has_cr = skip(at, '\r');
    if (!has_cr && at->needs_cr && next_is(at, '\n'))
        stop_in_field(at, "a line of the trailers ends in LF without CR", field);
    else if (!skip(at, '\n'))
        stop_in_field(at, has_cr ? "a CR is not followed by LF" : rule, field);
}

static void skip_blank_lines(struct cursor *at)
{
    for (int blank = 0; blank < MAX_BLANK_LINES && at_line_end(at); blank++)
        expect_line_end(at, NULL, slice_of(""));
}

static void read_request_line(struct cursor *at)
{
    static const char bad_version[] = "the request line does not end with HTTP/1.0 or HTTP/1.1";
    struct http_head *head = at->head;
    skip_blank_lines(at);
    head->method = consume(at, http_token_length(at->rest));
    if (head->method.length == 0 || !skip(at, ' '))
        stop_unexpected(at, "the request line does not start with a method and a space");
    head->target = consume(at, http_target_length(at->rest));
    if (head->target.length > HTTP_MAX_TARGET)
        stop(at, HTTP_TARGET_TOO_LONG, "the target is longer than 16 KiB", slice_of(""));
    if (head->target.length == 0 || !skip(at, ' '))
        stop_unexpected(at, at_line_end(at) ? bad_version
                                            : "the target is empty or holds a control character");
    for (const char *c = "HTTP/1."; *c; c++) {
        if (!skip(at, *c))
            stop_unexpected(at, bad_version);
    }
    head->minor_version = read_digit(at, bad_version) > 0;
    expect_line_end(at, bad_version, slice_of(""));
}

/* Whether the next byte of a response is a control character that a space can replace. */
static bool at_replaceable_control(const struct cursor *at)
{
    bool is_line_end = next_is(at, '\n') ||
                       (next_is(at, '\r') && (at->rest.length == 1 || at->rest.data[1] == '\n'));
    return !is_line_end && at->is_response && at->rest.length > 0 && !next_is(at, '\0');
}

/* Reads a field's value or a reason phrase, including the spaces around it. */
static struct slice read_rest_of_line(struct cursor *at)
{
    const char *start = at->rest.data;
    consume(at, http_value_length(at->rest));
    while (at_replaceable_control(at)) {
        at->needs_repair = true;
        at->head->is_framing_ambiguous |= next_is(at, '\r'); /* it may be meant as a line end */
        consume(at, 1);
        consume(at, http_value_length(at->rest));
    }
    return slice_between(start, at->rest.data);
}

/* Another major version, which some gateways copy from their own backend, is read as HTTP/1.0. */
static void read_response_version(struct cursor *at)
{
    static const char rule[] = "the status line does not start with a version of HTTP";
    if (slice_starts_with(at->rest, "HTTP/1.1 ")) {
        consume(at, strlen("HTTP/1.1"));
        at->head->minor_version = 1;
        skip_blanks(at);
        return;
    }
    for (const char *c = "HTTP/"; *c; c++) {
        if (!skip(at, *c) && !skip(at, (char)(*c | 0x20)))
            stop_unexpected(at, rule);
    }
    unsigned major = read_digit(at, rule);
    unsigned minor = skip(at, '.') ? read_digit(at, rule) : 0;
    at->head->minor_version = major == 1 && minor > 0;
    if (!skip_blanks(at))
        stop_unexpected(at, rule);
}

static void read_status_line(struct cursor *at)
{
    static const char rule[] = "the status is not a number from 100 to 999";
    struct http_head *head = at->head;
    skip_blank_lines(at);
    read_response_version(at);
    for (int i = 0; i < 3; i++)
        head->status = head->status * 10 + read_digit(at, rule);
    if (head->status < 100 || next_is_digit(at))
        stop(at, HTTP_MALFORMED, rule, slice_of(""));
    if (next_is(at, '.')) /* a substatus of IIS, as in 401.2 */
        consume(at, http_target_length(at->rest));
    head->reason = slice_trim(read_rest_of_line(at));
    expect_line_end(at, "the reason phrase holds a NUL", slice_of(""));
}

static struct slice read_value(struct cursor *at, struct slice name)
{
    /* Nearly every value is clean, and ends in CR LF. */
    struct slice value = {at->rest.data, http_value_length(at->rest)};
    if (slice_starts_with(slice_from(at->rest, value.length), "\r\n")) {
        consume(at, value.length + strlen("\r\n"));
        return value;
    }
    value = read_rest_of_line(at);
    expect_line_end(
        at, next_is(at, '\0') ? "the value holds a NUL" : "the value holds a control character",
        name);
    return value;
}

/* A line that starts with a space continues the previous field (RFC 9112, 5.2). If a response has
 * no previous field, the line is ignored (2.2). */
static void read_folded_line(struct cursor *at, struct http_field *field)
{
    struct slice name = field ? field->name : slice_of("");
    if (!at->is_response) {
        stop_in_field(at,
                      field ? "the value is folded over two lines"
                            : "the first field starts with a space",
                      name);
        return;
    }
    struct slice more = read_value(at, name);
    if (field)
        field->value = slice_between(field->value.data, more.data + more.length);
    at->head->is_framing_ambiguous |= !field;
    at->needs_repair = true;
}

/* Handles a line that does not start with a token and a colon; `token` has already been consumed.
 * Returns whether the line still counts as a field. In a response, spaces before the colon are
 * dropped (RFC 9112, 5.1). So is a field whose name is one word but not a token, since no client
 * could use it. */
static bool read_odd_name(struct cursor *at, struct slice token, const struct http_field *previous)
{
    struct slice line = {token.data, token.length + at->rest.length};
    struct slice name = {line.data, slice_length_before(line, ":\r\n")};
    consume(at, name.length - token.length);
    if (!next_is(at, ':')) {
        /* The line itself is not shown, since it may be the tail of a secret. */
        stop_in_field(at, previous ? "the line after it has no colon" : "a line has no colon",
                      previous ? previous->name : slice_of(""));
        return false;
    }
    bool is_token_and_spaces = token.length > 0 && slice_trim(name).length == token.length;
    bool is_one_word = name.length > 0 && http_target_length(name) == name.length;
    if (!at->is_response || !(is_token_and_spaces || is_one_word)) {
        stop_in_field(at,
                      is_token_and_spaces ? "there is a space before the colon"
                      : name.length > 0   ? "the name holds a character that is not allowed"
                                          : "a field has no name",
                      is_token_and_spaces ? token : name);
        return false;
    }
    skip(at, ':');
    at->head->is_framing_ambiguous |= (KIND(http_field_kind_of(token)) & FRAMING_KINDS) != 0;
    if (!is_token_and_spaces)
        read_value(at, name);
    return is_token_and_spaces;
}

static void read_fields(struct cursor *at)
{
    struct http_head *head = at->head;
    struct http_field *field = NULL; /* the field on the previous line */
    while (at->rest.length > 0 && !at_line_end(at)) {
        struct slice name = consume(at, http_token_length(at->rest));
        if (name.length == 0 && (next_is(at, ' ') || next_is(at, '\t'))) {
            read_folded_line(at, field);
        } else if ((name.length == 0 || !skip(at, ':')) && !read_odd_name(at, name, field)) {
            field = NULL;
        } else if (head->fields.count == HTTP_MAX_FIELDS) {
            stop(at, HTTP_HEAD_TOO_LARGE, "there are more than 256 fields", slice_of(""));
        } else {
            skip(at, ' ');
            field = &head->fields.items[head->fields.count++];
            *field = (struct http_field){name, slice_trim(read_value(at, name)),
                                         .kind = http_field_kind_of(name)};
            head->kinds |= KIND(field->kind);
        }
    }
    expect_line_end(at, NULL, slice_of(""));
}

/* Replaces each fold and each control character with one space, in place. The bytes that this frees
 * are filled with spaces, so that the same input can be parsed again. */
static struct slice repair(struct slice value)
{
    char *start = (char *)value.data;
    char *out = start;
    for (struct slice rest = value; rest.length > 0;) {
        struct slice line = slice_trim(slice_split(&rest, '\n'));
        if (out > start && line.length > 0)
            *out++ = ' ';
        for (size_t i = 0; i < line.length; i++)
            *out++ = http_value_length((struct slice){line.data + i, 1}) ? line.data[i] : ' ';
    }
    memset(out, ' ', start + value.length - out);
    return slice_trim(slice_between(start, out));
}

static void repair_values(struct http_head *head)
{
    if (head->status != 0)
        head->reason = repair(head->reason);
    ARRAY_EACH (field, head->fields) {
        if (http_value_length(field->value) == field->value.length)
            continue;
        head->is_framing_ambiguous |= (KIND(field->kind) & FRAMING_KINDS) != 0;
        field->value = repair(field->value);
    }
}

/* How requests, responses and trailers differ. Trailers have no first line and no framing. */
struct grammar {
    void (*read_first_line)(struct cursor *at);
    bool (*read_framing)(struct http_head *head);
    bool is_response;
    bool needs_cr;
};

static enum http_parse_status parse(struct slice *input, struct http_parsed *parsed,
                                    struct grammar grammar)
{
    struct http_head *head = &parsed->head;
    *head = (struct http_head){.fields.items = parsed->fields};
    struct cursor at = {.rest = {input->data, MIN(input->length, HTTP_MAX_HEAD)},
                        .head = head,
                        .is_response = grammar.is_response,
                        .needs_cr = grammar.needs_cr};
    if (grammar.read_first_line)
        grammar.read_first_line(&at);
    read_fields(&at);
    if (at.status == HTTP_INCOMPLETE && input->length >= HTTP_MAX_HEAD) {
        http_head_reject(head, "the fields take more than 64 KiB", slice_of(""));
        return HTTP_HEAD_TOO_LARGE;
    }
    if (at.status != HTTP_COMPLETE)
        return at.status;
    if (at.needs_repair)
        repair_values(head);
    if (grammar.read_framing && !grammar.read_framing(head))
        return HTTP_MALFORMED;
    *input = slice_from(*input, at.rest.data - input->data);
    return HTTP_COMPLETE;
}

enum http_parse_status http_parse_request(struct slice *input, struct http_parsed *parsed)
{
    return parse(
        input, parsed,
        (struct grammar){read_request_line, http_read_request_framing, .is_response = false});
}

enum http_parse_status http_parse_response(struct slice *input, struct http_parsed *parsed)
{
    return parse(
        input, parsed,
        (struct grammar){read_status_line, http_read_response_framing, .is_response = true});
}

/* Trailers decide where a request ends, so their line ends are strict. */
enum http_parse_status http_parse_trailers(struct slice *input, struct http_parsed *parsed)
{
    return parse(input, parsed, (struct grammar){.needs_cr = true});
}

enum http_parse_status http_parse_response_trailers(struct slice *input, struct http_parsed *parsed)
{
    return parse(input, parsed, (struct grammar){.is_response = true});
}
