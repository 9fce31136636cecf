/* A URL pool (config/url_config.h) in one generation. It is immutable, like any pool. */
#pragma once

#include "config/url_config.h"
#include "upstream/pool/pool.h"

struct url_pool {
    struct pool pool;
    const struct url_config *url;
    bool
        awaits_lookup; /* the first lookup of its host is under way, and will end this generation */
};
