#include "proxy/worker_context.h"

#include "proxy/h1_upstream.h"
#include "proxy/h2_upstream.h"
#include "proxy/session.h"

bool worker_context_init(struct worker_context *worker, struct loop *loop, unsigned index)
{
    worker->index = index;
    worker->random.state = random_seed();
    worker->admission.loop = loop;
    worker->admission.worker = index;
    list_init(&worker->sessions);
    list_init(&worker->idle_h1_upstreams);
    list_init(&worker->h2_upstreams);
    conn_context_init(&worker->conns, loop);
    return h2_context_init(&worker->h2, &worker->conns) &&
           listener_start(&worker->backstage, index + 1);
}

void worker_context_finish(struct worker_context *worker)
{
    conn_context_finish(&worker->conns);
    listener_finish(&worker->backstage);
    text_free(&worker->scratch);
    h1_context_free(&worker->h1);
    h2_context_finish(&worker->h2);
}

void worker_review_connections(struct worker_context *worker)
{
    LIST_EACH (node, &worker->sessions) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        session->kind->review(session);
    }
    h1_upstreams_review(worker);
    h2_upstreams_review(worker);
}

void worker_close_idle_upstreams(struct worker_context *worker)
{
    h1_upstreams_close_idle(worker);
    h2_upstreams_close_idle(worker);
}

void worker_abort_sessions(struct worker_context *worker)
{
    LIST_EACH (node, &worker->sessions) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        session->kind->abort(session);
    }
    worker_close_idle_upstreams(worker);
    redis_client_configure(&worker->admission.redis, NULL);
}
