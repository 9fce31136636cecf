#include "proxy/http/session.h"

void http_session_begin(struct http_session *session, const struct session_kind *kind,
                        struct worker_context *worker, const struct accepted_conn *accepted)
{
    *session = (struct http_session){.generation = accepted->generation, .bind = accepted->bind};
    refcount_retain(&session->generation->refs);
    session_begin(&session->base, kind, worker, accepted);
    session_set_waiting(&session->base, true);
}

static void release(struct http_session *session)
{
    private_conns_free(session->private_conns);
    refcount_release(&session->generation->refs);
}

void http_session_end(struct http_session *session, enum end_reason why)
{
    release(session);
    session_end(&session->base, why);
}

void http_session_detach(struct http_session *session)
{
    release(session);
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
    struct generation_ref *newest = worker_generation(session->base.worker);
    if (!newest)
        return false;
    if (!generation_ref_is_outdated(session->generation, newest))
        return true;
    const struct bind *bind = successor_of(session->bind, newest->binds);
    if (!bind)
        return false;
    session_move(&session->base, bind->frontend->listener);
    generation_ref_move(&session->generation, newest);
    session->bind = bind;
    session_count_for_client(&session->base);
    return true;
}
