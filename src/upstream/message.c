#include "upstream/message.h"

bool message_begin_edits(struct request_message *message)
{
    struct request *request = &message->request;
    if (request->head != &message->head)
        return true;
    struct http_head *as_sent = arena_take(request->arena, sizeof *as_sent);
    if (!as_sent)
        return false;
    *as_sent = message->head;
    request->head = as_sent;
    return http_head_reserve(&message->head, 0, request->arena);
}

bool message_copy(struct request_message *copy, const struct request_message *original,
                  struct arena *arena)
{
    *copy = (struct request_message){
        .head = original->head, .body.is_complete = true, .grpc_deadline = FOREVER};
    copy->head.upgrade.length = 0;
    if (!http_head_move_to_arena(&copy->head, 0, arena))
        return false;
    http_head_remove_kinds(&copy->head, KIND(FIELD_EXPECT));

    const struct http_head *as_sent = original->request.head == &original->head
                                          ? &copy->head
                                          : http_head_copy(original->request.head, arena);
    if (as_sent)
        request_copy(&copy->request, &original->request, as_sent, arena);
    return !arena->failed;
}

void message_state_length(struct request_message *message, uint64_t length)
{
    const struct http_head *trailers = message->body.trailers;
    if (message->head.framing != BODY_CHUNKED || (trailers && trailers->fields.count > 0))
        return;
    message->head.framing = BODY_SIZED;
    message->head.content_length = length;
    message->body.trailers = NULL;
}

bool request_body_add(struct request_body *body, const struct piece *piece, struct arena *arena)
{
    if (body->spool)
        spool_write(body->spool, piece->data);
    else
        text_add(&body->data, piece->data);
    if (piece->trailers)
        body->trailers = http_head_copy(piece->trailers, arena);
    return !body->data.failed && !arena->failed;
}
