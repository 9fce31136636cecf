#include "cli/replay/judge.h"

#include "cli/replay/caveats.h"
#include "cli/replay/guesses.h"
#include "http/parsed.h"
#include "observe/end_reason.h"

#define MAX_TRIES 64
#define MAX_TRIES_OF_TOO_MANY 4
#define UNKNOWN_BODY "the size of the body"

struct trial {
    struct replayed *replayed;
    struct findings *findings;
    bool trusts_log; /* guesses that the old file handles otherwise than the log says are dropped */
    bool is_first_sure; /* the first guess will be allowed, so the limits can count it at once */
    nanos time;         /* 0 once the limits have counted the request */
    bool is_limited;    /* `by_limit` then says what changes, unless it depends on the unknown */
    struct change by_limit;
    uint64_t min_body;
    uint64_t max_body;
    const struct offline_outcome *outcomes[SIDES]; /* of the last run */
    unsigned tries;
    struct slice too_many;
    bool has_failed;

    /* These are about the guesses that the log allows. */
    unsigned count;
    struct guess first;
    const struct route *first_routes[SIDES];
    struct change first_change;
    struct change change;      /* the first that is not CHANGE_NONE */
    struct slice disagreement; /* the unknown value on which the change depends */
    struct slice route_depends_on;
};

static bool run(struct trial *trial, const struct guess *guess, nanos time)
{
    struct replayed *replayed = trial->replayed;
    struct offline_request request;
    if (!guess_to_request(guess, replayed, &request))
        return false;
    request.time = time;
    for (enum side side = OLD; side < SIDES; side++) {
        request.listener = replayed->listeners->sides[side];
        trial->outcomes[side] = offline_proxy_send(replayed->pairs->proxies[side], &request);
        trial->has_failed |= !trial->outcomes[side];
    }
    return !trial->has_failed;
}

static bool is_logged_as(const struct logged *logged, enum end_reason reason)
{
    return slice_is(logged->reason, end_reason_name(reason));
}

/* Of another server's log, only the status can be compared. A TCP listener refuses a network
 * before it looks for a route. */
static bool fits_log(const struct logged *logged, const struct offline_outcome *outcome)
{
    static const enum end_reason by_settings[] = {REJECTED_DENIED,    REJECTED_NO_KEY,
                                                  REJECTED_FORBIDDEN, REJECTED_GUARDED_PATH,
                                                  REJECTED_NO_ROUTE,  REJECTED_BODY_TOO_LARGE};
    for (size_t i = 0; i < LENGTH_OF(by_settings); i++) {
        bool is_refused = outcome->reason == by_settings[i];
        if (logged->is_own ? is_refused != is_logged_as(logged, by_settings[i])
                           : is_refused && logged->status > 0 && logged->status < 400)
            return false;
    }
    return !logged->is_own || slice_equal(logged->route, outcome->route_name) ||
           (logged->method.length == 0 && outcome->reason == REJECTED_DENIED);
}

static const struct limit_config *find_limit(const struct config *config, struct slice name)
{
    const struct limit_config *limit = config->limits.items;
    while (!slice_is(name, limit->section.name))
        limit++;
    return limit;
}

/* For a request that a limit of only one file refuses. */
static void qualify_limit_change(struct trial *trial, const struct guess *guess, enum side side)
{
    struct replayed *replayed = trial->replayed;
    const struct logged *logged = replayed->logged;
    const struct limit_config *limit =
        find_limit(replayed->pairs->configs[side], trial->outcomes[side]->limit);
    struct change *change = &trial->by_limit;
    change->depends_on = unknown_in_key(replayed, &limit->key);
    if (guess->api_key.length > 0 && logged->application.length == 0)
        change->depends_on = first_unknown(change->depends_on, slice_of(UNKNOWN_API_KEY));
    change->is_estimate = logged->has_whole_second || limit->shared || log_is_sampled(replayed);
    if (side == NEW && is_logged_as(logged, REJECTED_LIMIT))
        change->kind = CHANGE_NONE;
}

/* Has the limits count the request. Returns true if it has run and none of them has refused it.
 * Evenkeel's own log knows better than the replay whether the old file let a request through. */
static bool run_counted(struct trial *trial, const struct guess *guess)
{
    struct replayed *replayed = trial->replayed;
    const struct logged *logged = replayed->logged;
    if (!run(trial, guess, trial->time))
        return false;
    trial->time = 0;
    bool was_limited = is_logged_as(logged, REJECTED_LIMIT);
    bool limits[SIDES] = {trial->outcomes[OLD]->reason == REJECTED_LIMIT,
                          trial->outcomes[NEW]->reason == REJECTED_LIMIT};
    replayed->listeners->limited.in_log += was_limited;
    replayed->listeners->limited.in_replay += limits[OLD] && logged->is_own;
    trial->is_limited =
        limits[OLD] ? was_limited || (!limits[NEW] && !logged->is_own) : limits[NEW];
    if (trial->is_limited)
        change_between(&trial->by_limit, replayed, trial->outcomes);
    if (trial->is_limited && limits[OLD] != limits[NEW])
        qualify_limit_change(trial, guess, limits[NEW] ? NEW : OLD);
    return !limits[OLD] && !limits[NEW];
}

/* Names the unknown value in which a guess differs from the first. */
static struct slice difference(struct trial *trial, const struct guess *guess)
{
    const struct guess *first = &trial->first;
    if (!slice_equal(guess->host, first->host))
        return slice_of(trial->replayed->request.head ? UNKNOWN_HOST : UNKNOWN_SERVER_NAME);
    if (guess->rule != first->rule)
        return unknown_in_rule(trial->replayed, guess->rule ? guess->rule : first->rule);
    return slice_of(slice_equal(guess->api_key, first->api_key) ? UNKNOWN_BODY : UNKNOWN_API_KEY);
}

static void weigh(struct trial *trial, const struct guess *guess)
{
    const struct offline_outcome *const *outcomes = trial->outcomes;
    if (trial->trusts_log && !fits_log(trial->replayed->logged, outcomes[OLD]))
        return;
    struct change change;
    change_between(&change, trial->replayed, outcomes);
    if (trial->change.kind == CHANGE_NONE)
        trial->change = change;
    if (trial->count++ == 0) {
        trial->first = *guess;
        trial->first_change = change;
        trial->first_routes[OLD] = outcomes[OLD]->route;
        trial->first_routes[NEW] = outcomes[NEW]->route;
        caveats_of_limits(trial->replayed, outcomes, slice_of(""), trial->findings);
        return;
    }
    if (trial->disagreement.length == 0 && !changes_are_alike(&change, &trial->first_change))
        trial->disagreement = difference(trial, guess);
    if (trial->route_depends_on.length == 0 && (outcomes[OLD]->route != trial->first_routes[OLD] ||
                                                outcomes[NEW]->route != trial->first_routes[NEW])) {
        trial->route_depends_on = difference(trial, guess);
        caveats_of_limits(trial->replayed, outcomes, trial->route_depends_on, trial->findings);
    }
}

/* Returns false if there is nothing to weigh: no request fits, or more tries would tell nothing. */
static bool try_guess(struct trial *trial, const struct guess *guess)
{
    unsigned most = trial->too_many.length > 0 ? MAX_TRIES_OF_TOO_MANY : MAX_TRIES;
    if (trial->disagreement.length > 0 || trial->has_failed)
        return false;
    if (trial->tries >= most && trial->count > 0) {
        trial->too_many = first_unknown(trial->too_many, difference(trial, guess));
        return false;
    }
    bool counts = trial->time != 0 && trial->is_first_sure;
    if (!(counts && run_counted(trial, guess)) && !run(trial, guess, 0))
        return false;
    trial->tries++;
    weigh(trial, guess);
    return true;
}

/* Tries the smallest body that the log allows, and then one just over each file's `max_body`.
 * Returns whether either file asks for an API key. */
static bool try_bodies(struct trial *trial, struct guess guess)
{
    guess.body_size = trial->min_body;
    if (!try_guess(trial, &guess))
        return false;
    const struct offline_outcome *const *outcomes = trial->outcomes;
    bool needs_key =
        outcomes[OLD]->reason == REJECTED_NO_KEY || outcomes[NEW]->reason == REJECTED_NO_KEY;
    uint64_t limits[SIDES] = {route_max_body(outcomes[OLD]->route),
                              route_max_body(outcomes[NEW]->route)};
    if (limits[OLD] == limits[NEW] &&
        !is_logged_as(trial->replayed->logged, REJECTED_BODY_TOO_LARGE))
        return needs_key;
    for (enum side side = OLD; side < SIDES; side++) {
        guess.body_size = limits[side] + 1;
        if (limits[side] > 0 && guess.body_size > trial->min_body &&
            guess.body_size <= trial->max_body)
            try_guess(trial, &guess);
    }
    return needs_key;
}

static void try_keys(struct trial *trial, struct guess guess)
{
    const struct pairs *pairs = trial->replayed->pairs;
    const key_list *keys = table_get(&pairs->keys, trial->replayed->logged->application);
    if (!keys && !try_bodies(trial, guess))
        return;
    if (!keys && pairs->changed_keys > 2 * (size_t)MAX_GUESSES)
        trial->too_many = slice_of(UNKNOWN_API_KEY);
    keys = keys ? keys : &pairs->trial_keys;
    for (size_t i = 0; i < keys->count && i < 3 * (size_t)MAX_GUESSES; i++) {
        guess.api_key = keys->items[i];
        try_bodies(trial, guess);
    }
}

static void try_guesses(struct trial *trial, const struct guesses *guesses,
                        const struct rule *taken)
{
    trial->too_many = guesses->too_many;
    trial->tries = 0;
    for (size_t host = 0; host < guesses->host_count; host++) {
        for (size_t rule = 0; rule < guesses->rule_count; rule++)
            try_keys(trial, (struct guess){guesses->hosts[host], taken, guesses->rules[rule],
                                           .api_key = SLICE("")});
    }
}

/* Too many routes might take the request, and no try has shown a change. Only the changed routes
 * can bring one, and those may be few enough to try. */
static void try_changed_routes(struct trial *trial)
{
    struct slice unknown = trial->too_many;
    struct guesses guesses;
    trial->has_failed |= !guesses_list_changed(&guesses, trial->replayed);
    try_guesses(trial, &guesses, NULL);
    if (trial->change.kind != CHANGE_NONE)
        trial->too_many = unknown;
}

static void try_all(struct trial *trial, bool trusts_log)
{
    const struct logged *logged = trial->replayed->logged;
    bool trusts_route = trusts_log && logged->is_own;
    const struct route_config *taken =
        trusts_route ? table_get(&trial->replayed->listeners->old_routes, logged->route) : NULL;
    if (trusts_route && !taken && logged->route.length > 0)
        return;
    struct guesses guesses;
    trial->has_failed |= !guesses_list(&guesses, trial->replayed, trusts_route, taken);
    trial->trusts_log = trusts_log;
    trial->is_first_sure = guesses.host_count == 1 && guesses.rule_count == 1 &&
                           (logged->is_own || trial->replayed->pairs->trial_keys.count == 0);
    try_guesses(trial, &guesses, taken ? &taken->match.rule : NULL);
    if (!trusts_route && trial->too_many.length > 0 && trial->change.kind == CHANGE_NONE &&
        trial->replayed->listeners->is_unchanged[OLD])
        try_changed_routes(trial);
}

/* bytes_in counts the head too, and only as much of the body as was read. */
static void bound_body(struct trial *trial)
{
    const struct logged *logged = trial->replayed->logged;
    if (logged->bytes_in > 0 && logged->status != 0 && logged->status < 400 &&
        logged->status != 101) {
        trial->min_body = logged->bytes_in > HTTP_MAX_HEAD ? logged->bytes_in - HTTP_MAX_HEAD : 0;
        trial->max_body = logged->bytes_in;
    } else if (slice_is(logged->method, "POST") || slice_is(logged->method, "PUT") ||
               slice_is(logged->method, "PATCH") || is_logged_as(logged, REJECTED_BODY_TOO_LARGE)) {
        trial->max_body = UINT64_MAX;
    }
}

/* Gives the change what else it depends on, and counts it. */
static void record(struct trial *trial, struct change *change)
{
    struct replayed *replayed = trial->replayed;
    change->depends_on =
        first_unknown(first_unknown(trial->disagreement, trial->too_many), change->depends_on);
    if (!replayed->logged->has_client)
        change->depends_on = first_unknown(change->depends_on, unknown_client(replayed));
    if (slice_is(change->depends_on, UNKNOWN_HOST))
        findings_note(trial->findings, NOTE_UNKNOWN, NULL, "the log has no Host; --host gives one");
    findings_add(trial->findings, change, replayed->logged);
}

/* A limit that may refuse the request does not hide a change that is certain. */
static void conclude(struct trial *trial)
{
    struct change *change = &trial->change;
    struct change *by_limit = &trial->by_limit;
    if (trial->is_limited && by_limit->kind != CHANGE_NONE) {
        by_limit->depends_on = first_unknown(by_limit->depends_on, trial->route_depends_on);
        record(trial, by_limit);
        if (by_limit->depends_on.length == 0 || change->kind == CHANGE_NONE ||
            change->depends_on.length + trial->disagreement.length + trial->too_many.length > 0)
            return;
        record(trial, change);
        trial->findings->counted_twice++;
        return;
    }
    if (trial->is_limited)
        change->kind = CHANGE_NONE;
    if (change->kind == CHANGE_NONE && trial->too_many.length > 0 && trial->replayed->pairs->differ)
        *change = change_of_listener(trial->replayed, CHANGE_UNDECIDED);
    if (change->kind != CHANGE_NONE)
        record(trial, change);
}

bool judge_request(struct replayed *replayed, nanos time, struct findings *findings)
{
    struct trial trial = {.replayed = replayed, .findings = findings, .time = time};
    bound_body(&trial);
    try_all(&trial, true);
    if (trial.count == 0 && !trial.has_failed) {
        caveat_of_mismatch(replayed->logged, findings);
        try_all(&trial, false);
    }
    if (trial.time != 0 && trial.count > 0)
        run_counted(&trial, &trial.first);
    if (trial.has_failed || replayed->arena->failed)
        return false;
    conclude(&trial);
    return true;
}
