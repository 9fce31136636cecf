/* An HTTP/1 connection, to a client or to a backend, as a channel for one exchange
 * after another. */
#pragma once

#include "base/text.h"
#include "http/channel.h"
#include "http/h1/body.h"
#include "http/h1/intake.h"
#include "http/h1/parse.h"

/* What all the HTTP/1 connections of one loop share. Zeroed, it is ready. */
struct http1_room {
    struct text output;
    struct text target;
    struct http_parsed head;
    struct http_parsed trailers;
    struct intake_buffer input;
};

enum http1_step {
    HTTP1_HEAD,
    HTTP1_BODY,
    HTTP1_DONE,
};

struct http1 {
    struct channel channel;
    struct stream stream; /* the owner opens it, with http1_on_ready */
    struct http1_room *room;
    struct intake intake;
    struct http_body body;
    enum http1_step reading : 2;
    enum http1_step writing : 2;
    enum http_framing written_framing : 2;
    bool faces_client : 1;
    bool keeps_alive : 1;    /* the owner may clear it until the head is written */
    bool asked_to_close : 1; /* the peer did */
    bool is_old_version : 1;
    bool is_head_request : 1;
    bool is_bulk : 1;
    bool awaits_line_end : 1;
    uint16_t idle_seconds; /* what a backend last said of how long it waits; 0 if nothing */
};

void http1_init(struct http1 *http1, struct http1_room *room, bool faces_client);
void http1_on_ready(struct stream *stream);

/* Accepts one that is not open. */
void http1_close(struct http1 *http1, bool with_reset);

/* If both messages are whole and the connection may go on, readies it for the next two. */
bool http1_start_over(struct http1 *http1);

/* Whether bytes of a head have come. */
bool http1_has_begun(const struct http1 *http1);

/* Whether a response is unfinished that a close would make look whole. */
static inline bool http1_needs_reset(const struct http1 *http1)
{
    return http1->writing == HTTP1_BODY && http1->written_framing == BODY_UNTIL_CLOSE;
}

void http1_room_free(struct http1_room *room);

/* http1_read.c and http1_write.c, for the channel's table. */
enum channel_status http1_read(struct channel *channel, struct piece *piece);
size_t http1_write(struct channel *channel, const struct piece *piece);

/* After a 101, both directions are bare bytes until a close. */
void http1_become_tunnel(struct http1 *http1);
