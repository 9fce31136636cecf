/* The addresses at which the daemon serves a cache. A crawl connects to nothing else. */
#pragma once

#include "cli/command.h"
#include "http/url.h"

struct warm_entrance {
    const char *listener;
    struct address address; /* a wildcard has become loopback */
    bool is_secure;
    bool wants_proxy_header;
};

struct entrances {
    struct arena arena;
    struct warm_entrance *items;
    size_t count;
};

/* Asks the daemon, and keeps those that --listener allows. A failure goes to stderr. */
enum exit_status entrances_find(struct entrances *entrances, const struct invocation *invocation,
                                const char *cache);

/* Of those for its scheme, the one that is most like the URL's host and port. NULL if none is. */
const struct warm_entrance *entrances_choose(const struct entrances *entrances,
                                             const struct url *url);

/* Whether a link stays on the site. It may change its scheme, if the daemon serves both. */
bool entrances_share_site(const struct entrances *entrances, struct slice page, struct slice link);
