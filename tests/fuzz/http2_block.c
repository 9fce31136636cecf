/* Fuzzes HTTP/2 header fields, which must be safe to write as HTTP/1. The input has a field on each
 * line, with a space after the name, and \x01 for a line feed within a value. */
#include "http/h2/block.h"
#include "support/heads.h"

static struct slice pack(struct slice lines, struct arena *arena)
{
    struct text *block = new_text(arena);
    while (lines.length > 0) {
        struct slice value = slice_split(&lines, '\n');
        struct slice name = slice_split(&value, ' ');
        if (name.length == 0)
            continue;
        http_block_add(block, name, value);
        for (size_t i = block->length - value.length; i < block->length; i++)
            block->data[i] = block->data[i] == '\x01' ? '\n' : block->data[i];
    }
    http_block_end(block);
    return exact_copy(text_slice(block), arena);
}

static void read_as(enum http_block_role role, struct slice block, struct arena *arena)
{
    struct http_parsed parsed;
    struct http_head *head = &parsed.head;
    if (http_block_parse(&block, role, &parsed, new_text(arena)) != HTTP_COMPLETE) {
        HOLDS(head->fault.rule);
        return;
    }
    if (role >= BLOCK_OF_REQUEST_TRAILERS) {
        check_trailers_round_trip(head, arena);
    } else if (role == BLOCK_OF_REQUEST) {
        check_head_round_trip(head, head->framing == BODY_SIZED ? BODY_SIZED : BODY_CHUNKED, arena);
    } else {
        HOLDS(head->method.length == 0 && head->target.length == 0);
        check_head_round_trip(head, http_status_has_body(head->status) ? BODY_CHUNKED : BODY_NONE,
                              arena);
    }
}

void fuzz(struct slice input, struct arena *arena)
{
    struct slice block = pack(input, arena);
    for (enum http_block_role role = BLOCK_OF_REQUEST; role <= BLOCK_OF_RESPONSE_TRAILERS; role++) {
        read_as(role, block, arena);
        read_as(role, input, arena);
    }
}
