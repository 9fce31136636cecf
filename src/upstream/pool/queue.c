#include "upstream/pool/queue.h"

#include "upstream/pool/choose.h"

static void unlink_claim(struct pool_state *state, struct claim *claim)
{
    list_remove(&claim->queue_link);
    state->waiting--;
    state->waiting_for_room -= claim->waits_for == CLAIM_WAITS_FOR_ROOM;
}

static void note_wait(struct pool_state *state, struct claim *claim, enum claim_result reason,
                      nanos now)
{
    if (claim->wanted)
        claim->wanted->endpoint->full_in_pass = state->queue_pass;
    if (claim->waits_for == reason)
        return;
    const struct pool_timeouts *timeouts = &state->current->config->timeouts;
    bool is_for_room = reason == CLAIM_WAITS_FOR_ROOM;
    state->waiting_for_room += is_for_room - (claim->waits_for == CLAIM_WAITS_FOR_ROOM);
    claim->deadline = deadline_after(now, is_for_room ? timeouts->queue : timeouts->connect);
    claim->waits_for = reason;
}

static enum claim_result try_claim(struct pool_state *state, struct claim *claim, nanos now)
{
    enum claim_result result = choose_backend(claim, state->current, now);
    if (claim_must_wait(result))
        note_wait(state, claim, result, now);
    else
        unlink_claim(state, claim);
    return result;
}

/* Spares a long queue one hash each, every time some other backend finishes. */
static bool is_still_blocked(struct pool_state *state, const struct claim *claim)
{
    struct endpoint *wanted = claim->wanted ? claim->wanted->endpoint : NULL;
    if (wanted && !member_has_room(claim->wanted))
        wanted->full_in_pass = state->queue_pass;
    return wanted && wanted->full_in_pass == state->queue_pass;
}

/* Whether whatever blocks this claim blocks every first try behind it too. */
static bool speaks_for_all(const struct pool_state *state, const struct claim *claim)
{
    return claim->tries == 0 && !claim->is_impatient && claim->standard == STANDARD_HEALTHY &&
           claim->cookie.length == 0 && !claim->pinned && !is_placed_by_key(claim, state->current);
}

/* Unless `is_thorough`, only room may have changed. Returns what became of `newcomer`. */
static enum claim_result serve(struct pool_state *state, struct claim *newcomer, bool is_thorough,
                               nanos now)
{
    state->queue_pass++;
    LIST_EACH (node, &state->queue) {
        struct claim *claim = CONTAINER_OF(node, struct claim, queue_link);
        if (claim == newcomer)
            return try_claim(state, claim, now);
        if (!is_thorough && is_still_blocked(state, claim))
            continue;
        enum claim_result result = try_claim(state, claim, now);
        if (!claim_must_wait(result)) {
            loop_post(claim->loop, &claim->wake);
        } else if (!is_thorough && speaks_for_all(state, claim)) {
            if (newcomer && newcomer->is_impatient && result == CLAIM_WAITS_FOR_CHECK)
                return try_claim(state, newcomer, now);
            if (newcomer)
                note_wait(state, newcomer, result, now);
            return result;
        }
    }
    return CLAIM_NO_BACKEND;
}

void queue_offer_room(struct pool_state *state, nanos now)
{
    serve(state, NULL, false, now);
}

void queue_reconsider(struct pool_state *state, nanos now)
{
    serve(state, NULL, true, now);
}

void queue_disband(struct pool_state *state)
{
    LIST_EACH (node, &state->queue) {
        struct claim *claim = CONTAINER_OF(node, struct claim, queue_link);
        unlink_claim(state, claim);
        loop_post(claim->loop, &claim->wake);
    }
}

enum claim_result queue_join(struct claim *claim, const struct pool *pool, nanos now)
{
    struct pool_state *state = pool->state;
    claim->queued_in = state;
    claim->waits_for = CLAIM_GRANTED;
    claim->wanted = NULL;

    pthread_mutex_lock(&state->lock);
    if (!state->current)
        state->current = pool; /* the pool has left the file, and its last declaration is freed */
    list_append(&state->queue, &claim->queue_link);
    state->waiting++;
    enum claim_result result = serve(state, claim, false, now);
    /* A wait for a first check is short and is nobody's overload, so the bound spares it. */
    if (result == CLAIM_WAITS_FOR_ROOM &&
        state->waiting_for_room > state->current->config->max_queue) {
        unlink_claim(state, claim);
        result = CLAIM_QUEUE_FULL;
    }
    pthread_mutex_unlock(&state->lock);
    return result;
}

bool queue_leave(struct claim *claim)
{
    struct pool_state *state = claim->queued_in;
    pthread_mutex_lock(&state->lock);
    bool was_waiting = list_is_linked(&claim->queue_link);
    if (was_waiting)
        unlink_claim(state, claim);
    pthread_mutex_unlock(&state->lock);
    return was_waiting;
}
