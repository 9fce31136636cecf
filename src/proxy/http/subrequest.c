#include "proxy/http/subrequest.h"

#include "proxy/http/pipeline.h"

void subrequest_finish(struct subrequest *subrequest)
{
    timer_stop(&subrequest->timer);
    upstream_request_finish(&subrequest->upstream);
    private_conns_free(subrequest->private_conns);
    text_free(&subrequest->message.body.data);
    arena_free(&subrequest->arena);
    pipeline_release(subrequest->pipeline);
}

void subrequest_wake(void *self)
{
    struct subrequest *subrequest = self;
    struct upstream_request *upstream = &subrequest->upstream;
    if (!upstream->is_started && upstream->end_reason == NOT_ENDED)
        upstream_request_start(upstream);
    upstream_request_advance(upstream);

    struct piece piece;
    for (size_t moved = 0; !subrequest->is_paused && upstream_request_read(upstream, &piece);) {
        if (subrequest->kind->on_piece)
            subrequest->kind->on_piece(subrequest, &piece);
        moved += piece.wire_size + 1;
        if (moved >= CONN_BYTES_PER_TURN) {
            upstream_request_yield(upstream);
            break;
        }
    }

    if (upstream->end_reason == NOT_ENDED) {
        upstream_request_wait(upstream, !subrequest->is_paused);
        return;
    }
    subrequest_finish(subrequest);
    subrequest->kind->on_end(subrequest, upstream->end_reason);
}

/* The timer fires once for the first turn, and then at the deadline. */
static void on_timer(struct timer *timer)
{
    struct subrequest *subrequest = CONTAINER_OF(timer, struct subrequest, timer);
    nanos left = subrequest->deadline - loop_now(timer->loop);
    if (left <= 0)
        upstream_request_end(&subrequest->upstream, ABORTED_BACKEND_TIMEOUT);
    else if (subrequest->deadline != FOREVER)
        timer_start(timer, left);
    subrequest_wake(subrequest);
}

bool subrequest_init(struct subrequest *subrequest, const struct subrequest_kind *kind,
                     struct exchange *exchange, struct upstream_target *target)
{
    struct worker_context *worker = exchange_worker(exchange);
    subrequest->arena = arena_over(subrequest->first_arena, sizeof subrequest->first_arena);
    if (!message_copy(&subrequest->message, exchange_message(exchange), &subrequest->arena)) {
        arena_free(&subrequest->arena);
        return false;
    }
    subrequest->kind = kind;
    subrequest->pipeline = pipeline_retain(exchange_pipeline(exchange));
    subrequest->private_conns = NULL;
    subrequest->is_paused = false;
    timer_init(&subrequest->timer, worker_loop(worker), on_timer);
    upstream_request_init(&subrequest->upstream, &worker->upstream, &subrequest->message, target,
                          exchange_generation(exchange));
    return true;
}

bool subrequest_run(struct subrequest *subrequest, struct exchange *exchange, nanos timeout)
{
    subrequest->peers = *session_peers(exchange_session(exchange));
    subrequest->deadline = deadline_after(worker_now(exchange_worker(exchange)), timeout);
    timer_start(&subrequest->timer, 0);
    return upstream_request_set_owner(
        &subrequest->upstream, (struct upstream_owner){subrequest_wake, subrequest,
                                                       upstream_client_absent(&subrequest->peers),
                                                       &subrequest->private_conns});
}
