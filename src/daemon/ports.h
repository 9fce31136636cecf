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

/* Binds each address that is not bound yet, and reports failures in `errors`. With
 * `replaces_unreachable`, also rebinds a Unix socket whose file is gone. The caller must release
 * `sockets` whatever the outcome. */
bool ports_hold(struct ports *ports, const struct generation *generation, unsigned workers,
                bool replaces_unreachable, bound_socket_list *sockets, struct text *errors);

/* Gives each Unix socket its listener's socket_mode. */
void ports_set_modes(const bound_socket_list *sockets, struct text *warnings);

/* Whether only the outgoing list holds the port. This is valid only while one list replaces
 * another. */
static inline bool port_is_closing(const struct port *port)
{
    return port->record.holders == 1;
}

/* Closes the ports that no other list holds. */
void ports_release(struct ports *ports, bound_socket_list *sockets);
