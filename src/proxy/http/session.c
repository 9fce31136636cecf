#include "proxy/http/session.h"

#include <stdlib.h>

#include "proxy/h1_upstream.h"
#include "proxy/h2_upstream.h"
#include "proxy/http/conn_auth.h"

void http_session_begin(struct http_session *session, const struct session_kind *kind,
                        struct worker_context *worker, const struct accepted_conn *accepted)
{
    *session = (struct http_session){.generation = accepted->generation, .bind = accepted->bind};
    refcount_retain(&session->generation->refs);
    session_begin(&session->base, kind, worker, accepted);
}

static void let_go(struct http_session *session)
{
    struct private_conns *own = session->private_conns;
    if (own) {
        idle_pool_close_h1(&own->idle_pool);
        idle_pool_retire_h2(&own->idle_pool);
        sign_ins_free(own->sign_ins);
        free(own);
    }
    refcount_release(&session->generation->refs);
}

void http_session_end(struct http_session *session, enum end_reason why)
{
    let_go(session);
    session_end(&session->base, why);
}

void http_session_detach(struct http_session *session)
{
    let_go(session);
    session_detach(&session->base);
}

static const struct bind *successor_of(const struct bind *bind, const struct bind_index *binds)
{
    const struct bind *next = table_get(&binds->by_address, slice_of(bind->address));
    if (!next)
        next = table_get(&binds->by_listener, slice_of(bind->frontend->config->section.name));
    const struct listener_config *config = next ? next->frontend->config : NULL;
    return config && config->mode == MODE_HTTP &&
                   config->tls.policy == bind->frontend->config->tls.policy
               ? next
               : NULL;
}

bool http_session_follow_reload(struct http_session *session)
{
    struct generation_ref *newest = session->base.worker->generation;
    if (!newest)
        return false;
    /* A worker that has already reloaded may have handed the visitor to one that has not. */
    if (newest == session->generation || newest->number < session->generation->number)
        return true;
    const struct bind *bind = successor_of(session->bind, newest->binds);
    if (!bind)
        return false;
    session_move(&session->base, bind->frontend->listener);
    refcount_retain(&newest->refs);
    refcount_release(&session->generation->refs);
    session->generation = newest;
    session->bind = bind;
    return true;
}

struct private_conns *http_session_private_conns(struct http_session *session)
{
    if (!session->private_conns &&
        (session->private_conns = aligned_alloc(CACHE_LINE, sizeof *session->private_conns))) {
        idle_pool_init(&session->private_conns->idle_pool);
        session->private_conns->sign_ins = NULL;
    }
    return session->private_conns;
}
