/* An HTTP/1 connection to a backend. Between requests it rests on a shelf: its server's, or, if it
 * carried one client's PROXY header or sign-in, that client's. It belongs to one worker. */
#pragma once

#include "proxy/dial.h"

struct link {
    struct h1_conn h1;
    struct proxy *proxy;
    struct terminus terminus;
    struct shelf *shelf; /* NULL while in use */
    struct list shelf_link;
    struct list idle_link;
    nanos idle_since; /* 0 until it has served once */
    struct timer timer;
};

/* The caller connects it. NULL without memory. */
struct link *link_create(struct proxy *proxy, const struct terminus *terminus);

/* An idle link, or NULL. For a request that cannot be sent again,
 * it passes over any link that the server may be about to close. */
struct link *link_take(struct shelf *shelf, const struct terminus *terminus, bool is_cautious);

/* Shelves the link if it can serve again, and closes it otherwise. */
void link_rest(struct link *link, struct shelf *shelf, unsigned most_idle, nanos timeout);

/* Accepts NULL. */
void link_close(struct link *link);

/* Notes that the server closed the link while it was idle, or just as it was reused. */
void link_note_hang_up(const struct link *link);

void shelf_close_links(struct shelf *shelf);

/* Closes the idle links of servers that are gone or revoked; and all idle links. */
void idle_links_review(struct proxy *proxy);
void idle_links_shed(struct proxy *proxy);
