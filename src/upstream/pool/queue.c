#include "upstream/pool/queue.h"

#include "upstream/pool/choose.h"

static void unlink_selection(struct pool_state *state, struct selection *selection)
{
    list_remove(&selection->queue_link);
    state->waiting--;
    state->waiting_for_capacity -= selection->waits_for == SELECTION_WAITS_FOR_CAPACITY;
}

static void set_wait_reason(struct pool_state *state, struct selection *selection,
                            enum selection_result reason, nanos now)
{
    if (selection->wanted)
        selection->wanted->endpoint->full_in_scan = state->queue_scan;
    if (selection->waits_for == reason)
        return;
    const struct pool_timeouts *timeouts = &state->current->config->timeouts;
    bool is_for_capacity = reason == SELECTION_WAITS_FOR_CAPACITY;
    state->waiting_for_capacity +=
        is_for_capacity - (selection->waits_for == SELECTION_WAITS_FOR_CAPACITY);
    selection->deadline =
        deadline_after(now, is_for_capacity ? timeouts->queue : timeouts->connect);
    selection->waits_for = reason;
}

static enum selection_result try_selection(struct pool_state *state, struct selection *selection,
                                           nanos now)
{
    enum selection_result result = choose_backend(selection, state->current, now);
    if (selection_must_wait(result))
        set_wait_reason(state, selection, result, now);
    else
        unlink_selection(state, selection);
    return result;
}

/* Whether the one backend that the selection waits for is still full. This saves hashing every key
 * in a long queue each time some other backend frees a slot. */
static bool is_still_blocked(struct pool_state *state, const struct selection *selection)
{
    struct endpoint *wanted = selection->wanted ? selection->wanted->endpoint : NULL;
    if (wanted && !backend_has_capacity(selection->wanted))
        wanted->full_in_scan = state->queue_scan;
    return wanted && wanted->full_in_scan == state->queue_scan;
}

/* Whether whatever blocks this selection also blocks every first try behind it. */
static bool blocks_rest_of_queue(const struct pool_state *state, const struct selection *selection)
{
    return selection->tries == 0 && !selection->skips_check_wait &&
           selection->eligibility == ELIGIBLE_HEALTHY && selection->cookie.length == 0 &&
           !selection->pinned && !is_placed_by_key(selection, state->current);
}

/* Picks for the queued selections in order. Without `is_full_scan`, assumes that only capacity has
 * changed. Returns the result for `arriving`. */
static enum selection_result serve(struct pool_state *state, struct selection *arriving,
                                   bool is_full_scan, nanos now)
{
    state->queue_scan++;
    LIST_EACH (node, &state->queue) {
        struct selection *selection = CONTAINER_OF(node, struct selection, queue_link);
        if (selection == arriving)
            return try_selection(state, selection, now);
        if (!is_full_scan && is_still_blocked(state, selection))
            continue;
        enum selection_result result = try_selection(state, selection, now);
        if (!selection_must_wait(result)) {
            loop_post(selection->loop, &selection->wake);
        } else if (!is_full_scan && blocks_rest_of_queue(state, selection)) {
            if (arriving && arriving->skips_check_wait && result == SELECTION_WAITS_FOR_CHECK)
                return try_selection(state, arriving, now);
            if (arriving)
                set_wait_reason(state, arriving, result, now);
            return result;
        }
    }
    return SELECTION_NO_BACKEND;
}

void queue_on_release(struct pool_state *state, nanos now)
{
    serve(state, NULL, false, now);
}

void queue_rescan(struct pool_state *state, nanos now)
{
    serve(state, NULL, true, now);
}

void queue_wake_all(struct pool_state *state)
{
    LIST_EACH (node, &state->queue) {
        struct selection *selection = CONTAINER_OF(node, struct selection, queue_link);
        unlink_selection(state, selection);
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
        state->current = pool; /* a reload removed the pool, and its newest generation is freed */
    list_append(&state->queue, &selection->queue_link);
    state->waiting++;
    enum selection_result result = serve(state, selection, false, now);
    /* A wait for a first check is short and is not overload, so max_queue does not apply. */
    if (result == SELECTION_WAITS_FOR_CAPACITY &&
        state->waiting_for_capacity > state->current->config->max_queue) {
        unlink_selection(state, selection);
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
        unlink_selection(state, selection);
    pthread_mutex_unlock(&state->lock);
    return was_waiting;
}
