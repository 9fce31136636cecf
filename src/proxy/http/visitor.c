#include "proxy/http/visitor.h"

#include <stdlib.h>

#include "proxy/h1_upstream.h"
#include "proxy/h2_upstream.h"
#include "proxy/http/sign_in.h"

void visitor_begin(struct visitor *visitor, const struct session_kind *kind, struct proxy *proxy,
                   const struct arrival *arrival)
{
    *visitor = (struct visitor){.view = arrival->view, .door = arrival->door};
    hold_take(&visitor->view->hold);
    session_begin(&visitor->session, kind, proxy, arrival);
}

static void let_go(struct visitor *visitor)
{
    struct private_conns *own = visitor->private_conns;
    if (own) {
        idle_pool_close_h1(&own->idle_pool);
        idle_pool_retire_h2(&own->idle_pool);
        sign_ins_free(own->sign_ins);
        free(own);
    }
    hold_drop(&visitor->view->hold);
}

void visitor_end(struct visitor *visitor, enum listener_counter why)
{
    let_go(visitor);
    session_end(&visitor->session, why);
}

void visitor_dissolve(struct visitor *visitor)
{
    let_go(visitor);
    session_dissolve(&visitor->session);
}

static const struct door *successor_of(const struct door *door, const struct doors *doors)
{
    const struct door *next = table_get(&doors->by_address, slice_of(door->address));
    if (!next)
        next = table_get(&doors->by_listener, slice_of(door->frontend->config->section.name));
    const struct listener_config *config = next ? next->frontend->config : NULL;
    return config && config->mode == MODE_HTTP &&
                   config->tls.policy == door->frontend->config->tls.policy
               ? next
               : NULL;
}

bool visitor_follow(struct visitor *visitor)
{
    struct view *newest = visitor->session.proxy->view;
    if (!newest)
        return false;
    /* A worker that has already reloaded may have handed the visitor to one that has not. */
    if (newest == visitor->view || newest->generation < visitor->view->generation)
        return true;
    const struct door *door = successor_of(visitor->door, newest->doors);
    if (!door)
        return false;
    session_move(&visitor->session, door->frontend->listener);
    hold_take(&newest->hold);
    hold_drop(&visitor->view->hold);
    visitor->view = newest;
    visitor->door = door;
    return true;
}

struct private_conns *http_session_private_conns(struct visitor *visitor)
{
    if (!visitor->private_conns &&
        (visitor->private_conns = aligned_alloc(CACHE_LINE, sizeof *visitor->private_conns))) {
        idle_pool_init(&visitor->private_conns->idle_pool);
        visitor->private_conns->sign_ins = NULL;
    }
    return visitor->private_conns;
}
