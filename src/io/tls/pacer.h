/* Shares one loop's time between TLS handshakes and all other work. One step of a handshake can
 * take milliseconds, so only a few run in each turn of the loop, and the rest wait here. Client
 * addresses take turns, so a burst from one address does not delay the handshakes of another.
 *
 * This module reads no clock and touches no socket. Only the loop's thread may use it. */
#pragma once

#include <stdint.h>

#include "base/clock.h"
#include "base/list.h"

/* Clients are hashed into this many queues, as in stochastic fair queueing. */
#define PACER_CLIENT_QUEUES 256

/* The queue of the handshakes that this process begins, with backends. */
#define PACER_OUTBOUND PACER_CLIENT_QUEUES

/* The bounds of the time for handshakes in one turn. The step that passes a bound is completed. */
#define PACER_MIN_SLICE MILLISECOND
#define PACER_MAX_SLICE (4 * MILLISECOND)

struct pacer_queue {
    struct list steps;
    struct list link; /* in `rotation`; a queue that has emptied may still be there */
};

struct pacer {
    struct pacer_queue clients[PACER_CLIENT_QUEUES];
    struct list rotation;
    struct list outbound;
    bool is_outbound_next;
    nanos spent; /* on steps in this turn; whoever runs a step adds to it */
    nanos slice;
    nanos paused_at; /* when the last turn ended with steps still waiting; otherwise 0 */
};

void pacer_init(struct pacer *pacer);
bool pacer_has_waiting(struct pacer *pacer);

/* Whether a step may run at once, without waiting in a queue. */
static inline bool pacer_has_room(struct pacer *pacer)
{
    return pacer->spent < PACER_MIN_SLICE && !pacer_has_waiting(pacer);
}

/* Queues a step, which list_remove cancels. A handshake that is under way goes before the new ones
 * in its queue, so that the work already done for it is not lost to a timeout. */
void pacer_add(struct pacer *pacer, struct list *step, unsigned queue, bool is_under_way);

/* At the end of a turn in which steps wait, call pacer_begin_slice, run each step that pacer_next
 * returns until it returns NULL, and call pacer_end_slice. */
void pacer_begin_slice(struct pacer *pacer, nanos now);
struct list *pacer_next(struct pacer *pacer);
void pacer_end_slice(struct pacer *pacer, nanos now);

/* Ends a turn in which no step waits. */
static inline void pacer_skip_slice(struct pacer *pacer)
{
    pacer->spent = pacer->paused_at = 0;
}
