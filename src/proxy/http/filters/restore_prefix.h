/* Undoes a route's `replace_prefix` in the URLs and cookie paths of a response's head. For the
 * client's worker. */
#pragma once

#include "proxy/http/stage.h"

struct prefix_route {
    const struct prefix_config *prefix;
    const struct upstream_target *target; /* NULL if the route has no pool */
};

/* Its config is a struct prefix_route. The step that has replaced the prefix adds it. */
extern const struct filter_kind restore_prefix_filter;
