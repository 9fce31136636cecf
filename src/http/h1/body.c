#include "http/h1/body.h"

#include "http/syntax.h"

#define MAX_CHUNK_LINE 4096

enum chunk_state {
    FIRST_DIGIT,
    MORE_DIGITS,
    BEFORE_EXTENSION,
    EXTENSION,
    SIZE_LF,
    CHUNK_DATA,
    DATA_CR,
    DATA_LF,
    LAST_CHUNK_DONE,

    BAD_SIZE,
    BAD_EXTENSION,
    BAD_LINE_END,
    BAD_DATA_END,
    LINE_TOO_LONG,
};

struct http_body http_body_start(const struct http_head *head)
{
    return (struct http_body){
        .framing = head->framing,
        .is_response = head->status != 0,
        .remaining = head->framing == BODY_SIZED ? head->content_length : 0,
    };
}

struct http_fault http_body_fault(const struct http_body *body)
{
    static const char *const rules[] = {
        [BAD_SIZE] = "a chunk size is not a hexadecimal number of bytes",
        [BAD_EXTENSION] = "a chunk extension holds a control character",
        [BAD_LINE_END] = "the line of a chunk size does not end with CRLF",
        [BAD_DATA_END] = "a chunk does not end with CRLF where its size says",
        [LINE_TOO_LONG] = "the line of a chunk size is longer than 4 KiB",
    };
    return (struct http_fault){rules[body->chunk_state], SLICE("Transfer-Encoding")};
}

static enum chunk_state add_digit(struct http_body *body, int digit)
{
    if (body->remaining > INT64_MAX / 16)
        return BAD_SIZE;
    body->remaining = body->remaining * 16 + digit;
    return MORE_DIGITS;
}

/* In a request only CRLF ends a line, because a bare LF can be used to smuggle a chunk. */
static bool accepts_bare_line_feed(struct http_body *body)
{
    body->is_ambiguous = true;
    return body->is_response;
}

static enum chunk_state after_size_line(const struct http_body *body)
{
    return body->remaining > 0 ? CHUNK_DATA : LAST_CHUNK_DONE;
}

/* Handles a byte after the digits of a chunk size. Some servers pad the size with spaces. */
static enum chunk_state after_digits(struct http_body *body, char c)
{
    if (c == '\r')
        return body->chunk_state != BEFORE_EXTENSION || body->is_response ? SIZE_LF : BAD_SIZE;
    if (c == '\n')
        return accepts_bare_line_feed(body) ? after_size_line(body) : BAD_LINE_END;
    if (body->chunk_state == EXTENSION)
        return http_value_length((struct slice){&c, 1}) == 1 ? EXTENSION : BAD_EXTENSION;
    if (c == ' ' || c == '\t')
        return BEFORE_EXTENSION;
    return c == ';' ? EXTENSION : BAD_SIZE;
}

static enum chunk_state next_state(struct http_body *body, char c)
{
    int digit = hex_digit_value(c);
    switch (body->chunk_state) {
    case FIRST_DIGIT:
        return digit >= 0 ? add_digit(body, digit) : BAD_SIZE;
    case MORE_DIGITS:
        return digit >= 0 ? add_digit(body, digit) : after_digits(body, c);
    case SIZE_LF:
        return c == '\n' ? after_size_line(body) : BAD_LINE_END;
    case DATA_CR:
        body->line_length = 0;
        if (c == '\r')
            return DATA_LF;
        return c == '\n' && accepts_bare_line_feed(body) ? FIRST_DIGIT : BAD_DATA_END;
    case DATA_LF:
        body->line_length = 0;
        return c == '\n' ? FIRST_DIGIT : BAD_DATA_END;
    default:
        return after_digits(body, c);
    }
}

static enum http_body_event read_data(struct slice *input, uint64_t max, struct slice *data)
{
    *data = (struct slice){input->data, MIN(input->length, max)};
    *input = slice_from(*input, data->length);
    return data->length > 0 ? BODY_DATA : BODY_NEEDS_MORE;
}

static enum http_body_event read_counted(struct http_body *body, struct slice *input,
                                         struct slice *data)
{
    enum http_body_event event = read_data(input, body->remaining, data);
    body->remaining -= data->length;
    return event;
}

static enum http_body_event next_chunked(struct http_body *body, struct slice *input,
                                         struct slice *data)
{
    if (body->chunk_state == CHUNK_DATA && body->remaining == 0)
        body->chunk_state = DATA_CR;
    for (;;) {
        if (body->chunk_state == CHUNK_DATA)
            return read_counted(body, input, data);
        if (body->chunk_state == LAST_CHUNK_DONE)
            return BODY_TRAILERS;
        if (body->line_length > MAX_CHUNK_LINE)
            body->chunk_state = LINE_TOO_LONG;
        if (body->chunk_state > LAST_CHUNK_DONE)
            return BODY_MALFORMED;
        if (input->length == 0)
            return BODY_NEEDS_MORE;
        body->line_length++;
        body->chunk_state = next_state(body, input->data[0]);
        *input = slice_from(*input, 1);
    }
}

enum http_body_event http_body_next(struct http_body *body, struct slice *input, struct slice *data)
{
    switch (body->framing) {
    case BODY_CHUNKED:
        return next_chunked(body, input, data);
    case BODY_UNTIL_CLOSE:
        return read_data(input, UINT64_MAX, data);
    default:
        return body->remaining > 0 ? read_counted(body, input, data) : BODY_END;
    }
}
