/* The listening sockets, kept by address and not by listener, so that a reload which keeps an
 * address keeps its queue of waiting clients. For the control thread. */
#pragma once

#include "daemon/inheritance.h"
#include "daemon/runtime/runtime.h"

struct port {
    struct record record;
    struct binding *binding;
};

/* One address of one listener. */
struct bound_socket {
    struct port *port;
    const struct bind *bind;
};

typedef ARRAY_OF(struct bound_socket) bound_socket_list;

struct ports {
    struct registry by_address;
    struct inheritance *inheritance;
    unsigned rebound; /* how often a Unix socket had to be bound again */
};

void ports_init(struct ports *ports, struct inheritance *inheritance);

/* Binds whatever is not bound yet, and says in `errors` what could not be. With
 * `replaces_unreachable`, that includes a Unix socket whose file is gone. Release the list whatever
 * the outcome. */
bool ports_hold(struct ports *ports, const struct generation *generation, unsigned workers,
                bool replaces_unreachable, bound_socket_list *sockets, struct text *errors);

/* Gives each Unix socket its listener's socket_mode. */
void ports_set_modes(const bound_socket_list *sockets, struct text *warnings);

/* While one list gives way to the next: whether only the outgoing one holds the port. */
static inline bool port_is_closing(const struct port *port)
{
    return port->record.holders == 1;
}

/* Closes the ports that no other list holds. */
void ports_release(struct ports *ports, bound_socket_list *sockets);
