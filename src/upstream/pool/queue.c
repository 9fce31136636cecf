#include "upstream/pool/queue.h"

#include "upstream/pool/choose.h"
#include "upstream/pool/shedding.h"

#define MIN_POLL_DELAY (20 * MILLISECOND)
#define RESCAN_INTERVAL SECOND

/* How many clients of a priority count as its newest; see codel_max_wait. */
#define NEWEST_CLIENTS 2

static struct selection *selection_at(const struct list *node)
{
    return CONTAINER_OF(node, struct selection, queue_link);
}

static struct priority_queue *queue_of(struct pool_state *state, const struct selection *selection)
{
    return &state->queues[selection->priority];
}

static struct selection *tied_selection_at(const struct list *node)
{
    return CONTAINER_OF(node, struct selection, tie_link);
}

static void untie(struct selection *selection)
{
    struct endpoint *endpoint = selection->tied_to;
    list_remove(&selection->tie_link);
    selection->tied_to = NULL;
    for (enum priority priority = PRIORITY_LOW; endpoint && priority < PRIORITY_COUNT; priority++) {
        if (!list_is_empty(&endpoint->waiting[priority]))
            return;
    }
    if (endpoint)
        list_remove(&endpoint->wanted_link);
}

/* Lists the selection with the others that wait for the same one backend, or with those that can
 * use any. A scan then passes over all the clients of a full backend at once. */
static void tie(struct pool_state *state, struct selection *selection)
{
    struct endpoint *endpoint = selection->wanted ? selection->wanted->endpoint : NULL;
    if (endpoint == selection->tied_to && list_is_linked(&selection->tie_link))
        return;
    untie(selection);
    selection->tied_to = endpoint;
    if (endpoint && !list_is_linked(&endpoint->wanted_link))
        list_append(&state->wanted_endpoints, &endpoint->wanted_link);

    struct list *head =
        endpoint ? &endpoint->waiting[selection->priority] : &queue_of(state, selection)->untied;
    struct list *next = head;
    while (next->previous != head &&
           tied_selection_at(next->previous)->queued_at > selection->queued_at)
        next = next->previous;
    list_append(next, &selection->tie_link);
}

static void unlink_selection(struct pool_state *state, struct selection *selection)
{
    struct priority_queue *queue = queue_of(state, selection);
    list_remove(&selection->queue_link);
    untie(selection);
    state->waiting--;
    state->waiting_for_capacity -= selection->waits_for == SELECTION_WAITS_FOR_CAPACITY;
    if (--queue->count == 0)
        codel_record_empty(&queue->codel);
}

static void wake(struct pool_state *state, struct selection *selection)
{
    unlink_selection(state, selection);
    loop_post(selection->loop, &selection->wake);
}

static void refuse(struct pool_state *state, struct selection *selection,
                   enum selection_result refusal)
{
    selection->refusal = refusal;
    wake(state, selection);
}

/* A client that a concurrency limit holds back would otherwise be waiting at the backend, so it
 * gets as long as it would have there. */
static nanos timeout_for(const struct pool_config *config, const struct selection *selection,
                         enum selection_result reason)
{
    if (reason == SELECTION_WAITS_FOR_CHECK)
        return config->timeouts.connect;
    if (reason == SELECTION_WAITS_FOR_LIMIT)
        return selection->response_timeout ? selection->response_timeout
                                           : config->timeouts.response;
    return config->max_queue == 0 || config->timeouts.queue == 0 ? selection->grace_period
                                                                 : config->timeouts.queue;
}

static void set_wait_reason(struct pool_state *state, struct selection *selection,
                            enum selection_result reason, nanos now)
{
    if (selection->waits_for == reason)
        return;
    if (selection->waits_for == SELECTION_UNDECIDED)
        codel_record_arrival(&queue_of(state, selection)->codel, now);
    state->waiting_for_capacity += (reason == SELECTION_WAITS_FOR_CAPACITY) -
                                   (selection->waits_for == SELECTION_WAITS_FOR_CAPACITY);
    selection->deadline =
        deadline_after(now, timeout_for(state->current->config, selection, reason));
    selection->waits_for = reason;
}

static enum selection_result try_selection(struct pool_state *state, struct selection *selection,
                                           nanos now)
{
    enum selection_result result = choose_backend(selection, state->current, now);
    if (selection_must_wait(result)) {
        if (selection->wanted)
            selection->wanted->endpoint->full_in_scan = state->queue_scan;
        tie(state, selection);
        set_wait_reason(state, selection, result, now);
        return result;
    }
    if (selection->waits_for != SELECTION_UNDECIDED)
        codel_record_grant(&queue_of(state, selection)->codel, now);
    unlink_selection(state, selection);
    return result;
}

/* One pass over the queue, in the order of service. */
struct scan {
    struct pool_state *state;
    struct selection *arriving;
    nanos now;
    enum selection_result result;      /* for `arriving` */
    enum selection_result untied_wait; /* why no untied client can be served, once that is known */
};

static struct list *first_of(const struct list *head, bool is_lifo)
{
    return is_lifo ? head->previous : head->next;
}

/* Either selection may be NULL. */
static struct selection *served_sooner(struct selection *a, struct selection *b, bool is_lifo)
{
    if (!a || !b)
        return a ? a : b;
    return (is_lifo ? b->queued_at > a->queued_at : b->queued_at < a->queued_at) ? b : a;
}

/* The next client of this priority whose one backend has room, or NULL. */
static struct selection *next_tied(const struct scan *scan, enum priority priority, bool is_lifo)
{
    struct selection *next = NULL;
    LIST_EACH (node, &scan->state->wanted_endpoints) {
        struct endpoint *endpoint = CONTAINER_OF(node, struct endpoint, wanted_link);
        const struct list *waiting = &endpoint->waiting[priority];
        if (list_is_empty(waiting) || endpoint->full_in_scan == scan->state->queue_scan)
            continue;
        struct selection *first = tied_selection_at(first_of(waiting, is_lifo));
        if (backend_has_room(first->wanted, scan->now))
            next = served_sooner(next, first, is_lifo);
        else
            endpoint->full_in_scan = scan->state->queue_scan;
    }
    return next;
}

/* Whether whatever blocks this selection also blocks every first try behind it. */
static bool blocks_rest_of_queue(const struct pool_state *state, const struct selection *selection)
{
    return selection->tries == 0 && !selection->skips_check_wait &&
           selection->eligibility == ELIGIBLE_HEALTHY && selection->cookie.length == 0 &&
           !selection->pinned && !is_placed_by_key(selection, state->current);
}

/* Picks for the clients of one priority. Returns true once it has picked for `arriving`. */
static bool serve_priority(struct scan *scan, enum priority priority)
{
    struct pool_state *state = scan->state;
    struct priority_queue *queue = &state->queues[priority];
    bool is_lifo = codel_is_lifo(&queue->codel, scan->now);
    struct list *node = first_of(&queue->untied, is_lifo);
    for (;;) {
        bool has_untied = node != &queue->untied && scan->untied_wait == SELECTION_UNDECIDED;
        struct selection *untied = has_untied ? tied_selection_at(node) : NULL;
        struct selection *selection =
            served_sooner(next_tied(scan, priority, is_lifo), untied, is_lifo);
        if (!selection)
            return false;
        if (selection == untied)
            node = first_of(node, is_lifo);

        scan->result = try_selection(state, selection, scan->now);
        if (selection == scan->arriving)
            return true;
        if (!selection_must_wait(scan->result))
            loop_post(selection->loop, &selection->wake);
        else if (blocks_rest_of_queue(state, selection))
            scan->untied_wait = scan->result;
    }
}

/* Nobody is shed for a limit until one has been shown to help. */
static bool may_be_shed(const struct pool_state *state, const struct selection *selection,
                        nanos now)
{
    return selection->waits_for == SELECTION_WAITS_FOR_CAPACITY ||
           (selection->waits_for == SELECTION_WAITS_FOR_LIMIT && pool_has_proven_limit(state, now));
}

/* While one priority is being shed, the lower ones get no backend, so they are shed too. */
static void shed_overdue(struct pool_state *state, const struct selection *arriving, nanos now)
{
    struct codel *shedding = NULL;
    for (int priority = PRIORITY_HIGH; priority >= PRIORITY_LOW; priority--) {
        struct priority_queue *queue = &state->queues[priority];
        if (codel_max_wait(&queue->codel, false, now) != FOREVER)
            shedding = &queue->codel;
        if (!shedding)
            continue;
        LIST_EACH (node, &queue->selections) {
            struct selection *oldest = selection_at(node);
            if (oldest == arriving || !may_be_shed(state, oldest, now) ||
                now - oldest->queued_at <
                    codel_max_wait(shedding, queue->count <= NEWEST_CLIENTS, now))
                break;
            if (shedding == &queue->codel)
                codel_record_drop(shedding, now);
            shedding_record_drop(state, priority, now);
            refuse(state, oldest, SELECTION_SHED);
        }
    }
}

/* Picks for the queued selections in order, on the assumption that only the backends' room has
 * changed. Returns the result for `arriving`, which may be NULL. */
static enum selection_result serve(struct pool_state *state, struct selection *arriving, nanos now)
{
    struct scan scan = {state, arriving, now, .untied_wait = SELECTION_UNDECIDED};
    state->queue_scan++;
    if (pool_is_under_pressure(state, now))
        shed_overdue(state, arriving, now);
    for (int priority = PRIORITY_HIGH; priority >= PRIORITY_LOW; priority--) {
        if (serve_priority(&scan, priority))
            return scan.result;
    }

    if (!arriving)
        return SELECTION_NO_BACKEND;
    if (arriving->skips_check_wait && scan.untied_wait == SELECTION_WAITS_FOR_CHECK)
        return try_selection(state, arriving, now);
    set_wait_reason(state, arriving, scan.untied_wait, now);
    return scan.untied_wait;
}

void queue_on_room(struct pool_state *state, nanos now)
{
    if (state->waiting == 0)
        return;
    pthread_mutex_lock(&state->lock);
    serve(state, NULL, now);
    pthread_mutex_unlock(&state->lock);
}

void queue_rescan(struct pool_state *state, nanos now)
{
    state->rescanned_at = now;
    state->queue_scan++;
    for (int priority = PRIORITY_HIGH; priority >= PRIORITY_LOW; priority--) {
        struct list *head = &state->queues[priority].selections;
        bool is_lifo = codel_is_lifo(&state->queues[priority].codel, now);
        for (struct list *node = first_of(head, is_lifo); node != head;) {
            struct selection *selection = selection_at(node);
            node = first_of(node, is_lifo);
            if (!selection_must_wait(try_selection(state, selection, now)))
                loop_post(selection->loop, &selection->wake);
        }
    }
}

void queue_wake_all(struct pool_state *state)
{
    for (int priority = PRIORITY_HIGH; priority >= PRIORITY_LOW; priority--) {
        LIST_EACH (node, &state->queues[priority].selections)
            wake(state, selection_at(node));
    }
}

/* The client that would be served last, of those that wait for capacity. */
static struct selection *last_in_line(struct pool_state *state, struct selection *arriving,
                                      nanos now)
{
    for (enum priority priority = PRIORITY_LOW; priority <= arriving->priority; priority++) {
        const struct priority_queue *queue = &state->queues[priority];
        const struct list *head = &queue->selections;
        const struct list *last = first_of(head, !codel_is_lifo(&queue->codel, now));
        if (last != head && selection_at(last)->waits_for == SELECTION_WAITS_FOR_CAPACITY)
            return selection_at(last);
    }
    return arriving;
}

/* Only max_connections fills the queue. A wait for a first check is short, and a client that a
 * concurrency limit holds back would otherwise be waiting at the backend. */
static bool is_over_max_queue(const struct pool_state *state, const struct selection *arriving)
{
    uint64_t max = state->current->config->max_queue;
    if (max == 0 && arriving->grace_period > 0)
        max = state->picks - state->releases + 1;
    return state->waiting_for_capacity > max;
}

enum selection_result queue_join(struct selection *selection, const struct pool *pool, nanos now)
{
    struct pool_state *state = pool->state;
    selection->queued_in = state;
    selection->queued_at = now;
    selection->waits_for = selection->refusal = SELECTION_UNDECIDED;
    selection->wanted = NULL;

    pthread_mutex_lock(&state->lock);
    if (!state->current)
        state->current = pool; /* a reload removed the pool, and its newest generation is freed */
    list_append(&queue_of(state, selection)->selections, &selection->queue_link);
    queue_of(state, selection)->count++;
    state->waiting++;
    tie(state, selection);
    enum selection_result result = serve(state, selection, now);

    if (result == SELECTION_WAITS_FOR_CAPACITY && is_over_max_queue(state, selection)) {
        struct selection *last = last_in_line(state, selection, now);
        if (last == selection) {
            unlink_selection(state, selection);
            result = SELECTION_QUEUE_FULL;
        } else {
            refuse(state, last, SELECTION_QUEUE_FULL);
        }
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

/* A client that leaves from the middle of the queue costs nothing. If one of the oldest leaves,
 * then the wait has reached the patience of the clients that are being served. */
void queue_record_abandonment(struct selection *selection, nanos now)
{
    struct pool_state *state = selection->queued_in;
    pthread_mutex_lock(&state->lock);
    if (list_is_linked(&selection->queue_link) &&
        selection->waits_for != SELECTION_WAITS_FOR_CHECK) {
        const struct selection *oldest = selection_at(queue_of(state, selection)->selections.next);
        nanos waited = now - selection->queued_at;
        nanos longest =
            oldest->gave_up_after != 0 ? oldest->gave_up_after : now - oldest->queued_at;
        selection->gave_up_after = waited >= MIN_PATIENCE ? waited : 0;
        bool is_among_oldest = selection->gave_up_after != 0 && 4 * waited >= 3 * longest;
        if (!is_among_oldest || !shedding_record_waste(state, selection->priority, waited, now))
            codel_record_departure(&queue_of(state, selection)->codel);
    }
    pthread_mutex_unlock(&state->lock);
}

static void time_out(struct pool_state *state, struct selection *selection, nanos now)
{
    if (selection->waits_for == SELECTION_WAITS_FOR_CHECK) {
        /* The first health check hangs, so the client goes on to the backups and fallbacks. */
        selection->skips_check_wait = true;
        wake(state, selection);
    } else if (selection->waits_for == SELECTION_WAITS_FOR_LIMIT) {
        (void)shedding_record_waste(state, selection->priority, now - selection->queued_at, now);
        shedding_record_drop(state, selection->priority, now);
        refuse(state, selection, SELECTION_SHED);
    } else {
        bool has_no_queue = state->current->config->max_queue == 0;
        refuse(state, selection, has_no_queue ? SELECTION_QUEUE_FULL : SELECTION_QUEUE_TIMEOUT);
    }
}

void queue_poll(struct selection *selection, nanos now)
{
    struct pool_state *state = selection->queued_in;
    pthread_mutex_lock(&state->lock);
    if (list_is_linked(&selection->queue_link) && now >= selection->deadline)
        time_out(state, selection, now);
    else if (now - MAX(state->rescanned_at, selection->queued_at) >= RESCAN_INTERVAL)
        queue_rescan(state, now);
    else
        serve(state, NULL, now);
    pthread_mutex_unlock(&state->lock);
}

/* The delay grows with the wait, so that a long queue costs little. */
nanos queue_poll_delay(const struct selection *selection, nanos now)
{
    nanos delay = MAX(MIN_POLL_DELAY, MIN((now - selection->queued_at) / 2, RESCAN_INTERVAL));
    return MIN(delay, selection->deadline - now);
}
