/* An HTTP/1 connection to a client or a backend. It acts as a channel for one exchange after
 * another. Only the thread of the connection's loop may use it. */
#pragma once

#include "base/text.h"
#include "http/channel.h"
#include "http/h1/body.h"
#include "http/h1/parse.h"
#include "http/h1/read_buffer.h"

/* The buffers that all the HTTP/1 connections of one loop share. A zeroed context is ready. */
struct h1_context {
    struct text output;
    struct text target;
    struct http_parsed head;
    struct http_parsed trailers;
    struct shared_read_buffer shared_input;
};

enum h1_state {
    H1_HEAD,
    H1_BODY,
    H1_DONE,
};

struct h1_conn {
    struct channel channel;
    struct conn conn; /* the owner opens it, with h1_on_ready as the callback */
    struct h1_context *context;
    struct read_buffer input;
    struct http_body body;
    enum h1_state read_state : 2;
    enum h1_state write_state : 2;
    enum http_framing written_framing : 2;
    bool faces_client : 1;
    bool keeps_alive : 1;    /* the owner may clear it until the head is written */
    bool asked_to_close : 1; /* the peer asked to close the connection */
    bool is_http10 : 1;
    bool is_head_request : 1;
    bool is_bulk : 1;
    bool awaits_line_end : 1;
    uint16_t idle_seconds; /* the backend's last Keep-Alive timeout, or 0 */
};

void h1_init(struct h1_conn *h1, struct h1_context *context, bool faces_client);
void h1_on_ready(struct conn *conn);

/* May be called on a connection that is not open. */
void h1_close(struct h1_conn *h1, bool with_reset);

/* Prepares for the next exchange. Returns false unless both messages are complete and the
 * connection may be reused. */
bool h1_next_exchange(struct h1_conn *h1);

/* Whether part of a head has arrived. */
bool h1_has_partial_head(const struct h1_conn *h1);

/* Whether an orderly close would make an unfinished response look complete. */
static inline bool h1_needs_reset(const struct h1_conn *h1)
{
    return h1->write_state == H1_BODY && h1->written_framing == BODY_UNTIL_CLOSE;
}

void h1_context_free(struct h1_context *context);

/* The channel's read and write operations, in conn_read.c and conn_write.c. */
enum channel_status h1_read(struct channel *channel, struct piece *piece);
size_t h1_write(struct channel *channel, const struct piece *piece);

/* After a 101, both directions carry raw bytes until the connection closes. */
static inline void h1_become_tunnel(struct h1_conn *h1)
{
    h1->read_state = h1->write_state = H1_BODY;
    h1->written_framing = BODY_UNTIL_CLOSE;
    h1->body = (struct http_body){.framing = BODY_UNTIL_CLOSE};
    h1->keeps_alive = false;
}
