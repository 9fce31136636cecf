#include "daemon/ports.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct port_params {
    const struct ports *ports;
    const struct address_index *open; /* every port, by its address */
    const struct address *address;
    unsigned workers;
    mode_t mode;
    int error;
};

static bool overlaps_any(const struct port_params *params)
{
    struct address_search search = address_index_search(params->open, params->address);
    return address_search_next(&search) ||
           inheritance_overlaps(params->ports->inheritance, params->address);
}

static bool start(struct record *record, void *context)
{
    struct port *port = (struct port *)record;
    struct port_params *params = context;
    struct listen_options options = {
        .socket_count = params->workers,
        .overlaps_own = overlaps_any(params),
        .mode = params->mode,
    };
    struct binding *inherited = inheritance_take(params->ports->inheritance, params->address);
    port->binding = inherited ? binding_grow(inherited, params->workers)
                              : binding_open(params->address, options);
    if (!port->binding)
        params->error = errno;
    return port->binding != NULL;
}

static void finish(struct record *record)
{
    binding_close(((struct port *)record)->binding);
}

void ports_init(struct ports *ports, struct inheritance *inheritance)
{
    ports->inheritance = inheritance;
    registry_init(&ports->by_address, sizeof(struct port), finish);
}

/* A Unix socket that replaces an unreachable one gets a new name in the registry. The workers then
 * switch from one to the other as if the listener had moved to another address. */
static struct port *hold_port(struct ports *ports, const char *name, bool replaces_unreachable,
                              struct port_params *params)
{
    char new_name[sizeof(struct address_text) + 16];
    if (!address_is_unix(params->address))
        return registry_hold(&ports->by_address, name, start, params);
    struct address_search search = address_index_search(params->open, params->address);
    for (struct port *port; (port = address_search_next(&search));) {
        if (!replaces_unreachable || !binding_is_unreachable(port->binding)) {
            record_hold(&port->record);
            return port;
        }
        snprintf(new_name, sizeof new_name, "%u %s", ++ports->rebound,
                 address_format(params->address).string);
        name = new_name;
    }
    return registry_hold(&ports->by_address, name, start, params);
}

static void hold_frontend_ports(struct ports *ports, struct address_index *open,
                                const struct frontend *frontend, unsigned workers,
                                bool replaces_unreachable, bound_socket_list *sockets,
                                struct text *errors)
{
    ARRAY_EACH (declared, frontend->config->bind) {
        struct port_params params = {
            ports, open, &declared->address, workers, frontend->config->socket_mode, ENOMEM};
        const struct bind *bind = &frontend->binds[declared - frontend->config->bind.items];
        size_t old_count = ports->by_address.by_name.count;
        struct port *port = open->arena->failed
                                ? NULL
                                : hold_port(ports, bind->address, replaces_unreachable, &params);
        if (port) {
            if (ports->by_address.by_name.count > old_count)
                address_index_add(open, &port->binding->address, port);
            sockets->items[sockets->count++] = (struct bound_socket){port, bind};
            continue;
        }
        text_printf(errors, "listener '%s' ", frontend->config->section.name);
        binding_explain(&declared->address, params.error, errors);
        text_add_string(errors, "\n");
    }
}

bool ports_hold(struct ports *ports, const struct generation *generation, unsigned workers,
                bool replaces_unreachable, bound_socket_list *sockets, struct text *errors)
{
    size_t count = 0;
    ARRAY_EACH (frontend, generation->frontends)
        count += frontend->config->bind.count;
    *sockets = (bound_socket_list){.items = calloc(count + 1, sizeof *sockets->items)};
    if (!sockets->items) {
        text_add_string(errors, "out of memory\n");
        return false;
    }
    struct arena scratch = {0};
    struct address_index open = {.arena = &scratch};
    LIST_EACH (node, &ports->by_address.records) {
        struct port *port = RECORD_AT(node, struct port);
        address_index_add(&open, &port->binding->address, port);
    }
    ARRAY_EACH (frontend, generation->frontends)
        hold_frontend_ports(ports, &open, frontend, workers, replaces_unreachable, sockets, errors);
    arena_free(&scratch);
    return sockets->count == count;
}

void ports_set_modes(const bound_socket_list *sockets, struct text *warnings)
{
    ARRAY_EACH (bound, *sockets)
        binding_set_mode(bound->port->binding, bound->bind->frontend->config->socket_mode,
                         warnings);
}

void ports_release(struct ports *ports, bound_socket_list *sockets)
{
    ARRAY_EACH (bound, *sockets)
        record_release(&bound->port->record);
    free(sockets->items);
    *sockets = (bound_socket_list){0};
    registry_sweep(&ports->by_address);
}
