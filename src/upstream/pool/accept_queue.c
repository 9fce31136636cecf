#include "upstream/pool/accept_queue.h"

/* Connections are kept from 200 requests a second on, once 20 have come ahead of that pace. Below
 * that, a new connection costs little. It is also safer, since a PHP script may go on working after
 * fastcgi_finish_request(), and the connection's next request then waits for it. */
#define BUSY_PER_REQUEST (5 * MILLISECOND)
#define MIN_BUSY_TIME (100 * MILLISECOND)
#define MAX_BUSY_TIME (500 * MILLISECOND)

/* A new connection is taken to be waiting for a process once it has had no answer for MAX_WAIT, or
 * for MIN_WAIT while a kept one has had several. */
#define MIN_WAIT (10 * MILLISECOND)
#define MAX_WAIT (50 * MILLISECOND)
#define MAX_ANSWERS_AHEAD 8

/* A request that takes this long has either waited, or is too slow for a new connection to matter.
 */
#define SLOW_REQUEST (100 * MILLISECOND)

/* These two let in the backend's other clients, of which nothing is known. */
#define MAX_AGE (500 * MILLISECOND)
#define MAX_IDLE_TIME (50 * MILLISECOND)

#define PAUSE_TIME (600 * SECOND)

void accept_queue_pause_reuse(struct accept_queue *queue, nanos now)
{
    STORE_RELAXED(queue->paused_until, now + PAUSE_TIME);
}

static bool is_paused(struct accept_queue *queue, nanos now)
{
    return now < LOAD_RELAXED(queue->paused_until);
}

bool accept_queue_count_request(struct accept_queue *queue, nanos now)
{
    /* Two workers may overwrite each other's count, which only happens at a high rate. */
    nanos busy_for = MAX(LOAD_RELAXED(queue->busy_until) - now, 0);
    if (busy_for < MAX_BUSY_TIME)
        STORE_RELAXED(queue->busy_until, now + busy_for + BUSY_PER_REQUEST);
    return busy_for >= MIN_BUSY_TIME && !is_paused(queue, now);
}

struct queue_place accept_queue_join(struct accept_queue *queue, nanos now)
{
    return (struct queue_place){.number = ++queue->opened, .opened_at = now};
}

void accept_queue_leave(struct accept_queue *queue, const struct queue_place *place)
{
    uint64_t accepted = queue->accepted;
    while (accepted < place->number &&
           !atomic_compare_exchange_weak(&queue->accepted, &accepted, place->number))
        continue;
}

/* Returns whether some connection up to `number` still waits, and if so counts it as served by the
 * process that the caller will free. So one connection is closed for each that waits, and no more.
 * Otherwise those that replace the closed ones could have yet more closed, without end. */
static bool give_way(struct accept_queue *queue, uint64_t number)
{
    uint64_t accepted = queue->accepted;
    while (accepted < number) {
        if (atomic_compare_exchange_weak(&queue->accepted, &accepted, accepted + 1))
            return true;
    }
    return false;
}

bool accept_queue_allows_reuse(struct accept_queue *queue, struct queue_place *place,
                               nanos began_at, nanos now)
{
    if (now - began_at >= SLOW_REQUEST || now - place->opened_at >= MAX_AGE ||
        is_paused(queue, now))
        return false;
    if (queue->accepted < place->awaited) {
        nanos wait = ++place->answers_ahead >= MAX_ANSWERS_AHEAD ? MIN_WAIT : MAX_WAIT;
        return now - place->awaited_since < wait || !give_way(queue, place->awaited);
    }
    place->answers_ahead = 0;
    place->awaited = queue->opened;
    place->awaited_since = now;
    return true;
}

bool accept_queue_allows_idling(struct accept_queue *queue, nanos idle_for)
{
    return idle_for < MAX_IDLE_TIME && !give_way(queue, queue->opened);
}
