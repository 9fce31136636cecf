/* Each reading is routed as it is and ignoring case, with any final slash and without. At first it
 * is tried only against the request's own route and those that have a guard. The other routes are
 * tried only if a guard matches, to see whether one of them comes before it. */
#include "proxy/http/steps/access/ambiguity.h"

#include "route/case.h"
#include "route/path.h"
#include "route/readings.h"

enum outcome {
    PASSES,
    IS_REFUSED,
    CLIMBS_OUT,
    IS_UNDECIDED, /* there were too many readings, or the work ran out */
};

struct check {
    struct exchange *exchange;
    const struct route *own;
    bool may_climb; /* a hidden dot segment could lead out of the request's own route */
    struct shortlist *shortlist; /* of the guards, if there are many readings */

    /* The reading in hand. */
    struct request request;
    bool minds_case;
    bool ignores_case;
    bool has_lost_slash;
    bool is_forbidden; /* to the application, if that is known yet */
};

static bool refuses_client(const struct route *route, const struct request *request)
{
    return route->config->respond.status >= 400 ||
           !access_allows(&route->config->access, &request->client);
}

/* Whether a reading that reached this route could be refused, or be charged something more. */
static bool is_guarded(const struct check *check, const struct route *route)
{
    const struct exchange *exchange = check->exchange;
    const struct route_config *config = route->config;

    /* A route for /docs/ followed by one that refuses all else is not a guard on /docs. */
    if (check->has_lost_slash && (route == check->own || !route_has_path_match(config)))
        return false;
    return refuses_client(route, &check->request) ||
           (route->needs_key && (!exchange->application || check->is_forbidden)) ||
           (config->limits.count > 0 &&
            admission_has_new_limits(&exchange->admission, &route->limits));
}

/* Whether the client could have sent the same request to the same backends by the other route. */
static bool forwards_alike(const struct route *own, const struct route *other)
{
    const struct route_config *ours = own->config;
    const struct route_config *theirs = other->config;
    return own == other ||
           (own->pool == other->pool && !own->split && !other->split &&
            !route_answers_itself(other) && !ours->http.request_headers.section.is_present &&
            !theirs->http.request_headers.section.is_present &&
            slice_equal(ours->replace_prefix.from, theirs->replace_prefix.from) &&
            slice_equal(ours->replace_prefix.to, theirs->replace_prefix.to));
}

/* Holds of every route that is_guarded_or_own takes for any reading. */
static bool belongs_on_shortlist(size_t index, void *context)
{
    const struct check *check = context;
    const struct route *route = &check->exchange->frontend->routes[index];
    return route == check->own || route->needs_key || route->config->limits.count > 0 ||
           refuses_client(route, &check->request);
}

static bool is_guarded_or_own(size_t index, void *context)
{
    const struct check *check = context;
    const struct route *route = &check->exchange->frontend->routes[index];
    return route == check->own || is_guarded(check, route);
}

static bool is_guarded_or_alike(size_t index, void *context)
{
    const struct check *check = context;
    const struct route *route = &check->exchange->frontend->routes[index];
    return forwards_alike(check->own, route) || is_guarded(check, route);
}

/* NULL if the work ran out. */
static const struct route *route_among(struct check *check, bool ignores_case,
                                       bool (*takes)(size_t index, void *context))
{
    const struct frontend *frontend = check->exchange->frontend;
    struct route_filter filter = {ignores_case, takes, check,
                                  takes == is_guarded_or_own ? check->shortlist : NULL};
    if (!frontend->config->router)
        return &frontend->default_route;
    return frontend_route_of(
        frontend, router_match_reading(frontend->config->router, &check->request, &filter));
}

/* An open route to other backends, such as one for /Admin, does not make /ADMIN safe to send to
 * these. So it comes before a guard only for a reading that it matches as written. */
static const struct route *route_ignoring_case(struct check *check)
{
    const struct route *unrouted = &check->exchange->frontend->default_route;
    const struct route *other = route_among(check, true, is_guarded_or_alike);
    if (!other || !is_guarded(check, other))
        return other;
    const struct route *exact = route_among(check, false, NULL);
    if (!exact)
        return NULL;
    bool comes_first = exact != unrouted && (other == unrouted || exact < other);
    return comes_first && !forwards_alike(check->own, exact) && !is_guarded(check, exact) ? exact
                                                                                          : other;
}

/* A limit that counts by path must count /login/ and /LOGIN as /login. */
static bool charge(struct check *check, const limit_list *limits, struct slice path)
{
    struct exchange *exchange = check->exchange;
    if (!admission_has_new_limits(&exchange->admission, limits))
        return true;
    struct request *as_read = arena_take(&exchange->arena, sizeof *as_read);
    if (!as_read)
        return false;
    *as_read = exchange->request;
    as_read->path = ARENA_JOIN(&exchange->arena, path);
    if (exchange->application)
        as_read->application = slice_of(exchange->application->config->section.name);
    return admission_add_for(&exchange->admission, limits, as_read);
}

static bool add_own_limits(struct exchange *exchange)
{
    struct admission *admission = &exchange->admission;
    return admission_add_for(admission, &exchange->route->limits, &exchange->request) &&
           (!exchange->application ||
            admission_add_for(admission, &exchange->application->limits, &exchange->request));
}

static enum outcome apply_guard(struct check *check, const struct route *route)
{
    struct request *request = &check->request;
    bool passes =
        route->config->respond.status < 400 &&
        guard_verdict(check->exchange, route, request, check->ignores_case) == NOT_ENDED &&
        add_own_limits(check->exchange) &&
        charge(check, &route->limits,
               check->ignores_case ? case_fold(request->path, request->arena) : request->path);
    return passes ? PASSES : IS_REFUSED;
}

static enum outcome try_routing(struct check *check, bool ignores_case)
{
    const struct application *application = check->exchange->application;
    check->ignores_case = ignores_case;
    check->is_forbidden =
        application && !application_is_allowed(application, &check->request, ignores_case);
    bool climbs = check->may_climb && !ignores_case && !check->has_lost_slash;
    const struct route *other = route_among(check, ignores_case, is_guarded_or_own);
    if (other && !is_guarded(check, other) && (!climbs || other == check->own))
        return PASSES;
    if (other)
        other = ignores_case ? route_ignoring_case(check) : route_among(check, false, NULL);
    if (!other)
        return IS_UNDECIDED;
    if (climbs && !forwards_alike(check->own, other))
        return CLIMBS_OUT;
    return is_guarded(check, other) ? apply_guard(check, other) : PASSES;
}

static enum outcome try_each_case(struct check *check)
{
    bool was_routed = slice_equal(check->request.path, check->exchange->request.path);
    enum outcome outcome = was_routed ? PASSES : try_routing(check, false);
    return outcome == PASSES && check->minds_case ? try_routing(check, true) : outcome;
}

static enum outcome try_reading(struct check *check, struct slice path)
{
    const struct frontend *frontend = check->exchange->frontend;
    if (routing_work_left(&check->request.work) == 0)
        return IS_UNDECIDED;
    check->request.path = path;
    check->has_lost_slash = false;
    check->minds_case =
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

/* Where a prefix is replaced, the backend reads only what follows it. */
static enum outcome try_readings(struct check *check, struct slice sent)
{
    const struct prefix_config *prefix = &check->own->config->replace_prefix;
    struct arena *arena = check->request.arena;
    struct slice rest;
    bool is_moved =
        prefix->section.is_present && path_after_prefix(sent, prefix->from, &rest, arena);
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

static bool is_confined_to_paths(const struct application *application)
{
    return application && application->config->router;
}

/* Any route might be the one that the backend reads, so each must allow the request and is charged
 * for it. With no path for a key, a limit counts by the client's address. */
static bool passes_every_route(struct check *check)
{
    struct exchange *exchange = check->exchange;
    const struct frontend *frontend = exchange->frontend;
    if (check->may_climb || is_confined_to_paths(exchange->application) ||
        (frontend->default_route.needs_key && !exchange->application))
        return false;
    for (size_t i = 0; i < frontend->config->routes.count; i++) {
        const struct route *route = &frontend->routes[i];
        if (refuses_client(route, &exchange->request) ||
            (route->needs_key && !exchange->application) ||
            !charge(check, &route->limits, slice_of("")))
            return false;
    }
    return true;
}

static enum outcome judge_path(struct exchange *exchange, struct arena *scratch)
{
    const struct route_config *config = exchange->route->config;
    struct slice target = exchange->request.target;
    struct slice sent = slice_split(&target, '?');
    struct slice normal = exchange->request.path;
    struct check check = {exchange, exchange->route, .request = exchange->request};
    check.request.arena = scratch;
    check.may_climb = (route_has_path_match(config) || config->replace_prefix.section.is_present) &&
                      (path_hides_dot_segment(normal, scratch) ||
                       (!slice_equal(sent, normal) && path_removes_ambiguous_segment(sent)));
    if (!check.may_climb && !exchange->frontend->protects_by_path &&
        !is_confined_to_paths(exchange->application))
        return PASSES;
    add_own_limits(exchange); /* first, so that they keep their own keys and are sure of room */
    enum outcome outcome =
        path_is_plain(sent) ? try_reading(&check, normal) : try_readings(&check, sent);
    return outcome == IS_UNDECIDED && passes_every_route(&check) ? PASSES : outcome;
}

enum end_reason ambiguity_check(struct exchange *exchange)
{
    static const char *const rules[] = {
        [IS_REFUSED] = "another reading of the path is refused",
        [CLIMBS_OUT] = "a hidden dot segment leads out of the route",
        [IS_UNDECIDED] = "the path has too many readings to try",
    };
    const struct route *route = exchange->route;
    bool is_forwarded = !route_answers_itself(route) && (route->pool || route->split);
    if (!is_forwarded || exchange->request.path.length == 0 ||
        (!exchange->frontend->config->router && !exchange->application))
        return NOT_ENDED;
    alignas(max_align_t) char room[4096];
    struct arena scratch = arena_over(room, sizeof room);
    enum outcome outcome = judge_path(exchange, &scratch);
    if (scratch.failed || exchange->arena.failed)
        exchange_end(exchange, REJECTED_RESOURCES);
    else if (outcome != PASSES)
        exchange_refuse(exchange, REJECTED_AMBIGUOUS_PATH,
                        (struct http_fault){.rule = rules[outcome]});
    arena_free(&scratch);
    return exchange->end_reason;
}
