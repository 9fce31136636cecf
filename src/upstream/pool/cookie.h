/* The names and values of sticky cookies, and finding a pool's cookie in a request. The control
 * thread makes them with the pool; any thread may read them. */
#pragma once

#include "upstream/pool/pool.h"

/* The names under which a pool finds a cookie, from the least trusted to the most. Each name is
 * `sticky.cookie`, a dash and a suffix, except that the bare name has no dash or suffix. */
enum cookie_name {
    COOKIE_NONE,
    COOKIE_OF_OTHER_POOL, /* the other pool may list the same backend */
    COOKIE_BARE,          /* set by an earlier pool in the configuration */
    COOKIE_FORMER,        /* set by this pool while another had the bare name */
    /* Needed since a browser lets no plain HTTP response replace a Secure cookie. */
    COOKIE_FOR_HTTP,
    COOKIE_OWN,
};

struct sticky_cookie {
    enum cookie_name kind;
    struct slice name;
    struct slice token;
    const struct backend *backend; /* NULL if the pool is not sticky */
    unsigned position;             /* among the request's cookies; browsers send the oldest first */
};

/* Gives the pool its suffixes and, if it is sticky, each backend its token. */
bool cookies_init(struct pool *pool);

/* If several pools of a generation have the same sticky.cookie, only the first sets that name. */
bool cookies_assign_names(struct pool *pools, size_t count);

/* Finds the pool's best valid cookie whose name is at least `min_kind`. For a pool that is in a
 * split but is not sticky, pass the `sticky` of a pool that is. Such a pool's cookie names no
 * backend. */
struct sticky_cookie cookie_find(const struct pool *pool, const struct sticky_config *sticky,
                                 const struct http_head *request, enum cookie_name min_kind);

/* What follows `sticky.cookie` in the name that the pool sets: COOKIE_OWN or COOKIE_FOR_HTTP. */
struct slice cookie_suffix(const struct pool *pool, enum cookie_name kind);

/* The value of the cookie of a pool that is not sticky. */
#define POOL_ONLY_TOKEN "1"

/* Whether the backend should keep the users whose cookie names it. */
static inline bool backend_keeps_users(const struct backend *backend)
{
    const struct endpoint *endpoint = backend->endpoint;
    return !backend->config->backup && endpoint->verdict != VERDICT_DOWN &&
           endpoint->ejected_until == 0 && endpoint->admin_state != ADMIN_STATE_DISABLED &&
           !endpoint->is_failing;
}
