/* Access rules and applications as loaded: the networks that may connect, and the API keys. Any
 * thread may read them. */
#pragma once

#include "base/digest.h"
#include "base/networks.h"
#include "config/common.h"
#include "route/priority.h"
#include "route/router.h"

struct network_file {
    const char *path;
    network_set networks;
    uint32_t checksum;
};

struct network_list {
    network_set listed;
    ARRAY_OF(struct network_file) files;
    network_set all;
};

struct access {
    struct network_list allow;
    struct network_list deny;
    bool is_exclusive;          /* clients outside `allow` are refused */
    const struct access *outer; /* an outer route's rules, which apply too; or NULL */
};

static inline bool access_has_rules(const struct access *access)
{
    return access->is_exclusive || access->deny.all.count > 0 ||
           (access->outer && access_has_rules(access->outer));
}

static inline bool access_allows(const struct access *access, const struct ip *client)
{
    return !networks_contain(&access->deny.all, client) &&
           (!access->is_exclusive || networks_contain(&access->allow.all, client)) &&
           (!access->outer || access_allows(access->outer, client));
}

struct allowed_path {
    struct slice method; /* empty for any */
    struct slice pattern;
};

struct application_config {
    struct section section;
    ARRAY_OF(struct digest) key_sha256;
    ARRAY_OF(struct allowed_path) paths;
    const struct router *router; /* NULL when every path is allowed */
    reference_list limits;
    enum priority priority;
};
