/* Fuzzes the chunked body and trailers of a request and of a response. */
#include "http/h1/body.h"
#include "support/heads.h"

struct decoding {
    struct http_body body;
    enum http_body_event event;
    size_t used;
    struct text *data;
};

static struct decoding start(bool is_response, struct arena *arena)
{
    struct http_head head = {.status = is_response ? 200 : 0, .framing = BODY_CHUNKED};
    return (struct decoding){http_body_start(&head), BODY_NEEDS_MORE, .data = new_text(arena)};
}

static void feed(struct decoding *decoding, struct slice piece)
{
    struct slice rest = piece;
    struct slice data;
    while ((decoding->event = http_body_next(&decoding->body, &rest, &data)) == BODY_DATA) {
        HOLDS(data.length > 0 && lies_within(data, piece));
        text_add(decoding->data, data);
    }
    HOLDS(decoding->event != BODY_NEEDS_MORE || rest.length == 0);
    decoding->used += piece.length - rest.length;
}

static void check_any_bytes_can_be_a_body(struct slice input, struct arena *arena)
{
    struct text *chunks = new_text(arena);
    struct cutter cutter = cutter_of(input, arena);
    for (struct slice piece; next_piece(&cutter, &piece);) {
        text_printf(chunks, "%zx\r\n", piece.length);
        text_add(chunks, piece);
        text_add_string(chunks, "\r\n");
    }
    text_add_string(chunks, "0\r\n");
    struct decoding decoding = start(false, arena);
    feed(&decoding, text_slice(chunks));
    HOLDS(decoding.event == BODY_TRAILERS && slice_equal(text_slice(decoding.data), input));
}

static void decode(struct slice input, bool is_response, struct arena *arena)
{
    struct decoding whole = start(is_response, arena);
    struct decoding split = start(is_response, arena);
    feed(&whole, input);
    struct cutter cutter = cutter_of(input, arena);
    for (struct slice piece; split.event == BODY_NEEDS_MORE && next_piece(&cutter, &piece);)
        feed(&split, piece);
    HOLDS(split.event == whole.event && split.used == whole.used);
    HOLDS(slice_equal(text_slice(split.data), text_slice(whole.data)));
    HOLDS(whole.event != BODY_MALFORMED || http_body_fault(&whole.body).rule);

    struct slice rest = slice_from(input, whole.used);
    struct http_parsed parsed;
    if (whole.event == BODY_TRAILERS &&
        parse_however_split(is_response ? http_parse_response_trailers : http_parse_trailers, &rest,
                            &parsed, arena)) {
        http_strip_trailers(&parsed.head);
        check_trailers_round_trip(&parsed.head, arena);
    }
}

void fuzz(struct slice input, struct arena *arena)
{
    decode(input, false, arena);
    decode(input, true, arena);
    check_any_bytes_can_be_a_body(input, arena);
}
