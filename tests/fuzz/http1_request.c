/* Fuzzes a request head, from parsing it to writing it for a backend. */
#include "http/h1/hop.h"
#include "http/target.h"
#include "route/request.h"
#include "support/heads.h"

static void read_keys(const struct http_head *head, struct arena *arena)
{
    struct request request = {0};
    request_read_head(&request, head, arena);
    for (enum key_kind kind = KEY_HOST; kind <= KEY_QUERY; kind++)
        HOLDS(!has_byte(request_key(&request, &(struct key_source){kind, "a", NULL}), '\0'));
}

void fuzz(struct slice input, struct arena *arena)
{
    struct http_parsed parsed;
    struct http_head *head = &parsed.head;
    struct http_hop hop;
    if (!parse_however_split(http_parse_request, &input, &parsed, arena) ||
        !http_strip_hop(head, &hop) || !http_normalize_target(head, new_text(arena)))
        return;
    HOLDS(head->framing != BODY_UNTIL_CLOSE);
    HOLDS(head->minor_version == 0 || http_head_find_kind(head, FIELD_HOST));
    check_head_round_trip(head, head->framing, arena);
    if (!slice_is(head->method, "CONNECT"))
        read_keys(head, arena);
}
