/* Fuzzes a response head, from parsing it to writing it for a client. */
#include "http/grpc.h"
#include "http/h1/hop.h"
#include "support/heads.h"

void fuzz(struct slice input, struct arena *arena)
{
    struct http_parsed parsed;
    struct http_head *head = &parsed.head;
    struct http_hop hop;
    if (!parse_however_split(http_parse_response, &input, &parsed, arena) ||
        !http_strip_hop(head, &hop))
        return;
    HOLDS(head->status >= 100 && head->status <= 999);
    HOLDS(http_status_has_body(head->status) == (head->framing != BODY_NONE));
    check_head_round_trip(head, head->framing, arena);
    if (head->framing != BODY_NONE)
        check_head_round_trip(head, BODY_CHUNKED, arena);
    if (grpc_has_content_type(head))
        HOLDS(grpc_status_in(head) >= GRPC_NO_STATUS &&
              grpc_status_in(head) <= GRPC_UNAUTHENTICATED);
}
