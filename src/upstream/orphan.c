#include "upstream/orphan.h"

#include <stdlib.h>

#define MAX_ORPHANS 4096 /* for each worker */

struct orphan {
    struct upstream_context *context;
    struct list link;
    struct lease lease;
    struct attempt attempt; /* has no channel once the backend can no longer be watched */
    struct timer timer;
};

static void close_channel(struct orphan *orphan)
{
    if (orphan->attempt.channel)
        orphan->attempt.protocol->close(&orphan->attempt, NULL, NULL);
    orphan->attempt.channel = NULL;
}

static void finish(struct orphan *orphan)
{
    close_channel(orphan);
    timer_stop(&orphan->timer);
    lease_release(&orphan->lease, loop_now(orphan->context->loop));
    list_remove(&orphan->link);
    orphan->context->orphan_count--;
    free(orphan);
}

static void stop_watching(struct orphan *orphan)
{
    close_channel(orphan);
    timer_start(&orphan->timer, lease_presumed_work(&orphan->lease));
}

static void on_timer(struct timer *timer)
{
    finish(CONTAINER_OF(timer, struct orphan, timer));
}

/* A late answer is enough to bring back a backend that was taken out for giving none. */
static void record_answer(struct orphan *orphan, unsigned status)
{
    struct lease *lease = &orphan->lease;
    nanos now = loop_now(orphan->context->loop);
    if (status >= 500) {
        lease_record_failure(lease);
        return;
    }
    lease_record_answer(lease, now);
    lease_report(lease, OUTCOME_SERVED, now - lease->sent_at, NULL, now);
}

static void on_ready(void *self)
{
    struct orphan *orphan = self;
    struct piece piece;
    enum channel_status status = channel_read(orphan->attempt.channel, &piece);
    if (status == CHANNEL_PIECE && piece_has_final_head(&piece)) {
        record_answer(orphan, piece.head->status);
        finish(orphan);
    } else if (status == CHANNEL_PIECE) {
        channel_yield(orphan->attempt.channel);
    } else if (status != CHANNEL_BLOCKED) {
        stop_watching(orphan);
    }
}

/* A lease is kept only so that the backend is not given too much. That no longer matters once this
 * process will send the backend nothing more. */
static bool is_worth_keeping(const struct lease *lease, const struct upstream_context *context)
{
    return context->generation && lease->endpoint->listed_in >= context->generation->number &&
           !lease_is_revoked(lease);
}

/* Moves the lease to a new orphan. Returns NULL, and leaves the lease, if there is to be none. */
static struct orphan *create(struct upstream_context *context, struct lease *lease)
{
    if (context->orphan_count >= MAX_ORPHANS || !is_worth_keeping(lease, context))
        return NULL;
    struct orphan *orphan = malloc(sizeof *orphan);
    if (!orphan)
        return NULL;
    *orphan = (struct orphan){.context = context, .lease = *lease};
    *lease = (struct lease){0};
    list_append(&context->orphans, &orphan->link);
    context->orphan_count++;
    timer_init(&orphan->timer, context->loop, on_timer);
    lease_orphan(&orphan->lease, loop_now(context->loop));
    return orphan;
}

void orphan_adopt(struct attempt *attempt, struct dial *dial, nanos timeout)
{
    struct orphan *orphan = create(dial->context, &dial->selection.lease);
    if (!orphan)
        return;
    if (attempt->protocol->half_close) {
        attempt->protocol->half_close(attempt);
        orphan->attempt = *attempt;
        attempt->channel = NULL;
        channel_attach(orphan->attempt.channel, on_ready, orphan);
        channel_yield(orphan->attempt.channel);
        timer_start(&orphan->timer, timeout);
    } else {
        stop_watching(orphan);
    }
}

void orphan_adopt_lease(struct upstream_context *context, struct lease *lease)
{
    struct orphan *orphan = create(context, lease);
    if (orphan)
        stop_watching(orphan);
}

void orphans_review(struct upstream_context *context)
{
    LIST_EACH (node, &context->orphans) {
        struct orphan *orphan = CONTAINER_OF(node, struct orphan, link);
        if (!is_worth_keeping(&orphan->lease, context))
            finish(orphan);
    }
}

void orphans_free_descriptors(struct upstream_context *context)
{
    LIST_EACH (node, &context->orphans) {
        struct orphan *orphan = CONTAINER_OF(node, struct orphan, link);
        if (orphan->attempt.channel)
            stop_watching(orphan);
    }
}

void orphans_close(struct upstream_context *context)
{
    LIST_EACH (node, &context->orphans)
        finish(CONTAINER_OF(node, struct orphan, link));
}
