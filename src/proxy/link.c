#include "proxy/link.h"

#include <stdlib.h>

/* Where what is learned about the server is kept, wherever the link itself rests. */
static struct shelf *server_shelf(const struct link *link)
{
    return &link->terminus.server->shelves[link->proxy->index];
}

static nanos age_of(const struct link *link)
{
    return proxy_now(link->proxy) - link->idle_since;
}

static void unshelve(struct link *link)
{
    link->shelf->count--;
    link->shelf = NULL;
    list_remove(&link->shelf_link);
    list_remove(&link->idle_link);
}

void link_close(struct link *link)
{
    if (!link)
        return;
    if (link->shelf)
        unshelve(link);
    timer_stop(&link->timer);
    h1_close(&link->h1, h1_needs_reset(&link->h1));
    record_release(&link->terminus.server->record);
    free(link);
}

void link_note_hang_up(const struct link *link)
{
    server_shelf(link)->patience = age_of(link);
}

/* A server has nothing to say between responses: bytes or an end both spoil the link. */
static bool close_if_spoilt(struct link *link)
{
    char byte;
    if (conn_read(&link->h1.conn, &byte, 1) == CONN_BLOCKED)
        return false;
    link_note_hang_up(link);
    link_close(link);
    return true;
}

static void on_news_while_idle(void *link)
{
    close_if_spoilt(link);
}

/* The timer is left running when a link is taken, since putting it off again costs less. */
static void on_timer(struct timer *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    if (!link->shelf)
        return;
    struct shelf *learned = server_shelf(link);
    learned->patience = MAX(learned->patience, age_of(link));
    link_close(link);
}

struct link *link_create(struct proxy *proxy, const struct terminus *terminus)
{
    struct link *link = malloc(sizeof *link);
    if (!link)
        return NULL;
    *link = (struct link){.proxy = proxy, .terminus = *terminus};
    record_hold(&link->terminus.server->record);
    h1_init(&link->h1, &proxy->h1, false);
    timer_init(&link->timer, proxy_loop(proxy), on_timer);
    return link;
}

/* What was learned may have been a restart and no rule, so each refusal weakens it. */
static void pass_over(struct link *link)
{
    nanos *patience = &server_shelf(link)->patience;
    *patience = MAX(*patience + *patience / 8, age_of(link));
    link_close(link);
}

struct link *link_take(struct shelf *shelf, const struct terminus *terminus, bool is_cautious)
{
    for (struct list *node = shelf->links.previous, *older; node != &shelf->links; node = older) {
        struct link *link = CONTAINER_OF(node, struct link, shelf_link);
        older = node->previous;
        if (!terminus_equal(&link->terminus, terminus))
            continue;
        link->h1.conn.readable |= is_cautious; /* the loop may not have heard yet */
        if (close_if_spoilt(link))
            continue;
        if (is_cautious && age_of(link) > server_shelf(link)->patience / 2) {
            pass_over(link);
            break;
        }
        unshelve(link);
        return link;
    }
    return NULL;
}

void link_rest(struct link *link, struct shelf *shelf, unsigned most_idle, nanos timeout)
{
    struct h1_conn *h1 = &link->h1;
    if (most_idle == 0 || !http1_start_over(h1) || h1->intake.length > 0 ||
        conn_is_congested(&h1->conn) || h1->conn.peer_ended ||
        !terminus_is_wanted(&link->terminus, link->proxy)) {
        link_close(link);
        return;
    }
    LIST_EACH (node, &shelf->links) {
        if (shelf->count < most_idle)
            break;
        link_close(CONTAINER_OF(node, struct link, shelf_link));
    }
    if (h1->idle_seconds > 0)
        server_shelf(link)->patience = MIN(server_shelf(link)->patience, h1->idle_seconds * SECOND);
    link->shelf = shelf;
    link->idle_since = proxy_now(link->proxy);
    shelf->count++;
    list_append(&shelf->links, &link->shelf_link);
    list_append(&link->proxy->idle_links, &link->idle_link);
    channel_attach(&h1->channel, on_news_while_idle, link);
    timer_start(&link->timer, timeout);
    close_if_spoilt(link);
}

void shelf_close_links(struct shelf *shelf)
{
    LIST_EACH (node, &shelf->links)
        link_close(CONTAINER_OF(node, struct link, shelf_link));
}

void idle_links_review(struct proxy *proxy)
{
    LIST_EACH (node, &proxy->idle_links) {
        struct link *link = CONTAINER_OF(node, struct link, idle_link);
        if (!terminus_is_wanted(&link->terminus, link->proxy))
            link_close(link);
    }
}

void idle_links_shed(struct proxy *proxy)
{
    LIST_EACH (node, &proxy->idle_links)
        link_close(CONTAINER_OF(node, struct link, idle_link));
}
