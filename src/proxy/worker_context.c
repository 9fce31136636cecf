#include "proxy/worker_context.h"

#include "cache/disk/open_objects.h"
#include "proxy/files/file_cache.h"
#include "proxy/session.h"
#include "upstream/fastcgi_upstream.h"
#include "upstream/h1_upstream.h"
#include "upstream/h2_upstream.h"
#include "upstream/orphan.h"
#include "upstream/request.h"

static void init_upstream(struct worker_context *worker, struct loop *loop)
{
    struct upstream_context *upstream = &worker->upstream;
    upstream->worker = worker->index;
    upstream->loop = loop;
    upstream->random = &worker->random;
    upstream->conns = &worker->conns;
    upstream->h1 = &worker->h1;
    upstream->h2 = &worker->h2;
    upstream->http1 = &upstream_http1;
    upstream->http2 = &upstream_http2;
    list_init(&upstream->requests);
    list_init(&upstream->idle_h1_upstreams);
    list_init(&upstream->h2_upstreams);
    list_init(&upstream->idle_fastcgi_upstreams);
    list_init(&upstream->orphans);
}

bool worker_context_init(struct worker_context *worker, struct loop *loop, unsigned index)
{
    worker->index = index;
    worker->random.state = random_seed();
    worker->hash_secret = random_seed();
    worker->admission.loop = loop;
    worker->admission.worker = index;
    list_init(&worker->sessions);
    init_upstream(worker, loop);
    conn_context_init(&worker->conns, loop);
    return h2_context_init(&worker->h2, &worker->conns);
}

void worker_context_finish(struct worker_context *worker)
{
    conn_context_finish(&worker->conns);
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
    upstream_requests_review(&worker->upstream);
    h1_upstreams_review(&worker->upstream);
    h2_upstreams_review(&worker->upstream);
}

void worker_close_idle_upstreams(struct worker_context *worker)
{
    h1_upstreams_close_idle(&worker->upstream);
    h2_upstreams_close_idle(&worker->upstream);
    fastcgi_upstreams_close_idle(&worker->upstream);
    orphans_free_descriptors(&worker->upstream);
    file_cache_clear(worker->files);
    open_objects_free_descriptors();
}

void worker_abort_sessions(struct worker_context *worker)
{
    LIST_EACH (node, &worker->sessions) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        session->kind->abort(session);
    }
    upstream_requests_abort(&worker->upstream);
    worker_close_idle_upstreams(worker);
    file_cache_free(worker->files);
    worker->files = NULL;
    redis_client_configure(&worker->admission.redis, NULL);
}
