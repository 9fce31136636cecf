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

bool host_pattern_covers(struct slice pattern, struct slice other)
{
    if (!slice_starts_with(pattern, "*"))
        return slice_equal(other, pattern);
    struct slice tail = slice_from(pattern, 1);
    return other.length > tail.length &&
           slice_equal(slice_from(other, other.length - tail.length), tail);
}

static bool matches_name(const slice_list *patterns, struct slice name)
{
    ARRAY_EACH (pattern, *patterns) {
        if (host_pattern_covers(*pattern, name))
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
    ARRAY_EACH (wanted, rule->cookies) {
        struct slice value;
        if (!request_find_cookie(request, wanted->name, &value) || !satisfies(value, wanted))
            return false;
    }
    return true;
}

static enum regex_result match_header(const struct named_regex *wanted, struct request *request)
{
    const struct http_head *head = request->head;
    if (head->upgrade.length > 0 && slice_is_any_case(wanted->name, "upgrade"))
        return regex_match(wanted->regex.compiled, head->upgrade, &request->work);
    enum regex_result result = REGEX_NO_MATCH;
    ARRAY_EACH (field, head->fields) {
        if (result == REGEX_NO_MATCH && slice_equal_any_case(field->name, wanted->name))
            result = regex_match(wanted->regex.compiled, field->value, &request->work);
    }
    return result;
}

static enum regex_result match_cookie(const struct named_regex *wanted, struct request *request)
{
    struct slice value;
    return request_find_cookie(request, wanted->name, &value)
               ? regex_match(wanted->regex.compiled, value, &request->work)
               : REGEX_NO_MATCH;
}

/* The path goes first, so that a long header costs nothing on paths that the rule is not for. */
static enum regex_result match(const struct rule *rule, struct request *request,
                               const struct regex *for_path, regex_groups *groups)
{
    if (!meets_conditions(rule, request))
        return REGEX_NO_MATCH;
    enum regex_result result = REGEX_MATCH;
    if (for_path && groups)
        result = regex_capture(for_path, request->path, &request->work, groups, request->arena);
    else if (for_path)
        result = regex_match(for_path, request->path, &request->work);
    ARRAY_EACH (wanted, rule->header_regexes)
        result = result == REGEX_MATCH ? match_header(wanted, request) : result;
    ARRAY_EACH (wanted, rule->cookie_regexes)
        result = result == REGEX_MATCH ? match_cookie(wanted, request) : result;
    return result;
}

enum regex_result rule_allows(const struct rule *rule, struct request *request, bool ignores_case)
{
    const struct regex *regex = rule->path_regex.compiled;
    return match(rule, request, regex && ignores_case ? regex_ignoring_case(regex) : regex, NULL);
}

enum regex_result rule_capture(const struct rule *rule, struct request *request,
                               regex_groups *groups)
{
    return match(rule, request, rule->path_regex.compiled, rule->keeps_groups ? groups : NULL);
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

bool rule_takes_any_path(const struct rule *rule)
{
    bool takes_any_path = rule->paths.count == 0;
    ARRAY_EACH (path, rule->paths)
        takes_any_path |= pattern_covers(*path, slice_of("/**"));
    return takes_any_path && !rule->path_regex.text;
}

bool rule_matches_everything(const struct rule *rule)
{
    return rule_takes_any_path(rule) && rule_regex_count(rule) == 0 && rule->cookies.count == 0 &&
           rule->hosts.count == 0 && rule->server_names.count == 0 && rule->methods.count == 0 &&
           rule->headers.count == 0 && rule->query.count == 0 && rule->clients.count == 0;
}
