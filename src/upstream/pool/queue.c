#include "upstream/pool/queue.h"

#include "upstream/pool/choose.h"

static void unlink_claim(struct pool_state *state, struct selection *selection)
{
    list_remove(&selection->queue_link);
    state->waiting--;
    state->waiting_for_room -= selection->waits_for == CLAIM_WAITS_FOR_ROOM;
}

static void note_wait(struct pool_state *state, struct selection *selection,
                      enum selection_result reason, nanos now)
{
    if (selection->wanted)
        selection->wanted->endpoint->full_in_pass = state->queue_pass;
    if (selection->waits_for == reason)
        return;
    const struct pool_timeouts *timeouts = &state->current->config->timeouts;
    bool is_for_room = reason == CLAIM_WAITS_FOR_ROOM;
    state->waiting_for_room += is_for_room - (selection->waits_for == CLAIM_WAITS_FOR_ROOM);
    selection->deadline = deadline_after(now, is_for_room ? timeouts->queue : timeouts->connect);
    selection->waits_for = reason;
}

static enum selection_result try_claim(struct pool_state *state, struct selection *selection,
                                       nanos now)
{
    enum selection_result result = choose_backend(selection, state->current, now);
    if (selection_must_wait(result))
        note_wait(state, selection, result, now);
    else
        unlink_claim(state, selection);
    return result;
}

/* Spares a long queue one hash each, every time some other backend finishes. */
static bool is_still_blocked(struct pool_state *state, const struct selection *selection)
{
    struct endpoint *wanted = selection->wanted ? selection->wanted->endpoint : NULL;
    if (wanted && !member_has_room(selection->wanted))
        wanted->full_in_pass = state->queue_pass;
    return wanted && wanted->full_in_pass == state->queue_pass;
}

/* Whether whatever blocks this claim blocks every first try behind it too. */
static bool speaks_for_all(const struct pool_state *state, const struct selection *selection)
{
    return selection->tries == 0 && !selection->is_impatient &&
           selection->standard == STANDARD_HEALTHY && selection->cookie.length == 0 &&
           !selection->pinned && !is_placed_by_key(selection, state->current);
}

/* Unless `is_thorough`, only room may have changed. Returns what became of `newcomer`. */
static enum selection_result serve(struct pool_state *state, struct selection *newcomer,
                                   bool is_thorough, nanos now)
{
    state->queue_pass++;
    LIST_EACH (node, &state->queue) {
        struct selection *selection = CONTAINER_OF(node, struct selection, queue_link);
        if (selection == newcomer)
            return try_claim(state, selection, now);
        if (!is_thorough && is_still_blocked(state, selection))
            continue;
        enum selection_result result = try_claim(state, selection, now);
        if (!selection_must_wait(result)) {
            loop_post(selection->loop, &selection->wake);
        } else if (!is_thorough && speaks_for_all(state, selection)) {
            if (newcomer && newcomer->is_impatient && result == SELECTION_WAITS_FOR_CHECK)
                return try_claim(state, newcomer, now);
            if (newcomer)
                note_wait(state, newcomer, result, now);
            return result;
        }
    }
    return SELECTION_NO_BACKEND;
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
        struct selection *selection = CONTAINER_OF(node, struct selection, queue_link);
        unlink_claim(state, selection);
        loop_post(selection->loop, &selection->wake);
    }
}

enum selection_result queue_join(struct selection *selection, const struct pool *pool, nanos now)
{
    struct pool_state *state = pool->state;
    selection->queued_in = state;
    selection->waits_for = SELECTION_GRANTED;
    selection->wanted = NULL;

    pthread_mutex_lock(&state->lock);
    if (!state->current)
        state->current = pool; /* the pool has left the file, and its last declaration is freed */
    list_append(&state->queue, &selection->queue_link);
    state->waiting++;
    enum selection_result result = serve(state, selection, false, now);
    /* A wait for a first check is short and is nobody's overload, so the bound spares it. */
    if (result == CLAIM_WAITS_FOR_ROOM &&
        state->waiting_for_room > state->current->config->max_queue) {
        unlink_claim(state, selection);
        result = SELECTION_QUEUE_FULL;
    }
    pthread_mutex_unlock(&state->lock);
    return result;
}

bool queue_leave(struct selection *selection)
{
    struct pool_state *state = selection->queued_in;
    pthread_mutex_lock(&state->lock);
    bool was_waiting = list_is_linked(&selection->queue_link);
    if (was_waiting)
        unlink_claim(state, selection);
    pthread_mutex_unlock(&state->lock);
    return was_waiting;
}
