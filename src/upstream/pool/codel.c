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
    if (codel->window_ends_at == 0)
        codel->window_ends_at = now + WINDOW_TIME;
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
    codel->patience = is_first ? waited : codel->patience + (waited - codel->patience) / 8;

    unsigned threshold = MAX(MIN_WASTE, codel->last_grants / 4);
    codel->waste = MIN(codel->waste + WASTE_WEIGHT, threshold);
    if (codel->waste == threshold || codel_is_lifo(codel, now))
        codel->pressure_until = now + hold_time(codel);
}

void codel_record_drop(struct codel *codel, nanos now)
{
    codel->pressure_until = codel->sheds_until = now + hold_time(codel);
}

void codel_record_empty(struct codel *codel)
{
    codel->waste = codel->arrivals = codel->grants = codel->last_grants = 0;
    codel->growing_windows = 0;
    codel->window_ends_at = 0;
}

nanos codel_max_wait(const struct codel *codel, bool is_among_newest, nanos now)
{
    bool sheds = now < codel->sheds_until ||
                 (codel_is_lifo(codel, now) && codel->growing_windows >= GROWING_WINDOWS_TO_SHED);
    if (!sheds)
        return FOREVER;
    nanos wait = MAX(MIN_WAIT, MIN(codel->patience / 8, MAX_WAIT));
    return is_among_newest ? 3 * wait : wait;
}
