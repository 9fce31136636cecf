/* Decides the order of one queue and when to shed from it, after CoDel with adaptive LIFO. This is
 * pure logic, and the caller does the locking.
 *
 * A queue is first in, first out, and sheds nothing, for as long as its clients wait for their
 * answers. Once most of the work that it hands out is wasted on clients that give up, it is under
 * pressure, and serves the newest client first. If the queue keeps growing as well, it also sheds
 * each client that has waited for a small part of the time after which the others gave up. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* A zeroed one is ready. */
struct codel {
    nanos pressure_until;
    nanos sheds_until;
    nanos standing_since; /* when the queue was last empty; 0 while it is */
    nanos patience;       /* how long the clients that gave up had waited, as a moving average */
    unsigned waste;       /* rises with each wasted request, and falls with each grant */

    /* Clients that began to wait, and waiting clients that got a backend, in the current window. */
    unsigned arrivals;
    unsigned grants;
    unsigned last_grants; /* in the window before */
    unsigned growing_windows;
    nanos window_ends_at;
};

void codel_record_arrival(struct codel *codel, nanos now);
void codel_record_grant(struct codel *codel, nanos now);

/* A client gave up because of the wait: at the front of the queue, or at a backend. */
void codel_record_waste(struct codel *codel, nanos waited, nanos now);

/* A client left the queue for reasons of its own. */
void codel_record_departure(struct codel *codel);

void codel_record_drop(struct codel *codel, nanos now);
void codel_record_empty(struct codel *codel);

static inline bool codel_is_lifo(const struct codel *codel, nanos now)
{
    return now < codel->pressure_until;
}

/* How long a client is left to wait before it is shed, once shedding has begun. */
nanos codel_short_wait(const struct codel *codel);

/* How long a client may wait now before it is shed, or FOREVER if none is shed. The newest few
 * clients may wait longer, so that a backend which comes free finds work. */
nanos codel_max_wait(const struct codel *codel, bool is_among_newest, nanos now);
