#include "io/tls/pacer.h"

#include "base/macros.h"

void pacer_init(struct pacer *pacer)
{
    *pacer = (struct pacer){0};
    list_init(&pacer->rotation);
    list_init(&pacer->outbound);
    for (size_t i = 0; i < PACER_CLIENT_QUEUES; i++) {
        list_init(&pacer->clients[i].steps);
        list_init(&pacer->clients[i].link);
    }
}

static struct pacer_queue *next_client_queue(struct pacer *pacer)
{
    LIST_EACH (node, &pacer->rotation) {
        struct pacer_queue *queue = CONTAINER_OF(node, struct pacer_queue, link);
        if (!list_is_empty(&queue->steps))
            return queue;
        list_remove(node);
    }
    return NULL;
}

bool pacer_has_waiting(struct pacer *pacer)
{
    return !list_is_empty(&pacer->outbound) || next_client_queue(pacer);
}

void pacer_add(struct pacer *pacer, struct list *step, unsigned queue, bool is_under_way)
{
    struct list *steps = &pacer->outbound;
    if (queue != PACER_OUTBOUND) {
        steps = &pacer->clients[queue].steps;
        if (!list_is_linked(&pacer->clients[queue].link))
            list_append(&pacer->rotation, &pacer->clients[queue].link);
    }
    list_append(is_under_way ? steps->next : steps, step);
}

/* Handshakes get as much time as other work has just taken, so a busy loop does not starve them. */
void pacer_begin_slice(struct pacer *pacer, nanos now)
{
    nanos other_work = pacer->paused_at != 0 ? now - pacer->paused_at : 0;
    pacer->slice = MIN(MAX(other_work, PACER_MIN_SLICE), PACER_MAX_SLICE);
}

/* Every second step is an outbound one, since a request that was already admitted waits for it. */
struct list *pacer_next(struct pacer *pacer)
{
    if (pacer->spent >= pacer->slice)
        return NULL;
    struct pacer_queue *queue = next_client_queue(pacer);
    struct list *step = NULL;
    if (!list_is_empty(&pacer->outbound) && (pacer->is_outbound_next || !queue)) {
        step = pacer->outbound.next;
        pacer->is_outbound_next = false;
    } else if (queue) {
        step = queue->steps.next;
        list_remove(&queue->link);
        list_append(&pacer->rotation, &queue->link);
        pacer->is_outbound_next = true;
    }
    if (step)
        list_remove(step);
    return step;
}

void pacer_end_slice(struct pacer *pacer, nanos now)
{
    pacer->spent = 0;
    pacer->paused_at = pacer_has_waiting(pacer) ? now : 0;
}
