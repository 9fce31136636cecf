/* The little that upstream code knows of the client it works for. For that client's worker. */
#pragma once

#include "base/address.h"

struct upstream_client_kind {
    /* Both ends of the client's connection, for a PROXY header. */
    const struct peers *(*peers)(void *client);

    /* Accepting a client sets aside one file descriptor for its connection to a backend. The first
     * function takes that spare descriptor, or returns false if it is in use. */
    bool (*take_spare)(void *client);
    void (*return_spare)(void *client);

    void (*count_retry)(void *client);
};

struct upstream_client {
    const struct upstream_client_kind *kind;
    void *self;
};

/* For work that no client waits for. `peers` must outlive that work. */
struct upstream_client upstream_client_absent(struct peers *peers);
