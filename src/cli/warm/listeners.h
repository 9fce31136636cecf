/* The addresses at which the daemon serves a cache. A crawl connects to nothing else. */
#pragma once

#include "cli/command.h"
#include "http/url.h"

struct warm_listener {
    const char *name;
    struct address address; /* a wildcard has become loopback */
    bool is_secure;
    bool wants_proxy_header;
};

struct warm_listeners {
    struct arena arena;
    struct warm_listener *items;
    size_t count;
};

/* Asks the daemon, and keeps those that --listener allows. A failure goes to stderr. */
enum exit_status warm_listeners_find(struct warm_listeners *listeners,
                                     const struct invocation *invocation, const char *cache);

/* Of those for its scheme, the one that is most like the URL's host and port. NULL if none is. */
const struct warm_listener *warm_listeners_choose(const struct warm_listeners *listeners,
                                                  const struct url *url);

/* Whether a link stays on the site. It may change its scheme, if the daemon serves both. */
bool is_same_site(const struct warm_listeners *listeners, struct slice page, struct slice link);
