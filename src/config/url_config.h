/* A setting that holds a URL, and the pool through which the daemon reaches that URL's server. Any
 * thread may read them. */
#pragma once

#include "config/pool_config.h"

/* An http or https URL, in parts. */
struct url_config {
    const char *text; /* as written; NULL when not set */
    bool is_secure;
    struct slice authority;
    struct slice target;           /* the path, and any query */
    struct address_config address; /* its `text` is the host, without brackets */
    const struct node *node; /* valid only while the file is being loaded; NULL for a default */
    const char *pool;        /* the name of its URL pool, or NULL if it has none */
};

/* A URL pool is a pool that the file does not list. Its one backend is the server of a URL, and
 * only upstream/fetch.h sends to it. The stats, `plan` and /ready know nothing of it. */
struct url_pool_config {
    struct pool_config pool;
    const struct url_config *url;
    struct url_pool_config *next;
};
