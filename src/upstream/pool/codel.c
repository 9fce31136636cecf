#include "upstream/pool/codel.h"

#include "base/macros.h"

/* A window ends when it has both this length and this many arrivals and grants. */
#define WINDOW_TIME (500 * MILLISECOND)
#define WINDOW_EVENTS 16

/* One burst makes the queue grow in one window, and is not overload. */
#define GROWING_WINDOWS_TO_SHED 2

/* A wasted request outweighs two grants, so `waste` climbs once over half of the work is lost. */
#define WASTE_WEIGHT 2
#define MIN_WASTE 8

#define MIN_WAIT (5 * MILLISECOND)
#define MAX_WAIT SECOND
#define LONG_WAITS 3 /* a long wait, in short ones */

static void advance_window(struct codel *codel, nanos now)
{
    if (now < codel->window_ends_at || codel->arrivals + codel->grants < WINDOW_EVENTS)
        return;
    codel->growing_windows = codel->arrivals > codel->grants ? codel->growing_windows + 1 : 0;
    codel->last_grants = codel->grants;
    codel->arrivals = codel->grants = 0;
    codel->window_ends_at = now + WINDOW_TIME;
}

void codel_record_arrival(struct codel *codel, nanos now)
{
    if (codel->standing_since == 0) {
        codel->standing_since = now;
        codel->window_ends_at = now + WINDOW_TIME;
    }
    advance_window(codel, now);
    codel->arrivals++;
}

void codel_record_grant(struct codel *codel, nanos now)
{
    advance_window(codel, now);
    codel->grants++;
    codel->waste -= codel->waste > 0;
}

/* Shedding removes the evidence for itself, so it lasts until nothing has been shed for a while. */
static nanos hold_time(const struct codel *codel)
{
    return MAX(SECOND, MIN(codel->patience / 2, 5 * SECOND));
}

void codel_record_waste(struct codel *codel, nanos waited, nanos now)
{
    bool is_first = codel->waste == 0 && !codel_is_lifo(codel, now);
    /* The estimate falls slowly, so that one mass disconnect does not make shedding harsher. */
    nanos change = waited - codel->patience;
    codel->patience += is_first ? change : change / (change > 0 ? 4 : 64);

    unsigned threshold = MAX(MIN_WASTE, codel->last_grants / 4);
    codel->waste = MIN(codel->waste + WASTE_WEIGHT, threshold);
    if (codel->waste == threshold || codel_is_lifo(codel, now))
        codel->pressure_until = now + hold_time(codel);
}

void codel_record_departure(struct codel *codel)
{
    codel->arrivals -= codel->arrivals > 0;
}

void codel_record_drop(struct codel *codel, nanos now)
{
    codel->pressure_until = codel->sheds_until = now + hold_time(codel);
}

void codel_record_empty(struct codel *codel)
{
    codel->waste = codel->arrivals = codel->grants = codel->last_grants = 0;
    codel->growing_windows = 0;
    codel->standing_since = 0;
}

nanos codel_short_wait(const struct codel *codel)
{
    return MAX(MIN_WAIT, MIN(codel->patience / 8, MAX_WAIT));
}

/* A queue that empties now and then is serving everyone, so nothing is shed from it. */
nanos codel_max_wait(const struct codel *codel, bool is_among_newest, nanos now)
{
    nanos wait = codel_short_wait(codel);
    bool is_standing =
        codel->standing_since != 0 && now - codel->standing_since >= LONG_WAITS * wait;
    bool begins = codel_is_lifo(codel, now) && codel->growing_windows >= GROWING_WINDOWS_TO_SHED;
    if (!is_standing || !(begins || now < codel->sheds_until))
        return FOREVER;
    return is_among_newest ? LONG_WAITS * wait : wait;
}
