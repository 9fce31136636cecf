/* A reuse key holds all that must match for a connection to a backend to be reused. It is a plain
 * value, used by the worker that owns the connection. */
#pragma once

#include "upstream/context.h"
#include "upstream/pool/pool.h"

struct reuse_key {
    struct endpoint *endpoint;
    uint64_t tls_id;
    enum proxy_version proxy_version;
    unsigned revocations; /* the endpoint's count when the connection was made */
};

static inline bool reuse_key_equal(const struct reuse_key *a, const struct reuse_key *b)
{
    return a->endpoint == b->endpoint && a->tls_id == b->tls_id &&
           a->proxy_version == b->proxy_version && a->revocations == b->revocations;
}

/* Whether new requests may still use this key: the endpoint is configured, is neither draining nor
 * disabled, and has not had its leases revoked since. */
static inline bool reuse_key_is_current(const struct reuse_key *key,
                                        const struct upstream_context *context)
{
    const struct endpoint *endpoint = key->endpoint;
    return context->generation && endpoint->listed_in >= context->generation->number &&
           key->revocations == endpoint->revocations &&
           endpoint->admin_state == ADMIN_STATE_ENABLED;
}
