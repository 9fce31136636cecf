/* What is known of the connections that wait for a FastCGI backend to accept them, and what follows
 * for the reuse of other connections.
 *
 * php-fpm gives each connection one of its few processes, for as long as the connection is open.
 * Further connections wait in the kernel, which tells us nothing. But they are accepted in order.
 * So they are numbered, and an answer on one shows that all before it have been accepted.
 *
 * Any worker may call these. A zeroed queue is empty. */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "base/macros.h"

struct accept_queue {
    _Atomic uint64_t opened;    /* the number of the newest connection */
    _Atomic uint64_t accepted;  /* up to this number, each is accepted or has had a process freed */
    _Atomic nanos busy_until;   /* each request moves it on a little */
    _Atomic nanos paused_until; /* no connection is kept before this time */
};

/* What one connection remembers. */
struct queue_place {
    uint64_t number;
    nanos opened_at;
    uint64_t awaited; /* the newest connection at `awaited_since` */
    nanos awaited_since;
    unsigned answers_ahead; /* on this connection, since then */
};

/* Counts a request. Returns whether requests come so fast that connections are worth keeping. */
bool accept_queue_count_request(struct accept_queue *queue, nanos now);

/* These two note a new connection, and the first bytes that come back on it. */
struct queue_place accept_queue_join(struct accept_queue *queue, nanos now);
void accept_queue_leave(struct accept_queue *queue, const struct queue_place *place);

/* Whether a connection may be kept, now that its request has ended. If not, it must be closed. */
bool accept_queue_allows_reuse(struct accept_queue *queue, struct queue_place *place,
                               nanos began_at, nanos now);

/* Whether a connection may stay idle. If not, it must be closed. Ask every one or two
 * IDLE_CHECK_INTERVAL. */
bool accept_queue_allows_idling(struct accept_queue *queue, nanos idle_for);

#define IDLE_CHECK_INTERVAL (5 * MILLISECOND)

/* Stops reuse for a while. Call this when a request on a reused connection has had no answer for
 * REUSE_STALL_TIME, since it may be waiting for a script that works on after its response. */
void accept_queue_pause_reuse(struct accept_queue *queue, nanos now);

#define REUSE_STALL_TIME (250 * MILLISECOND)
