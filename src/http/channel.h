/* A channel carries one HTTP request and its response as pieces, which look the same in every
 * version of HTTP. Only the thread of the channel's loop may use it.
 *
 * `on_ready` is called whenever something may have changed, but never from within these
 * functions. */
#pragma once

#include "base/clock.h"
#include "http/head.h"
#include "http/parsed.h"

/* The part of a message that is available: head, data and trailers, in that order. An interim
 * response is a head alone. After a 101, each direction carries raw data until its last piece. */
struct piece {
    struct http_head *head;
    struct slice data;
    struct http_head *trailers;
    const struct file_part *file; /* if set, the data is there, and `data` has only its length */
    bool is_last;
    bool is_zero_copy;       /* the data may be passed to conn_write_zero_copy */
    bool awaits_request;     /* with an early response: the rest of the request will be read */
    size_t wire_size;        /* the bytes that a read consumed, even if they made no piece */
    struct http_fault fault; /* set when a read fails because of what the peer sent */
};

/* Whether a piece of a response has a head that is not an interim one. */
static inline bool piece_has_final_head(const struct piece *piece)
{
    return piece->head && (piece->head->status >= 200 || piece->head->status == 101);
}

enum channel_status {
    CHANNEL_PIECE,
    CHANNEL_BLOCKED,
    CHANNEL_CLOSED,    /* before any byte of a message */
    CHANNEL_TRUNCATED, /* closed in the middle of a message */
    CHANNEL_REFUSED,   /* the backend has not acted on the request, and will not */
    CHANNEL_MALFORMED,
    CHANNEL_TARGET_TOO_LONG,
    CHANNEL_HEAD_TOO_LARGE,
};

static inline enum channel_status channel_status_for(enum http_parse_status parsed)
{
    static const enum channel_status statuses[] = {
        [HTTP_COMPLETE] = CHANNEL_PIECE,
        [HTTP_INCOMPLETE] = CHANNEL_BLOCKED,
        [HTTP_MALFORMED] = CHANNEL_MALFORMED,
        [HTTP_TARGET_TOO_LONG] = CHANNEL_TARGET_TOO_LONG,
        [HTTP_HEAD_TOO_LARGE] = CHANNEL_HEAD_TOO_LARGE,
    };
    return statuses[parsed];
}

struct channel_state {
    bool is_congested : 1; /* write no more for now */
    bool is_broken : 1;    /* writes are lost; what arrived before can still be read */
    bool peer_ended : 1;   /* the peer will send no more than it has */
};

struct channel {
    const struct channel_kind *kind;
    void (*on_ready)(void *owner);
    void *owner;
};

struct channel_kind {
    /* The caller may change the piece, which is valid until the next read on any channel of the
     * loop. */
    enum channel_status (*read)(struct channel *channel, struct piece *piece);

    /* Accepts the whole piece, and returns its size on the wire. */
    size_t (*write)(struct channel *channel, const struct piece *piece);

    /* Splices body bytes that need no framing straight to another channel, if possible. With
     * `leaves_last`, the body's last byte is left for `read`. */
    size_t (*splice)(struct channel *from, struct channel *to, bool leaves_last);

    struct channel_state (*state)(const struct channel *channel);

    /* How long the peer has accepted no bytes, or FOREVER if that is not known. */
    nanos (*time_stalled)(const struct channel *channel);

    /* Has `on_ready` called again after other channels have had their turn. */
    void (*yield)(struct channel *channel);
};

static inline void channel_attach(struct channel *channel, void (*on_ready)(void *), void *owner)
{
    channel->on_ready = on_ready;
    channel->owner = owner;
}

static inline enum channel_status channel_read(struct channel *channel, struct piece *piece)
{
    return channel->kind->read(channel, piece);
}

static inline size_t channel_write(struct channel *channel, const struct piece *piece)
{
    return channel->kind->write(channel, piece);
}

static inline size_t channel_splice(struct channel *from, struct channel *to, bool leaves_last)
{
    return from->kind->splice(from, to, leaves_last);
}

static inline struct channel_state channel_state(const struct channel *channel)
{
    return channel->kind->state(channel);
}

static inline bool channel_can_write(const struct channel *channel)
{
    struct channel_state state = channel_state(channel);
    return !state.is_congested && !state.is_broken;
}

static inline nanos channel_time_stalled(const struct channel *channel)
{
    return channel->kind->time_stalled(channel);
}

static inline void channel_yield(struct channel *channel)
{
    channel->kind->yield(channel);
}
