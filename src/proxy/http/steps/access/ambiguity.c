/* Each reading of the path is routed four ways: with and without regard to case, and with and
 * without a final slash. To save work it is first tried only against the request's own route and
 * the protected routes, which are those that could refuse or limit it. The other routes are tried
 * only if a protected one matches, to see whether one of them comes before it.
 *
 * The path that a `rewrite` or a `replace_prefix` makes is checked in the same way, as if the
 * client had sent it. */
#include "proxy/http/steps/access/ambiguity.h"

#include "proxy/files/lookup.h"
#include "proxy/http/steps/access/script_paths.h"
#include "proxy/http/steps/auth/auth.h"
#include "proxy/http/steps/limits.h"
#include "route/case.h"
#include "route/path.h"
#include "route/readings.h"

enum outcome {
    PASSES,
    IS_REFUSED,
    CLIMBS_OUT,
    IS_UNDECIDED, /* there were too many readings, or the budget for routing ran out */
};

struct check {
    struct exchange *exchange;
    const struct frontend *frontend;
    const struct route *own;
    struct caller *caller;
    bool may_climb;              /* a hidden dot segment could lead out of the own route */
    struct shortlist *shortlist; /* of the protected routes, if there are many readings */
    bool
        is_rewritten; /* the readings are of the path that `rewrite` or `replace_prefix` has made */
    const struct route *route_of_prefix; /* the route that `replace_prefix.to` itself would take */
    bool is_script;                      /* they are of `script` in struct script_paths */
    bool is_alias;                       /* they are of its `alias` */
    enum end_reason refusal;             /* the answer of the route that refused a reading */
    bool (*accepts)(size_t index, void *context); /* the filter that route_among was given */

    /* The reading that is being tried. */
    struct request request;
    bool is_case_sensitive;
    bool ignores_case;
    bool has_lost_slash;
    bool is_forbidden; /* the caller's application may not call this path */
};

static bool refuses_client(const struct route *route, const struct request *request)
{
    return route->config->respond.status >= 400 ||
           !access_allows(&route->config->access, &request->client);
}

static bool share_a_root(const struct files_config *a, const struct files_config *b)
{
    ARRAY_EACH (ours, a->roots) {
        ARRAY_EACH (theirs, b->roots) {
            if (strcmp(*ours, *theirs) == 0)
                return true;
        }
    }
    return false;
}

static bool find_same_files(const struct files_config *a, const struct files_config *b)
{
    bool is_same = a->roots.count == b->roots.count && slice_equal(a->strip, b->strip);
    for (size_t i = 0; is_same && i < a->roots.count; i++)
        is_same = strcmp(a->roots.items[i], b->roots.items[i]) == 0;
    return is_same;
}

/* A route for any path says nothing about the rewritten one, unless it leads to the same backends
 * or files. A final 404 or a login for another pool would otherwise refuse every rewrite. */
static bool guards_rewritten_path(const struct route *own, const struct route *route)
{
    const struct rule *rule = &route->config->match.rule;
    bool has_split = own->config->split.count > 0 || route->config->split.count > 0;
    return !rule_takes_any_path(rule) || rule->query.count > 0 ||
           (route_forwards(own) && route_forwards(route) &&
            (has_split || route->pool == own->pool)) ||
           share_a_root(&own->config->files, &route->config->files);
}

/* Sites are often mounted under prefixes, so a route says something about a path whose prefix has
 * been replaced only if it sends that very path to the same pool. Nor is it meant to guard the
 * path that the operator has written in `to`. */
static bool guards_moved_path(const struct check *check, const struct route *route)
{
    return route != check->route_of_prefix && route_has_path_match(route->config) &&
           route->pool == check->own->pool && !route->config->rewrite &&
           !route->config->replace_prefix.section.is_present;
}

/* Whether a reading that reached this route could be refused, or be charged to one more limit. */
static bool is_protected(const struct check *check, const struct route *route)
{
    /* A route for /docs/, followed by one that refuses all else, does not protect /docs. */
    if ((check->has_lost_slash || check->is_alias) &&
        (route == check->own || !route_has_path_match(route->config)))
        return false;
    if (check->is_script && (route == check->own || !guards_rewritten_path(check->own, route)))
        return false;
    if (check->is_rewritten &&
        !(check->own->config->rewrite ? guards_rewritten_path(check->own, route)
                                      : guards_moved_path(check, route)))
        return false;
    return refuses_client(route, &check->request) ||
           (route->needs_key && (!check->caller->application || check->is_forbidden)) ||
           auth_is_lacking(check->exchange, route) ||
           (route->config->limits.count > 0 && limits_are_new(check->exchange, &route->limits));
}

/* The route whose request_headers apply last, or NULL if only the listener's apply. */
static const struct route_config *last_to_edit_requests(const struct route_config *route)
{
    while (route && !route->http.request_headers.section.is_present)
        route = route->outer;
    return route;
}

/* Whether the client could have sent the same request to the same backends by the other route. */
static bool forwards_alike(const struct route *own, const struct route *other)
{
    const struct route_config *ours = own->config;
    const struct route_config *theirs = other->config;
    return own == other ||
           (own->pool == other->pool && ours->split.count == 0 && theirs->split.count == 0 &&
            find_same_files(&ours->files, &theirs->files) && !route_answers_itself(other) &&
            !ours->rewrite && !theirs->rewrite &&
            last_to_edit_requests(ours) == last_to_edit_requests(theirs) &&
            slice_equal(ours->replace_prefix.from, theirs->replace_prefix.from) &&
            slice_equal(ours->replace_prefix.to, theirs->replace_prefix.to));
}

/* True of every route that is_protected_or_own accepts for any reading. */
static bool belongs_on_shortlist(size_t index, void *context)
{
    const struct check *check = context;
    const struct route *route = &check->frontend->routes[index];
    return route == check->own || route->needs_key || route->authenticator ||
           route->config->limits.count > 0 || refuses_client(route, &check->request);
}

static bool is_protected_or_own(size_t index, void *context)
{
    const struct check *check = context;
    const struct route *route = &check->frontend->routes[index];
    return route == check->own || is_protected(check, route);
}

static bool is_protected_or_alike(size_t index, void *context)
{
    const struct check *check = context;
    const struct route *route = &check->frontend->routes[index];
    return forwards_alike(check->own, route) || is_protected(check, route);
}

/* An open route shows that a backend may be sent a path only if it passes that path on as it is. */
static bool is_tried_for_rewritten(size_t index, void *context)
{
    const struct check *check = context;
    const struct route *route = &check->frontend->routes[index];
    bool keeps_path = !route_answers_itself(route) && !route->config->rewrite &&
                      !route->config->replace_prefix.section.is_present;
    return (keeps_path || is_protected(check, route)) &&
           (!check->accepts || check->accepts(index, context));
}

/* Routes the reading among the routes that `accepts` accepts. NULL if the budget ran out. */
static const struct route *route_among(struct check *check, bool ignores_case,
                                       bool (*accepts)(size_t index, void *context))
{
    const struct frontend *frontend = check->frontend;
    check->accepts = accepts;
    struct route_filter filter = {ignores_case,
                                  check->is_rewritten ? is_tried_for_rewritten : accepts, check,
                                  accepts == is_protected_or_own ? check->shortlist : NULL};
    if (!frontend->config->router)
        return &frontend->default_route;
    return frontend_route_of(
        frontend, router_match_reading(frontend->config->router, &check->request, &filter));
}

/* An open route for /Admin that leads to other backends does not make /ADMIN safe to send to ours.
 * So such a route comes before a protected one only for a reading that it matches exactly. */
static const struct route *route_ignoring_case(struct check *check)
{
    const struct route *unrouted = &check->frontend->default_route;
    const struct route *other = route_among(check, true, is_protected_or_alike);
    if (!other || !is_protected(check, other))
        return other;
    const struct route *exact = route_among(check, false, NULL);
    if (!exact)
        return NULL;
    bool comes_first = exact != unrouted && (other == unrouted || exact < other);
    return comes_first && !forwards_alike(check->own, exact) && !is_protected(check, exact) ? exact
                                                                                            : other;
}

/* Adds limits under the path as it was read, so that a limit keyed by path counts /login/ and
 * /LOGIN as /login. A key's groups are those of the route that has the limit. */
static bool add_limits(struct check *check, const struct route *route, struct slice path)
{
    const limit_list *limits = &route->limits;
    const struct rule *rule = &route->config->match.rule;
    struct exchange *exchange = check->exchange;
    if (!limits_are_new(exchange, limits))
        return true;
    struct request *as_read = arena_take(exchange_arena(exchange), sizeof *as_read);
    if (!as_read)
        return false;
    *as_read = *exchange_request(exchange);
    as_read->path = ARENA_JOIN(exchange_arena(exchange), path);
    as_read->groups = (regex_groups){0};
    if (rule->keeps_groups && rule->path_regex.compiled)
        regex_capture(regex_ignoring_case(rule->path_regex.compiled), as_read->path,
                      &check->request.work, &as_read->groups, exchange_arena(exchange));
    if (check->caller->application)
        as_read->application = slice_of(check->caller->application->state->record.name);
    return limits_add(exchange, limits, as_read);
}

static enum outcome apply_rules_of(struct check *check, const struct route *route)
{
    struct request *request = &check->request;
    check->refusal = route->config->respond.status >= 400
                         ? REJECTED_GUARDED_PATH
                         : caller_check(check->caller, route, request, check->ignores_case);
    if (check->refusal != NOT_ENDED)
        return IS_REFUSED;
    struct slice path =
        check->ignores_case ? case_fold(request->path, request->arena) : request->path;
    bool passes =
        caller_add_limits(check->caller, check->own, check->exchange) &&
        add_limits(check, route, path) &&
        (!auth_is_lacking(check->exchange, route) ||
         auth_require(check->exchange, route, ARENA_JOIN(exchange_arena(check->exchange), path)));
    return passes ? PASSES : IS_REFUSED;
}

static enum outcome try_routing(struct check *check, bool ignores_case)
{
    const struct application *application = check->caller->application;
    check->ignores_case = ignores_case;
    check->is_forbidden =
        application && !application_is_allowed(application, &check->request, ignores_case);
    bool climbs = check->may_climb && !ignores_case && !check->has_lost_slash;

    const struct route *other = route_among(check, ignores_case, is_protected_or_own);
    if (other && !is_protected(check, other) && (!climbs || other == check->own))
        return PASSES;
    if (other)
        other = ignores_case ? route_ignoring_case(check) : route_among(check, false, NULL);
    if (!other)
        return IS_UNDECIDED;
    if (climbs && !forwards_alike(check->own, other))
        return CLIMBS_OUT;
    return is_protected(check, other) ? apply_rules_of(check, other) : PASSES;
}

static enum outcome try_each_case(struct check *check)
{
    bool was_routed = !check->is_rewritten &&
                      slice_equal(check->request.path, exchange_request(check->exchange)->path);
    enum outcome outcome = was_routed ? PASSES : try_routing(check, false);
    return outcome == PASSES && check->is_case_sensitive ? try_routing(check, true) : outcome;
}

static bool is_own(size_t index, void *context)
{
    const struct check *check = context;
    return &check->frontend->routes[index] == check->own;
}

/* A folder's path also reaches its index files, and a twin's path what its original holds. Those
 * are protected only by a route that takes their paths away from the own route. */
static enum outcome try_file_aliases(struct check *check, struct slice path)
{
    const struct files_config *files = &check->own->config->files;
    struct arena *arena = check->request.arena;
    bool is_folder = path.data[path.length - 1] == '/';
    enum outcome outcome = PASSES;
    for (size_t i = 0; outcome == PASSES && i < (is_folder ? files->index.count : 1); i++) {
        struct slice alias =
            is_folder ? ARENA_JOIN(arena, path, files->index.items[i]) : twin_original(path);
        if (alias.length == 0)
            break;
        check->request.path = alias;
        const struct route *taker =
            check->is_rewritten ? check->own : route_among(check, true, is_own);
        if (!taker)
            return IS_UNDECIDED;
        if (taker != check->own)
            continue;
        check->has_lost_slash = true;
        check->is_case_sensitive =
            router_is_case_sensitive(check->frontend->config->router, alias, arena);
        outcome = try_each_case(check);
    }
    return outcome;
}

static enum outcome try_reading(struct check *check, struct slice path)
{
    const struct frontend *frontend = check->frontend;
    if (routing_work_left(&check->request.work) == 0)
        return IS_UNDECIDED;
    if (frontend->protects_by_path && check->own->config->files.roots.count > 0 &&
        path.length > 0) {
        enum outcome of_aliases = try_file_aliases(check, path);
        if (of_aliases != PASSES)
            return of_aliases;
    }
    check->request.path = path;
    check->has_lost_slash = false;
    check->is_case_sensitive =
        frontend->protects_by_path &&
        router_is_case_sensitive(frontend->config->router, path, check->request.arena);
    enum outcome outcome = try_each_case(check);
    if (outcome != PASSES || !frontend->protects_by_path || path.length < 2 ||
        path.data[path.length - 1] != '/')
        return outcome;

    check->request.path.length--;
    check->has_lost_slash = true;
    return try_each_case(check);
}

/* If the route replaces a prefix, the backend reads only the part of the path after it. */
static enum outcome try_readings(struct check *check, struct slice sent)
{
    const struct prefix_config *prefix = &check->own->config->replace_prefix;
    struct arena *arena = check->request.arena;
    struct slice rest;
    bool is_moved = !check->is_rewritten && prefix->section.is_present &&
                    path_after_prefix(sent, prefix->from, &rest, arena);
    if (is_moved && rest.length == 0)
        return try_reading(check, check->request.path);

    struct readings readings;
    if (!path_readings(is_moved ? rest : sent, !is_moved || slice_is(prefix->to, "/"), &readings,
                       &check->request.work, arena))
        return IS_UNDECIDED;
    if (is_moved && check->may_climb && readings.climbs_above_root)
        return CLIMBS_OUT;

    struct shortlist shortlist = {.keeps = belongs_on_shortlist};
    ARRAY_EACH (path, readings.paths) {
        if (routing_work_left(&check->request.work) == 0)
            return IS_UNDECIDED;
        *path = is_moved ? path_join(prefix->from, *path, arena) : *path;
        shortlist_add_reading(&shortlist, *path, &check->request);
    }

    check->shortlist = &shortlist;
    enum outcome outcome = PASSES;
    for (size_t i = 0; outcome == PASSES && i < readings.paths.count; i++)
        outcome = try_reading(check, readings.paths.items[i]);
    check->shortlist = NULL;
    shortlist_free(&shortlist);
    return outcome;
}

static enum outcome try_script_path(struct check *check, struct slice path)
{
    if (path.length == 0)
        return PASSES;
    return path_is_plain(path) ? try_reading(check, path) : try_readings(check, path);
}

/* A FastCGI pool serves one script, or one page of it, under several paths. */
static enum outcome try_scripts(struct check *check, struct slice path)
{
    bool may_climb = check->may_climb;
    check->may_climb = false;
    enum outcome outcome = PASSES;
    for (size_t i = 0; outcome == PASSES && i < check->own->fastcgi.count; i++) {
        struct script_paths paths =
            script_paths_of(check->own, check->own->fastcgi.items[i], path, check->request.arena);
        check->is_script = true;
        check->is_alias = false;
        outcome = try_script_path(check, paths.script);
        check->is_script = false;
        check->is_alias = true;
        outcome = outcome == PASSES ? try_script_path(check, paths.alias) : outcome;
    }
    check->may_climb = may_climb;
    return outcome;
}

static bool is_confined_to_paths(const struct application *application)
{
    return application && application->config->router;
}

/* When the readings cannot all be tried, any route might be the one that the backend means. So
 * every route must allow the request, and all their limits apply. A limit that is keyed by path
 * then has no path, and counts by the client's address. */
static bool passes_every_route(struct check *check)
{
    const struct frontend *frontend = check->frontend;
    const struct application *application = check->caller->application;
    if (check->may_climb || is_confined_to_paths(application) ||
        (frontend->default_route.needs_key && !application) ||
        auth_is_lacking(check->exchange, &frontend->default_route))
        return false;
    for (size_t i = 0; i < frontend->config->routes.count; i++) {
        const struct route *route = &frontend->routes[i];
        if (refuses_client(route, &check->request) || (route->needs_key && !application) ||
            auth_is_lacking(check->exchange, route) || !add_limits(check, route, slice_of("")))
            return false;
    }
    return true;
}

static enum outcome check_path(struct exchange *exchange, const struct route *route,
                               struct caller *caller, struct arena *scratch)
{
    const struct request *request = exchange_request(exchange);
    struct slice target = request->target;
    struct slice sent = slice_split(&target, '?');
    bool may_climb =
        (route_has_path_match(route->config) || route->config->replace_prefix.section.is_present) &&
        (path_hides_dot_segment(request->path, scratch) ||
         (!slice_equal(sent, request->path) && path_removes_ambiguous_segment(sent)));
    if (!may_climb && !route->frontend->protects_by_path &&
        !is_confined_to_paths(caller->application))
        return PASSES;

    struct check check = {exchange, route->frontend, route, caller, may_climb, .request = *request};
    check.request.arena = scratch;
    /* The request's own limits go first, so that they keep their own keys and are sure of room. */
    caller_add_limits(caller, route, exchange);
    enum outcome outcome =
        path_is_plain(sent) ? try_reading(&check, request->path) : try_readings(&check, sent);
    if (outcome == PASSES && route->fastcgi.count > 0 && !route->config->rewrite)
        outcome = try_scripts(&check, request->path);
    return outcome == IS_UNDECIDED && passes_every_route(&check) ? PASSES : outcome;
}

/* Ends the exchange with the answer of a route that refuses the rewritten path. */
static enum outcome check_rewritten(struct exchange *exchange, const struct route *route,
                                    struct caller *caller, struct arena *scratch)
{
    if (!route->frontend->protects_by_path && !is_confined_to_paths(caller->application))
        return PASSES;
    struct check check = {exchange, route->frontend, route, caller,
                          .request = *exchange_request(exchange)};
    struct slice query = exchange_message(exchange)->head.target;
    check.request.arena = scratch;
    check.request.target = query;
    check.request.query.items = NULL;
    check.request.query.count = 0;
    struct slice path = slice_split(&query, '?');
    const struct prefix_config *prefix = &route->config->replace_prefix;
    if (prefix->section.is_present) {
        path = path_replace_prefix(path, prefix->from, prefix->to, scratch);
        check.request.path = path_normalise(prefix->to, scratch);
        check.route_of_prefix = route_among(&check, false, NULL);
    }
    check.is_rewritten = true;

    enum outcome outcome = path_is_plain(path) ? try_reading(&check, path_normalise(path, scratch))
                                               : try_readings(&check, path);
    if (outcome == PASSES && route->fastcgi.count > 0 && route->config->rewrite)
        outcome = try_scripts(&check, path_normalise(path, scratch));
    if (outcome == IS_REFUSED && check.refusal != NOT_ENDED) {
        exchange_reject(exchange, check.refusal,
                        (struct http_fault){.rule = "another route guards the rewritten path"});
        if (check.refusal == REJECTED_NO_KEY)
            exchange_set_error_field(exchange, "WWW-Authenticate", slice_of("Bearer"));
    }
    return outcome == IS_UNDECIDED && passes_every_route(&check) ? PASSES : outcome;
}

static bool moves_path_to_pool(const struct route *route)
{
    return route->config->replace_prefix.section.is_present && route->pool &&
           route->frontend->protects_by_path;
}

/* Django, for one, takes "delete" for DELETE. */
static bool has_lower_case(struct slice method)
{
    for (size_t i = 0; i < method.length; i++) {
        if (method.data[i] >= 'a' && method.data[i] <= 'z')
            return true;
    }
    return false;
}

void ambiguity_check(struct exchange *exchange, const struct route *route, struct caller *caller)
{
    static const char *const rules[] = {
        [IS_REFUSED] = "another reading of the path is refused",
        [CLIMBS_OUT] = "a hidden dot segment leads out of the route",
        [IS_UNDECIDED] = "the path has too many readings to try",
    };
    if (route_checks_method(route) && has_lower_case(exchange_request(exchange)->head->method)) {
        exchange_reject(exchange, REJECTED_BAD_REQUEST,
                        (struct http_fault){.rule = "the method is not in upper case"});
        return;
    }
    if (!route_passes_path_on(route) || exchange_request(exchange)->path.length == 0 ||
        (!route_checks_other_readings(route) && !caller->application))
        return;

    alignas(max_align_t) char storage[4096];
    struct arena scratch = arena_over(storage, sizeof storage);
    enum outcome outcome = check_path(exchange, route, caller, &scratch);
    if (outcome == PASSES && (route->config->rewrite || moves_path_to_pool(route)))
        outcome = check_rewritten(exchange, route, caller, &scratch);
    if (scratch.failed || exchange_arena(exchange)->failed)
        exchange_end(exchange, REJECTED_RESOURCES);
    else if (outcome != PASSES)
        exchange_reject(exchange, REJECTED_AMBIGUOUS_PATH,
                        (struct http_fault){.rule = rules[outcome]});
    arena_free(&scratch);
}
