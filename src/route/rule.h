/* The conditions that a request must meet to match a route. Every field must match. In a list any
 * one item is enough, but every header, cookie and parameter must be present. Any thread may read a
 * rule. */
#pragma once

#include "base/networks.h"
#include "base/slice_list.h"
#include "route/regex.h"
#include "route/request.h"

typedef ARRAY_OF(struct parameter) parameter_list;

struct regex_pattern {
    const char *text;
    const struct regex *compiled;
};

/* A header or a cookie whose value must match. */
struct named_regex {
    struct slice name;
    struct regex_pattern regex;
};

typedef ARRAY_OF(struct named_regex) named_regex_list;

struct rule {
    slice_list hosts;        /* normalised; "*.example.com" is any name below that one */
    slice_list paths;        /* normalised patterns */
    slice_list server_names; /* in the same form as `hosts` */
    slice_list methods;
    parameter_list headers; /* the value "*" matches any value */
    parameter_list query;
    network_set clients;
    struct regex_pattern path_regex;
    parameter_list cookies;
    named_regex_list header_regexes;
    named_regex_list cookie_regexes;
    bool keeps_groups; /* of `path_regex`, since the configuration names some group */
    const char *file;  /* where the rule's route is written */
    unsigned line;
};

/* Whether `pattern` matches the host `other`, or every host that the pattern `other` matches. */
bool host_pattern_covers(struct slice pattern, struct slice other);

bool rule_matches_server_name(const struct rule *rule, struct slice name);

/* Checks every condition except `hosts` and `paths`, which the router has already looked up.
 * `ignores_case` applies to the path regex, and the path must then come from case_fold_unicode. */
enum regex_result rule_allows(const struct rule *rule, struct request *request, bool ignores_case);

/* Like rule_allows for a path as it is written. Also sets `groups`, if the rule keeps them. */
enum regex_result rule_capture(const struct rule *rule, struct request *request,
                               regex_groups *groups);

static inline size_t rule_regex_count(const struct rule *rule)
{
    return (rule->path_regex.compiled != NULL) + rule->header_regexes.count +
           rule->cookie_regexes.count;
}

/* The rule's hosts, or the empty name if it takes any host. */
slice_list rule_hosts(const struct rule *rule);

/* The rule's path patterns, or one that matches every path if it has none. */
slice_list rule_paths(const struct rule *rule);

bool rule_takes_any_path(const struct rule *rule);
bool rule_matches_everything(const struct rule *rule);
