/* An HTTP request on its way to a backend. Steps edit it, and an upstream request sends it. All of
 * its text is in `request.arena`. It belongs to one worker. */
#pragma once

#include "buffer/budget.h"
#include "buffer/spool.h"
#include "http/channel.h"
#include "route/request.h"

struct request_body {
    struct text data;    /* all that has arrived so far, unless `is_dropped` */
    struct spool *spool; /* if set, it has the whole body; the buffering step frees it */
    struct http_head *trailers;
    uint64_t received; /* in bytes */
    size_t wanted;     /* a stage needs `data` kept up to this size, even if it cannot be resent */
    size_t counted;    /* how much of `data` counts against buffers.size */
    bool is_complete;
    bool is_dropped;      /* `data` is no longer kept */
    bool awaits_continue; /* the client will send no body until it gets 100 Continue */
};

struct request_message {
    struct http_head head;  /* as the backend will get it */
    struct request request; /* as the client sent it, which is what routes and keys go by */
    struct request_body body;
    const char *api_key_field; /* the name of the field that held a valid API key, or NULL */
    bool is_from_trusted_proxy;
    bool is_traced; /* its spans are exported */
    bool is_grpc;
    nanos grpc_deadline; /* FOREVER if there is none */
};

/* Call this before changing or removing fields of `head`, so that `request.head` keeps them as they
 * were sent. Returns false when memory runs out. */
bool message_begin_edits(struct request_message *message);

/* Makes `copy` a request with no body, which shares no memory with `original`. The copy is plain
 * HTTP, with no upgrade, Expect or gRPC deadline. Returns false when memory runs out. */
bool message_copy(struct request_message *copy, const struct request_message *original,
                  struct arena *arena);

/* Gives a complete body its length in place of chunks, unless it has trailers, which need them. */
void message_state_length(struct request_message *message, uint64_t length);

/* Keeps a piece of the body. Returns false when memory runs out. */
bool request_body_add(struct request_body *body, const struct piece *piece, struct arena *arena);

/* Whether all that has arrived can be sent again. */
static inline bool request_body_is_kept(const struct request_body *body)
{
    return !body->is_dropped || body->spool;
}

/* Counts `data` against buffers.size, until it is dropped. */
static inline void request_body_count_memory(struct request_body *body)
{
    budget_count_memory((ssize_t)(body->data.length - body->counted));
    body->counted = body->data.length;
}

static inline void request_body_drop(struct request_body *body)
{
    text_free(&body->data);
    if (body->counted > 0)
        request_body_count_memory(body);
    body->is_dropped = true;
}
