/* Packs header fields into one block of bytes, and parses a block of HTTP/2 fields (RFC 9113, 8.2
 * and 8.3) into the head that every version shares. The result is safe to write as HTTP/1. Any
 * thread may call these. */
#pragma once

#include "base/text.h"
#include "http/parsed.h"

enum http_block_role {
    BLOCK_OF_REQUEST,
    BLOCK_OF_RESPONSE,
    BLOCK_OF_REQUEST_TRAILERS,
    BLOCK_OF_RESPONSE_TRAILERS,
};

enum http_pseudo_field {
    PSEUDO_METHOD,
    PSEUDO_SCHEME,
    PSEUDO_AUTHORITY,
    PSEUDO_PATH,
    PSEUDO_STATUS,
    PSEUDO_FIELD_COUNT,
};

static inline bool http_pseudo_is_never_indexed(const struct http_head *head,
                                                enum http_pseudo_field which)
{
    return head->never_indexed_pseudo_fields >> which & 1;
}

/* Whether a value starts or ends with a space or a tab. */
static inline bool http_is_padded(struct slice value)
{
    if (value.length == 0)
        return false;
    char first = value.data[0];
    char last = value.data[value.length - 1];
    return first == ' ' || first == '\t' || last == ' ' || last == '\t';
}

/* A name must not be empty. Each field takes eight bytes more than its name and value. */
void http_block_add_field(struct text *block, const struct http_field *field);
void http_block_add(struct text *block, struct slice name, struct slice value);
void http_block_end(struct text *block);

/* Advances `rest` past the next field. At the end of the block, skips the end marker and returns
 * false. */
bool http_block_next(struct slice *rest, struct http_field *field);

/* Moves `input` past one block. The framing is BODY_SIZED if a length is stated, and BODY_NONE
 * otherwise. Values lose the spaces around them. The head may point into `cookies`. A failure
 * sets the head's fault. */
enum http_parse_status http_block_parse(struct slice *input, enum http_block_role role,
                                        struct http_parsed *parsed, struct text *cookies);
