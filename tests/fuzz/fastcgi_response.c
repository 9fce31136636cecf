/* Fuzzes the records and the head of a FastCGI response, which must mean the same however they are
 * split into reads. */
#include "fastcgi/response.h"
#include "support/heads.h"

struct outcome {
    bool is_whole;
    unsigned status;
    struct text *body;
};

static void check_head(struct http_head *head, struct arena *arena)
{
    HOLDS(head->status >= 200 && head->status <= 999);
    HOLDS(head->framing != BODY_UNTIL_CLOSE && head->upgrade.length == 0);
    HOLDS(!(head->kinds & HOP_BY_HOP_KINDS) && !http_head_find(head, slice_of("Status")));
    if (http_status_has_body(head->status))
        check_head_round_trip(head, BODY_CHUNKED, arena);
}

static struct outcome parse(struct slice input, bool is_split, struct arena *arena)
{
    struct fastcgi_response response = {.id = 1};
    struct outcome outcome = {.body = new_text(arena)};
    struct cutter cutter = cutter_of(input, arena);
    struct slice kept = SLICE("");
    struct slice added = input;
    enum channel_status status = CHANNEL_BLOCKED;
    for (bool has_more = !is_split || next_piece(&cutter, &added);
         has_more && !outcome.is_whole && status <= CHANNEL_BLOCKED;
         has_more = is_split && next_piece(&cutter, &added)) {
        struct http_parsed parsed;
        struct piece piece = {.data = SLICE("")};
        struct slice bytes = kept = exact_copy(ARENA_JOIN(arena, kept, added), arena);
        status = fastcgi_response_parse(&response, &kept, added.length, &parsed, &piece);
        HOLDS(kept.length < HTTP_MAX_HEAD && lies_within(piece.data, bytes));
        if (status != CHANNEL_PIECE)
            continue;
        HOLDS((piece.head != NULL) == (outcome.status == 0));
        text_add(outcome.body, piece.data);
        outcome.is_whole = piece.is_last;
        if (piece.head) {
            outcome.status = piece.head->status;
            check_head(piece.head, arena);
        }
    }
    return outcome;
}

void fuzz(struct slice input, struct arena *arena)
{
    struct outcome whole = parse(input, false, arena);
    struct outcome split = parse(input, true, arena);
    HOLDS(whole.is_whole == split.is_whole && whole.status == split.status);
    HOLDS(slice_equal(text_slice(whole.body), text_slice(split.body)));
}
