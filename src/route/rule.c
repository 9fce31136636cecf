#include "route/rule.h"

#include "route/path.h"

static bool is_listed(const slice_list *list, struct slice item)
{
    ARRAY_EACH (listed, *list) {
        if (slice_equal(*listed, item))
            return true;
    }
    return list->count == 0;
}

static bool satisfies(struct slice value, const struct parameter *wanted)
{
    return slice_is(wanted->value, "*") || slice_equal(value, wanted->value);
}

static bool has_header(const struct http_head *head, const struct parameter *wanted)
{
    if (head->upgrade.length > 0 && slice_is_any_case(wanted->name, "upgrade"))
        return slice_is(wanted->value, "*") || slice_equal_any_case(head->upgrade, wanted->value);
    ARRAY_EACH (field, head->fields) {
        if (slice_equal_any_case(field->name, wanted->name) && satisfies(field->value, wanted))
            return true;
    }
    return false;
}

static bool matches_name(const slice_list *patterns, struct slice name)
{
    ARRAY_EACH (pattern, *patterns) {
        bool is_wildcard = slice_starts_with(*pattern, "*");
        struct slice tail = slice_from(*pattern, is_wildcard);
        if (is_wildcard ? name.length > tail.length &&
                              slice_equal(slice_from(name, name.length - tail.length), tail)
                        : slice_equal(name, tail))
            return true;
    }
    return patterns->count == 0;
}

bool rule_matches_server_name(const struct rule *rule, struct slice name)
{
    return matches_name(&rule->server_names, name);
}

static bool meets_conditions(const struct rule *rule, struct request *request)
{
    if ((rule->methods.count > 0 && !is_listed(&rule->methods, request->head->method)) ||
        !rule_matches_server_name(rule, request->server_name) ||
        (rule->clients.count > 0 && !networks_contain(&rule->clients, &request->client)))
        return false;
    ARRAY_EACH (wanted, rule->headers) {
        if (!has_header(request->head, wanted))
            return false;
    }
    ARRAY_EACH (wanted, rule->query) {
        const struct parameter *found = request_parameter(request, wanted->name);
        if (!found || !satisfies(found->value, wanted))
            return false;
    }
    return true;
}

enum regex_result rule_allows(const struct rule *rule, struct request *request, bool ignores_case)
{
    const struct regex *regex = rule->path_regex.compiled;
    if (!meets_conditions(rule, request))
        return REGEX_NO_MATCH;
    if (!regex)
        return REGEX_MATCH;
    return regex_match(ignores_case ? regex_ignoring_case(regex) : regex, request->path,
                       &request->work);
}

slice_list rule_hosts(const struct rule *rule)
{
    static const struct slice any_host = SLICE("");
    return rule->hosts.count > 0 ? rule->hosts : (slice_list){(struct slice *)&any_host, 1};
}

slice_list rule_paths(const struct rule *rule)
{
    static const struct slice any_path = SLICE("/**");
    return rule->paths.count > 0 ? rule->paths : (slice_list){(struct slice *)&any_path, 1};
}

bool rule_matches_everything(const struct rule *rule)
{
    bool takes_any_path = rule->paths.count == 0;
    ARRAY_EACH (path, rule->paths)
        takes_any_path |= pattern_covers(*path, slice_of("/**"));
    return takes_any_path && !rule->path_regex.text && rule->hosts.count == 0 &&
           rule->server_names.count == 0 && rule->methods.count == 0 && rule->headers.count == 0 &&
           rule->query.count == 0 && rule->clients.count == 0;
}
