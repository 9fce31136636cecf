/* Where a connection to a backend leads, and how: all that must agree for it to be used again. */
#pragma once

#include "proxy/proxy.h"

struct reuse_key {
    struct endpoint *endpoint;
    uint64_t tls_id;
    enum proxy_version proxy_version;
    unsigned cuts; /* of the server, when it was made */
};

static inline bool reuse_key_equal(const struct reuse_key *a, const struct reuse_key *b)
{
    return a->endpoint == b->endpoint && a->tls_id == b->tls_id &&
           a->proxy_version == b->proxy_version && a->cuts == b->cuts;
}

/* Whether requests will go on coming for it. */
static inline bool reuse_key_is_current(const struct reuse_key *key, const struct proxy *proxy)
{
    const struct endpoint *endpoint = key->endpoint;
    return proxy->view && endpoint->listed_in >= proxy->view->generation &&
           key->cuts == endpoint->cuts && endpoint->duty == DUTY_ON;
}
