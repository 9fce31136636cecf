#include "fastcgi/response.h"

#include "http/h1/framing.h"
#include "http/h1/hop.h"
#include "http/h1/parse.h"

#define UNKNOWN_LENGTH UINT64_MAX

static struct slice take(struct slice *input, size_t most)
{
    struct slice taken = {input->data, MIN(input->length, most)};
    *input = slice_from(*input, taken.length);
    return taken;
}

static void add_to_record(struct fastcgi_response *response, struct slice bytes)
{
    memcpy(response->record + response->record_length, bytes.data, bytes.length);
    response->record_length += bytes.length;
}

static enum fastcgi_type record_type(const struct fastcgi_response *response)
{
    return response->record[1];
}

static bool is_own_record(const struct fastcgi_response *response)
{
    return (response->record[2] << 8 | response->record[3]) == response->id;
}

static enum fastcgi_end protocol_status(const struct fastcgi_response *response)
{
    return response->record[FASTCGI_HEADER_SIZE + 4];
}

static void begin_record(struct fastcgi_response *response)
{
    const uint8_t *header = response->record;
    enum fastcgi_type type = record_type(response);
    response->content_left = header[4] << 8 | header[5];
    response->padding_left = header[6];
    if (header[0] != FASTCGI_VERSION)
        response->broken_rule = memcmp(header, "HTTP/", strlen("HTTP/")) == 0
                                    ? "it is HTTP and not FastCGI; check the pool's protocol"
                                    : "a record is not of FastCGI version 1";
    else if (type != FASTCGI_STDOUT && type != FASTCGI_STDERR && type != FASTCGI_END_REQUEST)
        response->broken_rule = "a record is of a type that no response has";
    else if (type == FASTCGI_END_REQUEST && response->content_left != FASTCGI_END_SIZE)
        response->broken_rule = "the END_REQUEST record is not 8 bytes long";
}

/* Moves any output to `out`, and returns its end. What an earlier request on the connection still
 * writes is dropped, except for its errors. */
static char *read_content(struct fastcgi_response *response, struct slice content, char *out)
{
    enum fastcgi_type type = record_type(response);
    response->content_left -= content.length;
    if (type == FASTCGI_STDERR && response->on_stderr && content.length > 0)
        response->on_stderr(response, content);
    if (type == FASTCGI_STDERR || !is_own_record(response))
        return out;
    if (type == FASTCGI_STDOUT)
        return (char *)memmove(out, content.data, content.length) + content.length;
    add_to_record(response, content);
    response->has_ended = response->content_left == 0;
    return out;
}

/* Joins the contents of STDOUT records in place, and returns their length. */
static size_t read_records(struct fastcgi_response *response, struct slice input)
{
    char *start = (char *)input.data;
    char *out = start;
    while (input.length > 0 && !fastcgi_response_is_over(response)) {
        if (response->record_length < FASTCGI_HEADER_SIZE) {
            add_to_record(response, take(&input, FASTCGI_HEADER_SIZE - response->record_length));
            if (response->record_length < FASTCGI_HEADER_SIZE)
                break;
            begin_record(response);
            if (response->broken_rule)
                break;
        }
        out = read_content(response, take(&input, response->content_left), out);
        response->padding_left -= take(&input, response->padding_left).length;
        if (response->content_left + response->padding_left == 0)
            response->record_length = 0;
    }
    response->has_excess |= input.length > 0;
    response->has_output |= out > start;
    return out - start;
}

/* A script gives its status in a field. With none, a Location makes the response a redirect. */
static bool read_status(struct http_head *head)
{
    const struct slice name = SLICE("Status");
    const struct http_field *field = http_head_find(head, name);
    if (field) {
        struct slice rest = field->value;
        struct slice digits = take(&rest, slice_length_before(rest, " \t"));
        uint64_t status;
        if (digits.length != 3 || !slice_to_number(digits, &status) || status < 200)
            return http_head_reject(head, "the value is not a number from 200 to 999", name);
        head->status = status;
        head->reason = slice_trim(rest);
        http_head_remove(head, name);
    } else {
        head->status = http_head_find(head, slice_of("Location")) ? 302 : 200;
    }
    if (head->reason.length == 0)
        head->reason = slice_of(http_status_reason(head->status));
    return true;
}

/* Records frame the body, so a Transfer-Encoding that a script sets means nothing. */
static bool read_fields(struct http_head *head)
{
    struct http_hop hop;
    if (!read_status(head) || !http_strip_hop(head, &hop) || !http_read_response_framing(head))
        return false;
    head->minor_version = 1;
    return true;
}

static bool has_ended_well(const struct fastcgi_response *response)
{
    return response->has_ended && protocol_status(response) == FASTCGI_REQUEST_COMPLETE;
}

/* `body` is as much of the body as has arrived. If that is all of it, its length is known. */
static void begin_body(struct fastcgi_response *response, struct http_head *head, struct slice body)
{
    if (response->is_for_head_request) {
        head->framing = BODY_NONE;
    } else if (head->framing == BODY_UNTIL_CLOSE && has_ended_well(response)) {
        head->framing = BODY_SIZED;
        head->content_length = body.length;
    } else if (head->framing == BODY_UNTIL_CLOSE) {
        head->framing = BODY_CHUNKED;
    }
    response->has_head = true;
    response->body_left = head->framing == BODY_SIZED  ? head->content_length
                          : head->framing == BODY_NONE ? 0
                                                       : UNKNOWN_LENGTH;
}

static enum channel_status read_head(struct fastcgi_response *response, struct slice *output,
                                     size_t added, struct http_parsed *parsed, struct piece *piece)
{
    bool has_new_line = added > 0 && memchr(output->data + output->length - added, '\n', added);
    if (!has_new_line && output->length < HTTP_MAX_HEAD)
        return CHANNEL_BLOCKED;

    /* Like trailers, a CGI head is fields with no first line. */
    struct http_head *head = &parsed->head;
    enum channel_status status = channel_status_for(http_parse_response_trailers(output, parsed));
    if (status == CHANNEL_PIECE && !read_fields(head))
        status = CHANNEL_MALFORMED;
    if (status == CHANNEL_PIECE) {
        begin_body(response, head, *output);
        piece->head = head;
    } else if (status != CHANNEL_BLOCKED) {
        piece->fault = head->fault;
    }
    return status;
}

/* The response is complete once it has the length that it announced, although the script may go on
 * working. Whatever the script writes beyond that length is dropped. */
static enum channel_status read_body(struct fastcgi_response *response, struct slice output,
                                     struct piece *piece)
{
    bool is_sized = response->body_left != UNKNOWN_LENGTH;
    piece->data = take(&output, response->body_left);
    response->body_left -= is_sized ? piece->data.length : 0;
    piece->is_last = is_sized ? response->body_left == 0 : has_ended_well(response);
    response->is_complete = piece->is_last;
    return piece->head || piece->data.length > 0 || piece->is_last ? CHANNEL_PIECE
                                                                   : CHANNEL_BLOCKED;
}

/* For a response that is over but not complete. */
static enum channel_status explain_failure(const struct fastcgi_response *response,
                                           struct piece *piece)
{
    enum fastcgi_end end = protocol_status(response);
    if (response->broken_rule)
        piece->fault.rule = response->broken_rule;
    else if (response->has_head)
        return CHANNEL_TRUNCATED;
    else if (!response->has_output && (end == FASTCGI_OVERLOADED || end == FASTCGI_CANT_MPX_CONN))
        return CHANNEL_REFUSED;
    else if (end == FASTCGI_UNKNOWN_ROLE)
        piece->fault.rule = "the application does not take the FastCGI role of responder";
    else
        piece->fault.rule = "the script ended before the blank line that ends its head";
    return CHANNEL_MALFORMED;
}

enum channel_status fastcgi_response_parse(struct fastcgi_response *response, struct slice *input,
                                           size_t added, struct http_parsed *parsed,
                                           struct piece *piece)
{
    size_t kept = input->length - added;
    size_t decoded = read_records(response, slice_from(*input, kept));
    struct slice output = {input->data, kept + decoded};
    enum channel_status status =
        response->has_head ? CHANNEL_PIECE : read_head(response, &output, decoded, parsed, piece);
    input->length = status == CHANNEL_BLOCKED ? output.length : 0;
    if (status == CHANNEL_PIECE)
        status = read_body(response, output, piece);
    return status == CHANNEL_BLOCKED && fastcgi_response_is_over(response)
               ? explain_failure(response, piece)
               : status;
}
