/* For tests that start from the text of an HTTP message. */
#pragma once

#include "base/random.h"
#include "base/text.h"
#include "http/h1/parse.h"
#include "unit.h"

/* Parses a request or a response. The head points into `text`. */
static inline struct http_head *parse_head(const char *text, struct http_parsed *parsed)
{
    struct slice input = slice_of(text);
    bool is_response = slice_starts_with(input, "HTTP/");
    if ((is_response ? http_parse_response : http_parse_request)(&input, parsed) != HTTP_COMPLETE ||
        input.length > 0)
        ck_abort_msg("not one whole head: %.500s", text);
    return &parsed->head;
}

/* Writes each field as "name=value;". */
static inline void describe_fields(const struct http_head *head, struct text *out)
{
    ARRAY_EACH (field, head->fields)
        text_printf(out, "%.*s=%.*s;", SLICE_ARGS(field->name), SLICE_ARGS(field->value));
}

#define ONE_OF(random, choices) (choices)[random_below(random, LENGTH_OF(choices))]
