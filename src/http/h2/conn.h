/* An HTTP/2 connection, to a client or to a backend. Each of its streams is a channel, and is
 * called a lane here, since a stream is what carries bytes.
 *
 * nghttp2's callbacks call no owner. Owners are called, and frames are sent, once a turn, so that
 * nothing is freed under nghttp2 and the frames of many lanes share a write. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "http/channel.h"
#include "http/h2/frame_meter.h"
#include "http/h2/stream_ids.h"
#include "http/parsed.h"
#include "io/conn.h"
#include "io/timer.h"

/* What all the HTTP/2 connections of one loop share. */
struct h2_context {
    struct loop_hook hook;
    struct conn_context *conns;
    struct list due_streams;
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

struct h2_conn {
    struct conn conn; /* the owner opens it, and has http2_on_ready called */
    struct h2_context *context;
    nghttp2_session *session; /* NULL once the connection is over */

    /* Called at the end of a turn in which anything happened. It may close the connection. */
    void (*on_change)(struct h2_conn *h2);
    void (*on_request)(
        void *stream); /* the first `on_ready` of a client's lane; NULL to a backend */

    struct list due_link;
    struct list streams;
    unsigned held_streams; /* that are not yet released */
    unsigned open_streams; /* that the peer knows of, or is about to */
    unsigned draining_streams;
    struct timer drain_timer;
    unsigned round;                  /* of the round robin */
    struct h2_stream *header_stream; /* with the header block that is arriving */
    struct frame_meter meter;
    struct stream_ids ids; /* of a client */
    size_t extra_window;   /* the sum over its lanes */
    nanos settings_sent_at;
    nanos round_trip; /* how long our settings took to be acknowledged; 0 until they are */
    nanos received_at;
    nanos progress_at;         /* when a lane's bytes last left */
    bool is_output_paused : 1; /* the owner sets it while the stream is not ready for frames */
    bool has_settings : 1;
    bool has_ping_ack : 1;
    bool carries_grpc : 1;      /* to a backend that has been sent a call */
    bool is_reading_fields : 1; /* the last frame to begin was of a header block */
    bool failed_on_fields : 1;
    bool has_yielded_streams : 1;
    bool has_failed : 1; /* one side found fault with the other */
};

struct h2_window {
    size_t extra;   /* bytes beyond the initial window */
    size_t counted; /* bytes passed on since `counted_since` */
    nanos counted_since;
};

struct h2_stream {
    struct channel channel;
    struct h2_conn *h2;
    struct list link;
    struct list due_link;
    int32_t id; /* 0 until a request is written */

    struct text blocks; /* of fields: interim heads, the head and the trailers */
    size_t block_start; /* of the one that is arriving */
    size_t blocks_consumed;
    unsigned complete_blocks;
    struct text received;
    size_t received_consumed;
    struct evbuffer *backlog; /* what follows `received` in a widened window, or NULL */
    struct h2_window window;
    uint64_t body_left;            /* UINT64_MAX unless its length is known */
    enum channel_status fault;     /* CHANNEL_PIECE while there is none */
    struct http_fault broken_rule; /* if the fault is in what the peer sent */

    struct text unsent;
    size_t unsent_offset;
    struct text unsent_trailers;
    unsigned unsent_interims;
    unsigned round;
    unsigned sent_in_round; /* bytes */
    nanos progress_at;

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
bool h2_context_init(struct h2_context *context, struct conn_context *conns);
void h2_context_finish(struct h2_context *context);

/* With `on_request` it faces a client, who may open `max_streams`. Even if this fails, close it. */
bool h2_init(struct h2_conn *h2, struct h2_context *context, void (*on_change)(struct h2_conn *),
             void (*on_request)(void *stream), unsigned max_streams);
void h2_on_ready(struct conn *conn);

/* For bytes that were read before the connection was known to be HTTP/2. */
void h2_receive(struct h2_conn *h2, struct slice bytes);

/* Warns a client to open no more lanes, and pings it. Once it has answered, none is on its way. */
void h2_send_shutdown_notice(struct h2_conn *h2);

/* Takes no new lanes, and is over when the others are. */
void h2_send_goaway(struct h2_conn *h2);

/* Ends every lane as cut, and leaves the stream to the owner. */
void h2_abort(struct h2_conn *h2);

/* Every lane must have been released. */
void h2_close(struct h2_conn *h2, bool with_reset);

static inline bool h2_is_finished(const struct h2_conn *h2)
{
    return !h2->session;
}

/* How many lanes a backend takes at once; 0 if it takes no more. */
unsigned h2_max_streams(const struct h2_conn *h2);

/* For a request to a backend. NULL without memory. */
struct h2_stream *h2_stream_open(struct h2_conn *h2);

/* A whole response is still sent, and the rest of its request is drained. Anything else that is
 * unfinished is reset. */
void h2_stream_release(struct h2_stream *stream);

/* Whether a lane to a backend failed in a way that a caller can bring about. A gRPC server may
 * quote a request at any length in its status, and fields too large to read end the whole
 * connection. */
static inline bool h2_stream_failure_is_callers(const struct h2_stream *stream)
{
    return stream->was_found_malformed ||
           (stream->h2->carries_grpc &&
            (stream->fault == CHANNEL_HEAD_TOO_LARGE || stream->h2->failed_on_fields));
}

/* Their owners are called at the end of the turn. */
void h2_stream_wake(struct h2_stream *stream);

/* Has the connection flushed, and `on_change` called, at the end of the turn. */
static inline void h2_wake(struct h2_conn *h2)
{
    if (!list_is_linked(&h2->due_link))
        list_append(&h2->context->due_connections, &h2->due_link);
}

/* The rest is for the files of this codec. */

static inline bool h2_stream_has_fault(const struct h2_stream *stream)
{
    return stream->fault != CHANNEL_PIECE;
}

static inline bool h2_faces_client(const struct h2_conn *h2)
{
    return h2->on_request != NULL;
}

static inline nanos h2_now(const struct h2_conn *h2)
{
    return loop_now(h2->context->conns->loop);
}

/* What a peer may send on a new lane before any is read. */
static inline uint32_t h2_initial_window(const struct h2_conn *h2)
{
    return h2_faces_client(h2) ? 128 << 10 : 256 << 10;
}

/* http2_frames.c */
void h2_set_callbacks(nghttp2_session_callbacks *callbacks);

/* lane.c */
/* Notes the first fault in what the peer sent, and returns the lane's fault. */
enum channel_status h2_stream_reject(struct h2_stream *stream, enum channel_status fault,
                                     struct http_fault broken_rule);
void h2_stream_reset(struct h2_stream *stream, uint32_t error);
void h2_stream_drain(struct h2_stream *stream);
void h2_streams_end_draining(struct timer *drain_timer);
void h2_stream_set_closed(struct h2_stream *stream, bool was_unprocessed);

/* lane_read.c */
enum channel_status h2_stream_read(struct channel *channel, struct piece *piece);

/* lane_window.c */
void h2_stream_receive(struct h2_stream *stream, struct slice data);
size_t h2_stream_unread(const struct h2_stream *stream);
void h2_stream_drop_consumed(struct h2_stream *stream);
void h2_stream_drop_received(struct h2_stream *stream);

/* Call it after a read. False without memory. */
bool h2_stream_reopen_window(struct h2_stream *stream);

/* For the rest of a request that has been answered, which is dropped. False without memory. */
bool h2_stream_open_window_to_drain(struct h2_stream *stream);

/* lane_write.c */
size_t h2_stream_write(struct channel *channel, const struct piece *piece);
/* Call it when nghttp2 has no more to send. False without memory. */
bool h2_streams_begin_round(struct h2_conn *h2);
int h2_stream_send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *frame_head,
                        size_t length, nghttp2_data_source *source, void *h2);
