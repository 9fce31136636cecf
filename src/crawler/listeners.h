/* The listeners through which the daemon serves a site. A crawl connects to nothing else. Only the
 * main thread may call these functions. */
#pragma once

#include "cli/command.h"
#include "http/url.h"

struct warm_listener {
    const char *name;
    struct address address; /* loopback if the listener binds a wildcard */
    bool is_secure;
    bool wants_proxy_header;
};

struct warm_listeners {
    struct arena arena;
    struct warm_listener *items;
    size_t count;
};

/* Asks the daemon for the cache's listeners, and keeps those that --listener allows. With --index
 * the other HTTP listeners follow them, and `cache` may be NULL. Prints any failure to stderr. */
enum exit_status warm_listeners_find(struct warm_listeners *listeners,
                                     const struct invocation *invocation, const char *cache);

/* Returns the listener that has the URL's scheme and best matches its port and host, or NULL if
 * none has that scheme. */
const struct warm_listener *warm_listeners_choose(const struct warm_listeners *listeners,
                                                  const struct url *url);

/* Whether a link stays on the page's site. The link may switch between http and https if the daemon
 * serves both. */
bool is_same_site(const struct warm_listeners *listeners, struct slice page, struct slice link);
