#include "heads.h"

#include "http/h1/hop.h"
#include "http/h1/write.h"

bool parse_however_split(head_parser *parse, struct slice *input, struct http_parsed *parsed,
                         struct arena *arena)
{
    struct cutter cutter = cutter_of(exact_copy(*input, arena), arena);
    enum http_parse_status status = parse(input, parsed);
    size_t used = cutter.input.length - input->length;
    HOLDS((status == HTTP_COMPLETE) == (used > 0) && used <= HTTP_MAX_HEAD);
    HOLDS(status <= HTTP_INCOMPLETE || parsed->head.fault.rule);
    bool was_decided = false;
    for (struct slice prefix; next_prefix(&cutter, &prefix);) {
        struct http_parsed other;
        struct slice rest = prefix;
        enum http_parse_status early = parse(&rest, &other);
        HOLDS(early == status || (early == HTTP_INCOMPLETE && !was_decided));
        was_decided = early != HTTP_INCOMPLETE;
        if (status == HTTP_COMPLETE)
            HOLDS(was_decided ? prefix.length - rest.length == used : prefix.length < used);
    }
    return status == HTTP_COMPLETE;
}

static const struct http_field *next_field(const struct http_head *head, size_t *index)
{
    while (*index < head->fields.count && head->fields.items[*index].kind == FIELD_CONTENT_LENGTH)
        ++*index;
    return *index < head->fields.count ? &head->fields.items[(*index)++] : NULL;
}

/* Ignores Content-Length, since that field is written anew. */
static void check_same_fields(const struct http_head *first, const struct http_head *second)
{
    for (size_t i = 0, j = 0;;) {
        const struct http_field *a = next_field(first, &i);
        const struct http_field *b = next_field(second, &j);
        HOLDS(!a == !b);
        if (!a)
            return;
        HOLDS(slice_equal(a->name, b->name) && slice_equal(slice_trim(a->value), b->value));
    }
}

/* The fields that the proxy adds may take a head over a limit. */
static bool parse_back(head_parser *parse, struct slice written, size_t fields,
                       struct http_parsed *parsed)
{
    enum http_parse_status status = parse(&written, parsed);
    if (status == HTTP_HEAD_TOO_LARGE) {
        HOLDS(written.length > HTTP_MAX_HEAD || fields + 3 > HTTP_MAX_FIELDS);
        return false;
    }
    HOLDS(status == HTTP_COMPLETE && written.length == 0);
    return true;
}

void check_head_round_trip(const struct http_head *head, enum http_framing framing,
                           struct arena *arena)
{
    struct text *written = new_text(arena);
    struct http_parsed parsed;
    struct http_head *again = &parsed.head;
    struct http_hop hop;
    http_write_head(head, framing, NULL, written);
    if (!parse_back(head->status == 0 ? http_parse_request : http_parse_response,
                    text_slice(written), head->fields.count, &parsed))
        return;
    HOLDS(http_strip_hop(again, &hop) && hop.keeps_alive);
    HOLDS(slice_equal(again->method, head->method) && slice_equal(again->target, head->target));
    HOLDS(again->status == head->status && slice_equal(again->reason, head->reason));
    HOLDS(again->framing == framing && slice_equal(again->upgrade, head->upgrade));
    HOLDS(framing != BODY_SIZED || again->content_length == head->content_length);
    check_same_fields(head, again);
}

void check_trailers_round_trip(const struct http_head *trailers, struct arena *arena)
{
    struct text *written = new_text(arena);
    struct http_parsed parsed;
    http_write_last_chunk(trailers, written);
    HOLDS(slice_starts_with(text_slice(written), "0\r\n"));
    if (!parse_back(http_parse_trailers, slice_from(text_slice(written), strlen("0\r\n")),
                    trailers->fields.count, &parsed))
        return;
    HOLDS(!(parsed.head.kinds &
            (HOP_BY_HOP_KINDS | FORWARDING_KINDS | KIND(FIELD_HOST) | KIND(FIELD_CONTENT_LENGTH))));
    check_same_fields(trailers, &parsed.head);
}
