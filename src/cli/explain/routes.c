/* The router does not say why it passes a route over, and never looks at most of them. So each
 * condition of a route is made a rule of its own, and the router's code is asked about that. */
#include "cli/explain/routes.h"

#include "route/path.h"

/* With more routes than this to pass over, only the nearest are listed. */
#define MAX_LISTED 20
#define NEAREST_LISTED 8
#define MAX_LATER_LISTED 3
#define MAX_ITEMS_SHOWN 4

/* The comparison of one route with the request. */
struct trial {
    struct report *report;
    struct request *request;
    unsigned met;
    unsigned failed;
    size_t shared_length;  /* of the start that the request's path shares with one of the route's */
    const char *condition; /* the first to fail */
    const char *why;
};

/* Returns whether this is the first condition to fail, which the caller then describes. */
static bool fails_first(struct trial *trial, const char *condition, bool holds)
{
    trial->met += holds;
    trial->failed += !holds;
    if (holds || trial->condition)
        return false;
    trial->condition = condition;
    return true;
}

static bool allows(const struct trial *trial, struct rule rule)
{
    trial->request->work = (struct routing_work){0};
    return rule_allows(&rule, trial->request, false) == REGEX_MATCH;
}

static const char *add_item(struct report *report, const char *list, size_t index, size_t count,
                            struct slice item)
{
    if (index < MAX_ITEMS_SHOWN)
        return report_format(report, "%s%s%.*s", list,
                             index == 0          ? ""
                             : index + 1 < count ? ", "
                                                 : " or ",
                             SLICE_ARGS(item));
    return report_format(report, "%s or %zu more", list, count - index);
}

static void try_items(struct trial *trial, const char *condition, struct slice value,
                      slice_list wanted, bool holds)
{
    if (wanted.count == 0 || !fails_first(trial, condition, holds))
        return;
    const char *list = "";
    for (size_t i = 0; i < MIN(wanted.count, MAX_ITEMS_SHOWN + 1); i++)
        list = add_item(trial->report, list, i, wanted.count, wanted.items[i]);
    trial->why =
        value.length > 0
            ? report_format(trial->report, "%s %.*s is not %s", condition, SLICE_ARGS(value), list)
            : report_format(trial->report, "it has no %s, and needs %s", condition, list);
}

static void try_host_and_path(struct trial *trial, const struct rule *rule)
{
    const struct request *request = trial->request;
    bool has_host = false;
    ARRAY_EACH (host, rule->hosts)
        has_host |= host_pattern_covers(*host, request->host);
    try_items(trial, "host", request->host, rule->hosts, has_host);

    bool has_path = false;
    ARRAY_EACH (path, rule->paths) {
        has_path |= pattern_matches(*path, request->path);
        size_t shared = 0;
        while (shared < MIN(path->length, request->path.length) &&
               path->data[shared] == request->path.data[shared])
            shared++;
        trial->shared_length = MAX(trial->shared_length, shared);
    }
    try_items(trial, "path", request->path, rule->paths, has_path);

    if (rule->path_regex.text &&
        fails_first(trial, "path_regex",
                    allows(trial, (struct rule){.path_regex = rule->path_regex})))
        trial->why = report_format(trial->report, "path %.*s does not match %s",
                                   SLICE_ARGS(request->path), rule->path_regex.text);
}

static void try_client(struct trial *trial, const network_set *clients)
{
    if (clients->count == 0 ||
        !fails_first(trial, "client", allows(trial, (struct rule){.clients = *clients})))
        return;
    const char *list = "";
    for (size_t i = 0; i < MIN(clients->count, MAX_ITEMS_SHOWN + 1); i++)
        list = add_item(trial->report, list, i, clients->count,
                        slice_of(network_format(&clients->items[i]).string));
    struct slice client = request_client_text(trial->request);
    trial->why = report_format(trial->report, "client %s is not in %s",
                               client.length > 0 ? client.data : "unix", list);
}

enum field {
    HEADER,
    COOKIE,
    PARAMETER,
};

static struct rule rule_for(enum field field, struct parameter *wanted)
{
    struct rule rule = {0};
    *(field == HEADER   ? &rule.headers
      : field == COOKIE ? &rule.cookies
                        : &rule.query) = (parameter_list){wanted, 1};
    return rule;
}

static void describe_field(struct trial *trial, enum field field, struct slice name,
                           const char *verb, struct slice wanted)
{
    static const char *const nouns[] = {"header", "cookie", "query parameter"};
    if (allows(trial, rule_for(field, &(struct parameter){name, SLICE("*")})))
        trial->why =
            report_format(trial->report, "%s %.*s %s '%.*s'", nouns[field], SLICE_ARGS(name), verb,
                          SLICE_ARGS(report_shown_value(trial->report, name, wanted)));
    else
        trial->why =
            report_format(trial->report, "there is no %s %.*s", nouns[field], SLICE_ARGS(name));
}

static void try_fields(struct trial *trial, const char *condition, enum field field,
                       const parameter_list *list)
{
    ARRAY_EACH (wanted, *list) {
        if (fails_first(trial, condition, allows(trial, rule_for(field, wanted))))
            describe_field(trial, field, wanted->name, "is not", wanted->value);
    }
}

static void try_regexes(struct trial *trial, const char *condition, enum field field,
                        const named_regex_list *list)
{
    ARRAY_EACH (wanted, *list) {
        struct rule rule = {0};
        *(field == HEADER ? &rule.header_regexes : &rule.cookie_regexes) =
            (named_regex_list){wanted, 1};
        if (fails_first(trial, condition, allows(trial, rule)))
            describe_field(trial, field, wanted->name, "does not match",
                           slice_of(wanted->regex.text));
    }
}

static struct trial try_route(struct report *report, struct request *request,
                              const struct rule *rule)
{
    struct trial trial = {.report = report, .request = request};
    try_items(&trial, "sni", request->server_name, rule->server_names,
              rule_matches_server_name(rule, request->server_name));
    try_host_and_path(&trial, rule);
    if (rule->methods.count > 0)
        try_items(&trial, "method", request->head->method, rule->methods,
                  allows(&trial, (struct rule){.methods = rule->methods}));
    try_client(&trial, &rule->clients);
    try_fields(&trial, "header", HEADER, &rule->headers);
    try_regexes(&trial, "header_regex", HEADER, &rule->header_regexes);
    try_fields(&trial, "cookie", COOKIE, &rule->cookies);
    try_regexes(&trial, "cookie_regex", COOKIE, &rule->cookie_regexes);
    try_fields(&trial, "query", PARAMETER, &rule->query);
    return trial;
}

static const char *name_of(struct report *report, const struct route_config *route)
{
    return report_format(report, "%s (%s:%u)", route->section.name, route->match.rule.file,
                         route->match.rule.line);
}

/* A route for the request's own site is nearer than any for another site. */
static long nearness_of(const struct trial *trial)
{
    bool is_other_site =
        strcmp(trial->condition, "host") == 0 || strcmp(trial->condition, "sni") == 0;
    return ((long)trial->met - 64L * trial->failed - 4096L * is_other_site) * 4096 +
           (long)trial->shared_length;
}

/* Marks the routes that are worth listing. Of two that are as near, the earlier is listed. */
static void choose_nearest(const struct report *report, bool *is_listed)
{
    const struct passed_route *passed = report->passed_over.items;
    size_t count = report->passed_over.count;
    bool lists_all = report->lists_all_routes || count <= MAX_LISTED;
    memset(is_listed, lists_all, count);
    for (size_t chosen = 0; !lists_all && chosen < NEAREST_LISTED; chosen++) {
        size_t best = count;
        for (size_t i = 0; i < count; i++) {
            if (!is_listed[i] && (best == count || passed[i].nearness > passed[best].nearness))
                best = i;
        }
        is_listed[best] = true;
    }
}

static void list_passed_over(struct report *report)
{
    struct {
        const char *condition;
        size_t count;
    } unlisted[16] = {0}; /* more than `match` has keys */
    bool *is_listed = arena_allocate(&report->arena, report->passed_over.count, sizeof(bool));
    if (!is_listed)
        return;
    choose_nearest(report, is_listed);
    ARRAY_EACH (passed, report->passed_over) {
        if (is_listed[passed - report->passed_over.items]) {
            report_say(report, "not %s: %s", name_of(report, passed->route), passed->why.data);
            continue;
        }
        size_t slot = 0;
        while (unlisted[slot].condition && strcmp(unlisted[slot].condition, passed->condition) != 0)
            slot++;
        unlisted[slot].condition = passed->condition;
        unlisted[slot].count++;
    }

    const char *counts = "";
    for (size_t i = 0; unlisted[i].condition; i++)
        counts = report_format(report, "%s%s%zu by %s", counts, i > 0 ? ", " : "",
                               unlisted[i].count, unlisted[i].condition);
    if (counts[0])
        report_say(report, "not %zu others, which are further off: %s; --all-routes lists them",
                   report->passed_over.count - NEAREST_LISTED, counts);
}

/* The route that the operator expected is often one of these. */
static void list_later_matches(struct report *report, struct request *request,
                               const struct route_config *chosen, const struct route_config *end)
{
    size_t count = 0;
    for (const struct route_config *route = chosen + 1; route < end; route++) {
        const struct rule *rule = &route->match.rule;
        if (route == chosen->outer || (rule_matches_everything(rule) && !route->is_shadowed) ||
            try_route(report, request, rule).failed > 0)
            continue;
        if (count++ < MAX_LATER_LISTED || report->lists_all_routes)
            report_say(report, "%s would match too, but comes later", name_of(report, route));
    }
    if (count > MAX_LATER_LISTED && !report->lists_all_routes)
        report_say(report, "so would %zu more", count - MAX_LATER_LISTED);
}

void explain_routes(struct report *report, struct request *request, const struct route *chosen)
{
    const route_list *routes = &chosen->frontend->config->routes;
    bool is_default = chosen == &chosen->frontend->default_route;
    size_t index = is_default ? routes->count : (size_t)(chosen->config - routes->items);
    report_begin_step(report, "route");
    if (!ARENA_ARRAY(&report->arena, report->passed_over, index))
        return;

    struct request copy = *request; /* the stages go on with the request's own budget */
    for (size_t i = 0; i < index; i++) {
        struct trial trial = try_route(report, &copy, &routes->items[i].match.rule);
        if (trial.condition)
            report->passed_over.items[report->passed_over.count++] = (struct passed_route){
                &routes->items[i], trial.condition, slice_of(trial.why), nearness_of(&trial)};
    }
    list_passed_over(report);

    if (is_default) {
        report_say(report, "%s, %s", routes->count > 0 ? "none matches" : "the listener has none",
                   chosen->pool ? "so the listener's pool serves" : "and the listener has no pool");
        return;
    }
    report_say(report, "%s matches", name_of(report, chosen->config));
    ARRAY_EACH (group, request->groups) {
        size_t number = group - request->groups.items;
        const char *name = group->name.length > 0
                               ? report_format(report, "%.*s", SLICE_ARGS(group->name))
                               : report_format(report, "%zu", number);
        if (number > 0)
            report_say(report, "match.%s is '%.*s'", name, SLICE_ARGS(group->text));
    }
    list_later_matches(report, &copy, chosen->config, routes->items + routes->count);
}
