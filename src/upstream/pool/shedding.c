#include "upstream/pool/shedding.h"

#include <inttypes.h>

#include "base/events.h"
#include "base/units.h"
#include "upstream/pool/pool.h"

/* Copies what the queues' CoDels have found to where it is read without the lock. */
static void publish_pressure(struct pool_state *state, nanos now)
{
    nanos until = 0;
    nanos patience = FOREVER;
    for (enum priority priority = PRIORITY_LOW; priority < PRIORITY_COUNT; priority++) {
        const struct codel *codel = &state->queues[priority].codel;
        until = MAX(until, codel->pressure_until);
        if (codel_is_lifo(codel, now))
            patience = MIN(patience, codel->patience);
    }
    STORE_RELAXED(state->patience, patience);
    STORE_RELAXED(state->pressure_until, until);
}

bool shedding_record_waste(struct pool_state *state, enum priority priority, nanos waited,
                           nanos now)
{
    if (!state->current || state->current->config->overload == OVERLOAD_OFF ||
        state->queues[priority].count == 0 || 3 * waited < 2 * LOAD_RELAXED(state->usual_wait))
        return false;
    codel_record_waste(&state->queues[priority].codel, waited, now);
    publish_pressure(state, now);
    return true;
}

void shedding_reset(struct pool_state *state)
{
    for (enum priority priority = PRIORITY_LOW; priority < PRIORITY_COUNT; priority++)
        state->queues[priority].codel = (struct codel){0};
    STORE_RELAXED(state->pressure_until, 0);
}

static uint64_t total_shed(const struct pool_state *state)
{
    uint64_t total = 0;
    for (enum priority priority = PRIORITY_LOW; priority < PRIORITY_COUNT; priority++)
        total += state->queues[priority].shed;
    return total;
}

static struct duration_text rounded(nanos span)
{
    return duration_format(span -
                           span % (span < 100 * MILLISECOND ? MILLISECOND : 10 * MILLISECOND));
}

void shedding_describe(const struct pool_state *state, struct text *out, nanos now)
{
    enum priority highest = PRIORITY_LOW;
    for (enum priority priority = PRIORITY_LOW; priority < PRIORITY_COUNT; priority++) {
        if (now < state->queues[priority].codel.sheds_until)
            highest = priority;
    }
    const struct codel *codel = &state->queues[highest].codel;
    if (now >= codel->sheds_until) {
        text_add_string(out, "its backends are full, and clients have waited for as long as "
                             "timeouts.response");
        return;
    }
    text_printf(out,
                "its backends are full and clients gave up after %s, so those of %s priority%s "
                "are turned away after %s",
                rounded(codel->patience).string, priority_name(highest),
                highest == PRIORITY_LOW ? "" : " or lower",
                rounded(codel_short_wait(codel)).string);
}

void shedding_record_drop(struct pool_state *state, enum priority priority, nanos now)
{
    publish_pressure(state, now);
    if (state->shedding_since == 0) {
        state->shedding_since = now;
        state->shed_before = total_shed(state);
        struct text reason = {0};
        shedding_describe(state, &reason, now);
        log_event(LOG_WARNING, ABOUT(EVENT_POOL, state->record.name), "pool %s is overloaded: %s",
                  state->record.name, text_string(&reason));
        text_free(&reason);
    }
    state->queues[priority].shed++;
    state->last_shed_at = now;
}

void shedding_end_if_over(struct pool_state *state, nanos now)
{
    pthread_mutex_lock(&state->lock);
    if (state->shedding_since != 0 && now - state->last_shed_at >= SECOND) {
        log_event(LOG_INFO, ABOUT(EVENT_POOL, state->record.name),
                  "pool %s is no longer overloaded: it shed %" PRIu64 " in %s", state->record.name,
                  total_shed(state) - state->shed_before,
                  rounded(state->last_shed_at - state->shedding_since).string);
        state->shedding_since = 0;
    }
    pthread_mutex_unlock(&state->lock);
}
