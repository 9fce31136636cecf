#include "config/verify/impossible.h"

#include "config/verify/verify.h"
#include "route/literal_start.h"
#include "route/path.h"

struct fault {
    const char *key; /* of `match`; NULL if there is no fault */
    const char *why;
};

/* Whether some normalised path starts with `start`. An escape at its end may be incomplete. */
static bool can_start_path(struct slice start, struct arena *scratch)
{
    size_t tail = MIN(start.length, 2);
    const char *escape = memchr(start.data + start.length - tail, '%', tail);
    struct slice path =
        ARENA_JOIN(scratch, escape ? slice_between(start.data, escape) : start, SLICE("x"));
    return slice_equal(path_normalise(path, scratch), path);
}

static bool may_share_a_path(const struct rule *rule, struct literal_start of_regex)
{
    ARRAY_EACH (pattern, rule->paths) {
        struct literal_start of_path = path_literal_start(*pattern);
        if (of_path.is_whole ? regex_match(rule->path_regex.compiled, *pattern,
                                           &(struct routing_work){0}) != REGEX_NO_MATCH
            : of_regex.is_whole
                ? pattern_matches(*pattern, of_regex.text)
                : !of_regex.is_needed || literal_starts_agree(of_regex.text, of_path.text))
            return true;
    }
    return rule->paths.count == 0;
}

static const char *fault_of_path_regex(const struct rule *rule, struct arena *scratch)
{
    struct literal_start start = regex_literal_start(rule->path_regex.text, scratch);
    bool has_start = start.is_needed && start.text.length > 0;
    if (has_start && start.text.data[0] != '/')
        return "every path starts with a slash; write one after the ^";
    if (has_start && !can_start_path(start.text, scratch))
        return "a path is matched once its escapes, dot segments and doubled slashes are resolved; "
               "write it in that form";
    if (!may_share_a_path(rule, start))
        return "its path_regex matches nothing that its path does, and both must; remove one";
    return NULL;
}

static const char *fault_of_header(const struct listener_config *listener, struct slice name)
{
    enum http_field_kind kind = http_field_kind_of(name);
    if (kind == FIELD_EVENKEEL || kind == FIELD_CGI_VARIABLE || kind == FIELD_FORWARDED_LOOKALIKE)
        return "a header that it needs is removed from every request before routes are tried; "
               "match "
               "on another";
    if ((KIND(kind) & FORWARDING_KINDS) && listener->trusted_proxies.count == 0)
        return "a forwarding header is removed unless a trusted proxy sends it; list your proxies "
               "in trusted_proxies";
    return NULL;
}

static struct fault find_fault(const struct listener_config *listener, const struct rule *rule,
                               struct arena *scratch)
{
    const char *why = rule->path_regex.compiled ? fault_of_path_regex(rule, scratch) : NULL;
    if (why)
        return (struct fault){"path_regex", why};
    ARRAY_EACH (header, rule->headers) {
        if ((why = fault_of_header(listener, header->name)))
            return (struct fault){"header", why};
    }
    ARRAY_EACH (header, rule->header_regexes) {
        if ((why = fault_of_header(listener, header->name)))
            return (struct fault){"header_regex", why};
    }
    return (struct fault){0};
}

/* A path holds a ? only where the client has sent %3F, which is not what such a regex is for. */
static bool seeks_query(const char *regex)
{
    const char *mark = regex ? strstr(regex, "\\?") : NULL;
    size_t name =
        mark ? strspn(mark + 2, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_") : 0;
    return name > 0 && mark[2 + name] == '=' && (mark == regex || mark[-1] != '\\');
}

/* An inner route has its outer route's conditions too, which are reported only there. */
void warn_of_impossible_routes(struct reader *reader, const struct listener_config *listener)
{
    struct arena scratch = {0};
    ARRAY_EACH (route, listener->routes) {
        const struct section *match = &route->match.section;
        struct fault fault = find_fault(listener, &route->match.rule, &scratch);
        if (scratch.failed || (fault.key && route->outer &&
                               find_fault(listener, &route->outer->match.rule, &scratch).key))
            continue;
        if (fault.key)
            report_warning(reader->problems,
                           is_key_set(match, fault.key) ? position_of(match, fault.key)
                                                        : route->section.node->position,
                           "this route can never match, since %s", fault.why);
        else if (is_key_set(match, "path_regex") && seeks_query(route->match.rule.path_regex.text))
            report_warning(reader->problems, position_of(match, "path_regex"),
                           "path_regex sees the path without its query; match a parameter with "
                           "'query'");
    }
    reader->arena->failed |= scratch.failed;
    arena_free(&scratch);
}
