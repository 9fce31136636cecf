/* An exchange that the proxy makes for itself, as a copy of a client's. It has no socket, outlives
 * that client, and shows in no listener's counters. */
#pragma once

#include "io/timer.h"
#include "proxy/http/exchange/exchange.h"

struct subrequest {
    struct http_session session;
    struct channel channel;
    const struct subrequest_kind *kind;
    struct exchange *exchange;
    struct timer timer;
    nanos deadline;
    bool is_congested; /* the owner sets it, and advances the exchange once it has cleared it */
};

struct subrequest_kind {
    void (*take)(struct subrequest *subrequest,
                 const struct piece *piece); /* of the response; or NULL */
    void (*on_end)(struct subrequest *subrequest, enum end_reason why); /* frees it */
};

/* Copies the request of `model`, which is whole and ready to be sent, and begins on the next turn.
 * If that fails it returns false, and `on_end` is not called. */
bool subrequest_start(struct subrequest *subrequest, const struct subrequest_kind *kind,
                      struct exchange *model, const struct route *route, nanos timeout);
