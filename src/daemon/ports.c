#include "daemon/ports.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct opening {
    const struct ports *ports;
    const struct address *address;
    unsigned workers;
    mode_t mode;
    int error;
};

static bool overlaps_any(const struct ports *ports, const struct address *address)
{
    LIST_EACH (node, &ports->by_address.records) {
        if (address_overlaps(&RECORD_AT(node, struct port)->binding->address, address))
            return true;
    }
    return inheritance_overlaps(ports->inheritance, address);
}

static bool start(struct record *record, void *context)
{
    struct port *port = (struct port *)record;
    struct opening *opening = context;
    struct listen_options options = {
        .socket_count = opening->workers,
        .overlaps_own = overlaps_any(opening->ports, opening->address),
        .mode = opening->mode,
    };
    struct binding *inherited = inheritance_take(opening->ports->inheritance, opening->address);
    port->binding = inherited ? binding_grow(inherited, opening->workers)
                              : binding_open(opening->address, options);
    if (!port->binding)
        opening->error = errno;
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

/* A socket that replaces an unreachable one gets a name of its own in the registry. The two then
 * change places as they would if the listener had moved to another address. */
static struct port *hold_port(struct ports *ports, const char *name, bool replaces_unreachable,
                              struct opening *opening)
{
    char new_name[sizeof(struct address_text) + 16];
    if (!address_is_unix(opening->address))
        return registry_hold(&ports->by_address, name, start, opening);
    LIST_EACH (node, &ports->by_address.records) {
        struct port *port = RECORD_AT(node, struct port);
        if (!address_equal(&port->binding->address, opening->address))
            continue;
        if (!replaces_unreachable || !binding_is_unreachable(port->binding)) {
            record_hold(&port->record);
            return port;
        }
        snprintf(new_name, sizeof new_name, "%u %s", ++ports->rebound,
                 address_format(opening->address).string);
        name = new_name;
    }
    return registry_hold(&ports->by_address, name, start, opening);
}

static void hold_for(struct ports *ports, const struct frontend *frontend, unsigned workers,
                     bool replaces_unreachable, entrance_list *entrances, struct text *errors)
{
    ARRAY_EACH (bind, frontend->config->bind) {
        struct opening opening = {ports, &bind->address, workers, frontend->config->socket_mode,
                                  ENOMEM};
        const struct bind *bind = &frontend->binds[bind - frontend->config->bind.items];
        struct port *port = hold_port(ports, bind->address, replaces_unreachable, &opening);
        if (port) {
            entrances->items[entrances->count++] = (struct entrance){port, bind};
            continue;
        }
        text_printf(errors, "listener '%s' ", frontend->config->section.name);
        binding_explain(&bind->address, opening.error, errors);
        text_add_string(errors, "\n");
    }
}

bool ports_hold(struct ports *ports, const struct generation *generation, unsigned workers,
                bool replaces_unreachable, entrance_list *entrances, struct text *errors)
{
    size_t count = 0;
    ARRAY_EACH (frontend, generation->frontends)
        count += frontend->config->bind.count;
    *entrances = (entrance_list){.items = calloc(count + 1, sizeof *entrances->items)};
    if (!entrances->items) {
        text_add_string(errors, "out of memory\n");
        return false;
    }
    ARRAY_EACH (frontend, generation->frontends)
        hold_for(ports, frontend, workers, replaces_unreachable, entrances, errors);
    return entrances->count == count;
}

void ports_set_modes(const entrance_list *entrances, struct text *warnings)
{
    ARRAY_EACH (entrance, *entrances)
        binding_set_mode(entrance->port->binding, entrance->bind->frontend->config->socket_mode,
                         warnings);
}

void ports_release(struct ports *ports, entrance_list *entrances)
{
    ARRAY_EACH (entrance, *entrances)
        record_release(&entrance->port->record);
    free(entrances->items);
    *entrances = (entrance_list){0};
    registry_sweep(&ports->by_address);
}
