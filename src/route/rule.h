/* What a route asks of a request. Every part must hold; within a list, any one item will do, but
 * every header and parameter must be there. */
#pragma once

#include "base/networks.h"
#include "route/regex.h"
#include "route/request.h"

typedef ARRAY_OF(struct slice) slice_list;
typedef ARRAY_OF(struct parameter) parameter_list;

struct rule {
    slice_list hosts;        /* normalised; "*.example.com" is any name below that one */
    slice_list paths;        /* normalised patterns */
    slice_list server_names; /* like the hosts */
    slice_list methods;
    parameter_list headers; /* the value "*" is any */
    parameter_list query;
    network_set clients;
    struct regex_pattern {
        const char *text;
        const struct regex *compiled;
    } path_regex;
};

bool rule_matches_server_name(const struct rule *rule, struct slice name);

/* All but `hosts` and `paths`, which a router has already looked up. `ignores_case` is about the
 * path, which must then come from case_fold_unicode. */
enum regex_result rule_allows(const struct rule *rule, struct request *request, bool ignores_case);

/* The rule's hosts, or the empty name if it takes any host. */
slice_list rule_hosts(const struct rule *rule);

/* The rule's path patterns, or one that matches every path if it has none. */
slice_list rule_paths(const struct rule *rule);

bool rule_matches_everything(const struct rule *rule);
