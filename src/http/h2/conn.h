/* An HTTP/2 connection to a client or a backend. Each of its streams is a channel. Only the thread
 * of the connection's loop may use it.
 *
 * nghttp2's callbacks never call an owner. Owners are called, and frames are sent, once per turn of
 * the loop, so that nothing is freed while nghttp2 is running and the frames of many streams share
 * one write. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "http/channel.h"
#include "http/h2/frame_meter.h"
#include "http/h2/stream_ids.h"
#include "http/parsed.h"
#include "io/conn.h"
#include "io/timer.h"

/* The state that all the HTTP/2 connections of one loop share. */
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
    size_t extra_window;    /* the sum over its connections */
    bool needs_round_robin; /* nghttp2 would otherwise send each stream whole, oldest first */
};

struct h2_conn {
    struct conn conn; /* the owner opens it, and arranges for h2_on_ready to be called */
    struct h2_context *context;
    nghttp2_session *session; /* NULL once the connection is over */

    /* Called at the end of a turn in which anything happened. It may close the connection. */
    void (*on_change)(struct h2_conn *h2);
    /* The first `on_ready` of each stream from a client. NULL on a connection to a backend. */
    void (*on_request)(void *stream);
    struct list due_link;
    struct list streams;
    unsigned held_streams; /* streams that their owners have not released */
    unsigned open_streams; /* streams that the peer knows of, or is about to */
    unsigned draining_streams;
    struct timer drain_timer;
    unsigned round;                  /* the current round of the round robin */
    struct h2_stream *header_stream; /* the stream whose header block is arriving */
    struct frame_meter meter;
    struct stream_ids ids; /* the stream ids that a client has used */
    size_t extra_window;   /* the sum over its streams */
    nanos settings_sent_at;
    nanos round_trip; /* how long our settings took to be acknowledged; 0 until they are */
    nanos received_at;
    nanos progress_at;         /* when a frame of any message was last sent */
    bool is_output_paused : 1; /* the owner sets it until `conn` is ready for frames */
    bool has_settings : 1;
    bool has_ping_ack : 1;
    bool carries_grpc : 1;      /* a gRPC request has been sent to this backend */
    bool is_reading_fields : 1; /* the latest frame belongs to a header block */
    bool failed_on_fields : 1;
    bool has_yielded_streams : 1;
    bool has_failed : 1; /* either side reported an error */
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

    struct text blocks; /* header blocks: interim heads, the head and the trailers */
    size_t block_start; /* the offset of the block that is arriving */
    size_t blocks_consumed;
    unsigned complete_blocks;
    struct text received;
    size_t received_consumed;
    struct evbuffer *backlog; /* data beyond `received` in a widened window, or NULL */
    struct h2_window window;
    uint64_t body_left;            /* UINT64_MAX unless its length is known */
    enum channel_status fault;     /* CHANNEL_PIECE while there is none */
    struct http_fault broken_rule; /* set if the fault is in what the peer sent */

    struct text unsent;
    size_t unsent_offset;
    struct text unsent_trailers;
    unsigned unsent_interims;
    unsigned round;
    unsigned sent_in_round; /* bytes */
    nanos progress_at;

    bool is_interim_arriving : 1;
    bool has_received_head : 1; /* the final head, not an interim one */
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
    bool was_found_malformed : 1; /* the peer sent PROTOCOL_ERROR */
    bool is_released : 1;
    bool is_draining : 1; /* the response is sent; the rest of the request is dropped */
    bool is_in_use : 1;   /* set by the owner */
};

/* `context` must be zeroed. Call h2_context_finish even if h2_context_init fails. */
bool h2_context_init(struct h2_context *context, struct conn_context *conns);
void h2_context_finish(struct h2_context *context);

/* If `on_request` is set, the peer is a client, which may open `max_streams` streams at once. Call
 * h2_close even if h2_init fails. */
bool h2_init(struct h2_conn *h2, struct h2_context *context, void (*on_change)(struct h2_conn *),
             void (*on_request)(void *stream), unsigned max_streams);
void h2_on_ready(struct conn *conn);

/* Passes in bytes that were read before the connection was known to be HTTP/2. */
void h2_receive(struct h2_conn *h2, struct slice bytes);

/* Tells a client to open no more streams, and pings it. Once the ping is answered, no new stream
 * can still be in transit. */
void h2_send_shutdown_notice(struct h2_conn *h2);

/* Refuses new streams. The connection finishes when the open streams have. */
void h2_send_goaway(struct h2_conn *h2);

/* Closes every stream as truncated and ends the session. The owner must still close the socket. */
void h2_abort(struct h2_conn *h2);

/* Every stream must have been released. */
void h2_close(struct h2_conn *h2, bool with_reset);

static inline bool h2_is_finished(const struct h2_conn *h2)
{
    return !h2->session;
}

/* How many concurrent streams a backend allows; 0 if it accepts no new ones. */
unsigned h2_max_streams(const struct h2_conn *h2);

/* Opens a stream, as for a request to a backend. Returns NULL if memory ran out. */
struct h2_stream *h2_stream_open(struct h2_conn *h2);

/* Ends the owner's use of the stream. A completely written response is still sent, and the rest of
 * its request is drained. Any other unfinished stream is reset. */
void h2_stream_release(struct h2_stream *stream);

/* Whether a stream to a backend failed in a way that a client can provoke. For example, a gRPC
 * server may quote a request at any length in its status, and fields too large to read end the
 * whole connection. */
static inline bool h2_stream_failure_is_callers(const struct h2_stream *stream)
{
    return stream->was_found_malformed ||
           (stream->h2->carries_grpc &&
            (stream->fault == CHANNEL_HEAD_TOO_LARGE || stream->h2->failed_on_fields));
}

/* Has the stream's `on_ready` called at the end of the turn. */
void h2_stream_wake(struct h2_stream *stream);

/* Has the connection flushed, and `on_change` called, at the end of the turn. */
static inline void h2_wake(struct h2_conn *h2)
{
    if (!list_is_linked(&h2->due_link))
        list_append(&h2->context->due_connections, &h2->due_link);
}

/* Only the files in http/h2 use the declarations below. */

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

/* How many bytes a peer may send on a new stream before any are read. */
static inline uint32_t h2_initial_window(const struct h2_conn *h2)
{
    return h2_faces_client(h2) ? 128 << 10 : 256 << 10;
}

/* frames.c */
void h2_set_callbacks(nghttp2_session_callbacks *callbacks);

/* stream.c */
/* Records the first fault in what the peer sent, and returns the stream's fault. */
enum channel_status h2_stream_reject(struct h2_stream *stream, enum channel_status fault,
                                     struct http_fault broken_rule);
void h2_stream_reset(struct h2_stream *stream, uint32_t error);
void h2_stream_drain(struct h2_stream *stream);
void h2_streams_end_draining(struct timer *drain_timer);
void h2_stream_set_closed(struct h2_stream *stream, bool was_unprocessed);

/* stream_read.c */
enum channel_status h2_stream_read(struct channel *channel, struct piece *piece);

/* window.c */
void h2_stream_receive(struct h2_stream *stream, struct slice data);
size_t h2_stream_unread(const struct h2_stream *stream);
void h2_stream_drop_consumed(struct h2_stream *stream);
void h2_stream_drop_received(struct h2_stream *stream);

/* Grants the peer more window after a read. Returns false if memory ran out. */
bool h2_stream_reopen_window(struct h2_stream *stream);

/* Opens the window so that a client can finish a request that has already been answered. The data
 * is dropped. Returns false if memory ran out. */
bool h2_stream_open_window_to_drain(struct h2_stream *stream);

/* stream_write.c */
size_t h2_stream_write(struct channel *channel, const struct piece *piece);
/* Starts a new round once nghttp2 has no more to send. Returns false if memory ran out. */
bool h2_streams_begin_round(struct h2_conn *h2);
int h2_stream_send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *frame_head,
                        size_t length, nghttp2_data_source *source, void *h2);
