/* An HTTP/2 connection, to a client or to a backend. Each of its streams is a channel, and is
 * called a lane here, since a stream is what carries bytes.
 *
 * nghttp2's callbacks call no owner. Owners are called, and frames are sent, once a turn, so that
 * nothing is freed under nghttp2 and the frames of many lanes share a write. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "http/channel.h"
#include "http/h1/parse.h"
#include "http/h2/frame_meter.h"
#include "http/h2/stream_ids.h"
#include "io/stream.h"
#include "io/timer.h"

/* What all the HTTP/2 connections of one loop share. */
struct http2_room {
    struct chore chore;
    struct streams *streams;
    struct list due_lanes;
    struct list due_connections;
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    struct text output;
    struct text cookies;
    struct http_parsed head;
    struct http_parsed trailers;
    size_t extra_window; /* the sum over its connections */
    bool
        needs_round_robin; /* nghttp2 would send all of an older stream before any of a newer one */
};

struct http2 {
    struct stream stream; /* the owner opens it, and has http2_on_ready called */
    struct http2_room *room;
    nghttp2_session *session; /* NULL once the connection is over */

    /* Called at the end of a turn in which anything happened. It may close the connection. */
    void (*on_change)(struct http2 *http2);
    void (*on_request)(void *lane); /* the first `on_ready` of a client's lane; NULL to a backend */

    struct list due_link;
    struct list lanes;
    unsigned held_lanes; /* that are not yet released */
    unsigned open_lanes; /* that the peer knows of, or is about to */
    unsigned draining_lanes;
    struct timer drain_timer;
    unsigned round;       /* of the round robin */
    struct lane *filling; /* with the header block that is arriving */
    struct frame_meter meter;
    struct stream_ids ids; /* of a client */
    size_t extra_window;   /* the sum over its lanes */
    nanos settings_sent_at;
    nanos round_trip; /* how long our settings took to be acknowledged; 0 until they are */
    nanos heard_at;
    nanos moved_at;        /* when a lane's bytes last left */
    bool is_held_back : 1; /* the owner sets it while the stream is not ready for frames */
    bool has_settings : 1;
    bool has_pong : 1;
    bool carries_grpc : 1;      /* to a backend that has been sent a call */
    bool is_reading_fields : 1; /* the last frame to begin was of a header block */
    bool failed_on_fields : 1;
    bool has_yielded_lanes : 1;
    bool has_failed : 1; /* one side found fault with the other */
};

struct lane_window {
    size_t extra;   /* bytes beyond the initial window */
    size_t counted; /* bytes passed on since `counted_since` */
    nanos counted_since;
};

struct lane {
    struct channel channel;
    struct http2 *http2;
    struct list link;
    struct list due_link;
    int32_t id; /* 0 until a request is written */

    struct text blocks; /* of fields: interim heads, the head and the trailers */
    size_t block_start; /* of the one that is arriving */
    size_t blocks_taken;
    unsigned blocks_whole;
    struct text received;
    size_t received_taken;
    struct evbuffer *backlog; /* what follows `received` in a widened window, or NULL */
    struct lane_window window;
    uint64_t body_left;            /* UINT64_MAX unless its length is known */
    enum channel_status fault;     /* CHANNEL_PIECE while there is none */
    struct http_fault broken_rule; /* if the fault is in what the peer sent */

    struct text unsent;
    size_t unsent_taken;
    struct text unsent_trailers;
    unsigned unsent_interims;
    unsigned round;
    unsigned sent_in_round; /* bytes */
    nanos moved_at;

    bool is_interim_arriving : 1;
    bool has_received_head : 1; /* the final one */
    bool is_sized : 1;
    bool has_read_head : 1;
    bool has_read_all : 1;
    bool has_received_all : 1;
    bool has_written_all : 1;
    bool has_written_success : 1; /* a 2xx */
    bool has_yielded : 1;         /* its data waits for the next round */
    bool has_sent_head : 1;
    bool has_sent_all : 1;
    bool is_head_request : 1;
    bool has_sent_reset : 1;
    bool is_closed : 1;
    bool was_found_malformed : 1; /* by the peer, which reset it or the connection */
    bool is_released : 1;
    bool is_draining : 1; /* the whole response has left, and the rest of the request is dropped */
    bool is_in_use : 1;   /* the owner's to set */
};

/* `room` is zeroed. Even if this fails, finish it. */
bool http2_room_init(struct http2_room *room, struct streams *streams);
void http2_room_finish(struct http2_room *room);

/* With `on_request` it faces a client, who may open `most_lanes`. Even if this fails, close it. */
bool http2_init(struct http2 *http2, struct http2_room *room, void (*on_change)(struct http2 *),
                void (*on_request)(void *lane), unsigned most_lanes);
void http2_on_ready(struct stream *stream);

/* For bytes that were read before the connection was known to be HTTP/2. */
void http2_take(struct http2 *http2, struct slice bytes);

/* Warns a client to open no more lanes, and pings it. Once it has answered, none is on its way. */
void http2_warn_of_end(struct http2 *http2);

/* Takes no new lanes, and is over when the others are. */
void http2_go_away(struct http2 *http2);

/* Ends every lane as cut, and leaves the stream to the owner. */
void http2_abandon(struct http2 *http2);

/* Every lane must have been released. */
void http2_close(struct http2 *http2, bool with_reset);

static inline bool http2_is_over(const struct http2 *http2)
{
    return !http2->session;
}

/* How many lanes a backend takes at once; 0 if it takes no more. */
unsigned http2_most_lanes(const struct http2 *http2);

/* For a request to a backend. NULL without memory. */
struct lane *lane_open(struct http2 *http2);

/* A whole response is still sent, and the rest of its request is drained. Anything else that is
 * unfinished is reset. */
void lane_release(struct lane *lane);

/* Whether a lane to a backend failed in a way that a caller can bring about. A gRPC server may
 * quote a request at any length in its status, and fields too large to read end the whole
 * connection. */
static inline bool lane_excuses_backend(const struct lane *lane)
{
    return lane->was_found_malformed ||
           (lane->http2->carries_grpc &&
            (lane->fault == CHANNEL_HEAD_TOO_LARGE || lane->http2->failed_on_fields));
}

/* Their owners are called at the end of the turn. */
void lane_wake(struct lane *lane);
void http2_wake(struct http2 *http2);

/* The rest is for the files of this codec. */

static inline bool lane_has_fault(const struct lane *lane)
{
    return lane->fault != CHANNEL_PIECE;
}

static inline bool http2_faces_client(const struct http2 *http2)
{
    return http2->on_request != NULL;
}

static inline nanos http2_now(const struct http2 *http2)
{
    return loop_now(http2->room->streams->loop);
}

/* What a peer may send on a new lane before any is read. */
static inline uint32_t http2_initial_window(const struct http2 *http2)
{
    return http2_faces_client(http2) ? 128 << 10 : 256 << 10;
}

/* http2_frames.c */
void http2_set_callbacks(nghttp2_session_callbacks *callbacks);

/* lane.c */
/* Notes the first fault in what the peer sent, and returns the lane's fault. */
enum channel_status lane_refuse(struct lane *lane, enum channel_status fault,
                                struct http_fault broken_rule);
void lane_reset(struct lane *lane, uint32_t error);
void lane_drain(struct lane *lane);
void lanes_end_draining(struct timer *drain_timer);
void lane_note_closed(struct lane *lane, bool was_unprocessed);

/* lane_read.c */
enum channel_status lane_read(struct channel *channel, struct piece *piece);

/* lane_window.c */
void lane_receive(struct lane *lane, struct slice data);
size_t lane_unread(const struct lane *lane);
void lane_drop_taken(struct lane *lane);
void lane_drop_received(struct lane *lane);

/* Call it after a read. False without memory. */
bool lane_reopen_window(struct lane *lane);

/* For the rest of a request that has been answered, which is dropped. False without memory. */
bool lane_open_window_to_drain(struct lane *lane);

/* lane_write.c */
size_t lane_write(struct channel *channel, const struct piece *piece);
/* Call it when nghttp2 has no more to send. False without memory. */
bool lanes_begin_round(struct http2 *http2);
int lane_send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *frame_head,
                   size_t length, nghttp2_data_source *source, void *http2);
