#include "proxy/proxy.h"

#include "proxy/h1_upstream.h"
#include "proxy/h2_upstream.h"
#include "proxy/session.h"

bool proxy_init(struct proxy *proxy, struct loop *loop, unsigned index)
{
    proxy->index = index;
    proxy->random.state = random_seed();
    proxy->admitter.loop = loop;
    proxy->admitter.worker = index;
    list_init(&proxy->sessions);
    list_init(&proxy->idle_h1_upstreams);
    list_init(&proxy->h2_upstreams);
    conn_context_init(&proxy->conns, loop);
    return h2_context_init(&proxy->h2, &proxy->conns) &&
           listener_start(&proxy->backstage, index + 1);
}

void proxy_finish(struct proxy *proxy)
{
    conn_context_finish(&proxy->conns);
    listener_finish(&proxy->backstage);
    text_free(&proxy->scratch);
    h1_context_free(&proxy->h1);
    h2_context_finish(&proxy->h2);
}

void proxy_review(struct proxy *proxy)
{
    LIST_EACH (node, &proxy->sessions) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        session->kind->review(session);
    }
    h1_upstreams_review(proxy);
    h2_upstreams_review(proxy);
}

void proxy_shed(struct proxy *proxy)
{
    h1_upstreams_close_idle(proxy);
    h2_upstreams_close_idle(proxy);
}

void proxy_cut_all(struct proxy *proxy)
{
    LIST_EACH (node, &proxy->sessions) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        session->kind->cut(session);
    }
    proxy_shed(proxy);
    ledger_configure(&proxy->admitter.ledger, NULL);
}
