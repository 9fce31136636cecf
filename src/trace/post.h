/* Sends one request to the collector, on a connection of its own. For the exporter's thread. */
#pragma once

#include "http/h1/conn.h"
#include "io/timer.h"
#include "io/tls/tls.h"
#include "trace/collector.h"

struct post {
    /* The owner reads these in `on_end`. */
    unsigned status;   /* 0 if there was no response */
    const char *error; /* why there was none */
    bool is_overdue;   /* the collector got the request, and may still be at work on it */
    nanos retry_after; /* 0 if the response does not say */
    struct text response;

    const struct collector *collector; /* NULL unless a request is under way */
    struct slice body;
    bool was_sent;
    size_t bytes_read;
    void (*on_end)(struct post *post);
    struct timer timer;
    struct h1_conn h1;
    struct h1_context h1_context;
    struct tls_session_cache tls_sessions;
    struct conn_context conns;
};

/* `post` must be zeroed. */
void post_init(struct post *post, struct loop *loop, void (*on_end)(struct post *post));

/* Cancels any request, and does not call `on_end`. */
void post_finish(struct post *post);

/* `body` must last until `on_end`, which may be called from within this function. Successive values
 * of `address_index` go round the collector's addresses. */
void post_start(struct post *post, const struct collector *collector, size_t address_index,
                struct slice body);

static inline bool post_is_under_way(const struct post *post)
{
    return post->collector != NULL;
}
