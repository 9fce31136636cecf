#include "cli/replay/replay.h"

#include <errno.h>
#include <inttypes.h>
#include <stdalign.h>

#include "cli/replay/caveats.h"
#include "cli/replay/guesses.h"
#include "cli/replay/judge.h"
#include "cli/replay/log_file.h"
#include "cli/replay/sorter.h"
#include "observe/end_reason.h"

#define FIRST_ARENA_SIZE 4096
#define MAX_SHOWN_NAME 64

struct replay {
    struct pairs *pairs;
    const struct replay_options *options;
    struct findings *findings;
    struct listener_pair *default_listener; /* for a line that names none; or NULL */
    bool is_default_guessed;
    struct slice missing_listener; /* the first that the log names and the old file lacks */
    struct sorter sorter;
    bool has_failed;
};

/* Choosing a listener. */

static size_t count_serving_routes(const struct listener_config *listener)
{
    size_t count = listener->pool.name != NULL;
    ARRAY_EACH (route, listener->routes)
        count += !route->redirect.section.is_present;
    return count;
}

/* Of several HTTP listeners, one often does no more than redirect to another. */
static void choose_default_listener(struct replay *replay)
{
    if (replay->options->listener) {
        replay->default_listener =
            table_get(&replay->pairs->listeners_by_name, slice_of(replay->options->listener));
        return;
    }
    ARRAY_EACH (pair, replay->pairs->listeners) {
        const struct listener_pair *best = replay->default_listener;
        if (pair->sides[OLD]->mode != MODE_HTTP)
            continue;
        replay->is_default_guessed = best != NULL;
        if (!best ||
            count_serving_routes(pair->sides[OLD]) > count_serving_routes(best->sides[OLD]))
            replay->default_listener = pair;
    }
}

static struct listener_pair *listener_at(const struct pairs *pairs, unsigned port)
{
    ARRAY_EACH (pair, pairs->listeners) {
        ARRAY_EACH (bind, pair->sides[OLD]->bind) {
            if (pair->sides[OLD]->mode == MODE_HTTP && !address_is_unix(&bind->address) &&
                address_port(&bind->address) == port)
                return pair;
        }
    }
    return NULL;
}

static void note_missing_listener(struct replay *replay, const struct logged *logged)
{
    struct slice name = {logged->listener.data, MIN(logged->listener.length, MAX_SHOWN_NAME)};
    if (replay->missing_listener.length == 0)
        replay->missing_listener = ARENA_JOIN(&replay->findings->arena, name);
    if (slice_equal(name, replay->missing_listener))
        findings_note(replay->findings, NOTE_SKIPPED, &logged->position,
                      "the old file has no listener %.*s; --listener names one in its place",
                      SLICE_ARGS(name));
    else
        findings_note(replay->findings, NOTE_SKIPPED, &logged->position,
                      "the log names more listeners that the old file lacks");
}

/* Returns NULL, and notes why, if the line cannot be replayed. */
static struct listener_pair *find_listener(struct replay *replay, const struct logged *logged)
{
    struct listener_pair *pair = table_get(&replay->pairs->listeners_by_name, logged->listener);
    if (pair || replay->options->listener)
        return pair ? pair : replay->default_listener;
    if (logged->listener.length > 0) {
        note_missing_listener(replay, logged);
        return NULL;
    }
    if (logged->port != 0 && (pair = listener_at(replay->pairs, logged->port)))
        return pair;
    pair = replay->default_listener;
    if (!pair)
        findings_note(replay->findings, NOTE_SKIPPED, &logged->position,
                      "the old file has no HTTP listener; --listener names another");
    else if (replay->is_default_guessed)
        findings_note(replay->findings, NOTE_ASSUMED, &logged->position,
                      "the listener was %s, since the log names none; --listener names another",
                      pair->sides[OLD]->section.name);
    return pair;
}

/* One request. */

static void note_no_request(struct replay *replay, const struct log_position *position)
{
    findings_note(replay->findings, NOTE_SKIPPED, position,
                  "the client sent no request that could be routed");
}

/* Whether the daemon turned the client away before routing, for what the log does not show. */
static bool ended_before_routing(const struct logged *logged)
{
    static const enum end_reason reasons[] = {
        REJECTED_CLIENT_CONNECTIONS, REJECTED_PROXY_HEADER,   REJECTED_HANDSHAKE,
        REJECTED_HANDSHAKE_TIMEOUT,  REJECTED_BAD_REQUEST,    REJECTED_HEAD_TIMEOUT,
        REJECTED_TARGET_TOO_LONG,    REJECTED_HEAD_TOO_LARGE, CLOSED_EVICTED_HANDSHAKE};
    for (size_t i = 0; logged->route.length == 0 && i < LENGTH_OF(reasons); i++) {
        if (slice_is(logged->reason, end_reason_name(reasons[i])))
            return true;
    }
    return false;
}

static bool compare_files(struct replay *replay, struct replayed *replayed, nanos time)
{
    const struct listener_config *new = replayed->listeners->sides[NEW];
    if (new && (replayed->request.head || new->mode == MODE_TCP)) {
        caveats_of_line(replayed, replay->findings);
        return judge_request(replayed, time, replay->findings);
    }
    struct change change = change_of_listener(replayed, new ? CHANGE_ANSWER : CHANGE_NO_LISTENER);
    if (new)
        change.depends_on = slice_of("what they carry, since their listener turns to HTTP");
    findings_add(replay->findings, &change, replayed->logged);
    return true;
}

/* A logged route that takes one host says more than --host does. */
static void supply_host(const struct replay *replay, const struct listener_pair *pair,
                        struct logged *logged)
{
    const struct route_config *route = table_get(&pair->old_routes, logged->route);
    logged->host = route ? only_host_of(route) : slice_of("");
    if (logged->host.length == 0 && replay->options->host)
        logged->host = slice_of(replay->options->host);
    logged->has_host = logged->host.length > 0;
}

static void replay_request(const struct logged *line, nanos time, void *context)
{
    struct replay *replay = context;
    struct listener_pair *pair = replay->has_failed ? NULL : find_listener(replay, line);
    if (!pair)
        return;
    bool is_connection = line->method.length == 0;
    if (ended_before_routing(line) || (is_connection && pair->sides[OLD]->mode == MODE_HTTP)) {
        note_no_request(replay, &line->position);
        return;
    }
    if (time == 0 && replay->pairs->has_rates && replay->pairs->differ)
        findings_note(replay->findings, NOTE_UNKNOWN, &line->position,
                      "the time is missing or far out of order, so no limit counted the request");

    struct logged logged = *line;
    if (!logged.has_host || is_connection)
        supply_host(replay, pair, &logged);
    alignas(max_align_t) char storage[FIRST_ARENA_SIZE];
    struct arena arena = arena_over(storage, sizeof storage);
    struct http_field host = {SLICE("Host"), logged.host, .kind = FIELD_HOST};
    struct http_head head = {logged.method, logged.target, .kinds = KIND(FIELD_HOST),
                             .fields = {&host, 1}};
    struct replayed replayed = {&logged, replay->pairs, pair, {.client = logged.client}, &arena};
    request_read_head(&replayed.request, &head, &arena);
    if (is_connection)
        replayed.request.head = NULL;

    pair->replayed++;
    replay->findings->replayed++;
    replay->has_failed = !compare_files(replay, &replayed, time) || arena.failed;
    arena_free(&arena);
}

/* Lines and files. */

static void take_line(struct replay *replay, const struct log_line *line, const char *file)
{
    alignas(max_align_t) char storage[FIRST_ARENA_SIZE];
    struct arena arena = arena_over(storage, sizeof storage);
    struct logged logged;
    enum line_kind kind =
        line->is_too_long ? LINE_TOO_LONG : logged_parse(line->text, &arena, &logged);
    logged.position = (struct log_position){file, line->number};
    if (kind == LINE_LOGGED && replay->pairs->has_rates)
        replay->has_failed |= !sorter_add(&replay->sorter, &logged);
    else if (kind == LINE_LOGGED)
        replay_request(&logged, 0, replay);
    else if (kind == LINE_NO_REQUEST)
        note_no_request(replay, &logged.position);
    else if (kind != LINE_OTHER && !(line->is_unended && line->number > 1))
        findings_note(replay->findings, NOTE_UNREADABLE, &logged.position, "%s", line_fault(kind));
    replay->has_failed |= arena.failed || replay->findings->arena.failed;
    arena_free(&arena);
}

static bool read_log(struct replay *replay, const char *path, struct text *error)
{
    struct log_file *file = log_file_open(path);
    const char *problem = file ? NULL : strerror(errno);
    if (file) {
        for (struct log_line line; !replay->has_failed && log_file_next(file, &line);)
            take_line(replay, &line, replay->options->paths.count > 1 ? path : NULL);
        problem = log_file_error(file);
        log_file_close(file);
    }
    if (problem)
        text_printf(error, "cannot read the log %s: %s", path, problem);
    return !problem;
}

static void explain_empty_replay(const struct findings *findings, struct text *error)
{
    const struct note *commonest = NULL;
    ARRAY_EACH (note, findings->notes) {
        if (note->count > (commonest ? commonest->count : 0))
            commonest = note;
    }
    text_add_string(error, "the log holds no request to replay");
    if (commonest)
        text_printf(error, "; line %" PRIu64 ": %.*s", commonest->first.line,
                    SLICE_ARGS(commonest->text));
}

bool replay_logs(struct pairs *pairs, const struct replay_options *options,
                 struct findings *findings, struct text *error)
{
    struct replay replay = {pairs, options, findings, .has_failed = findings->arena.failed};
    replay.sorter = (struct sorter){.on_next = replay_request, .context = &replay};
    choose_default_listener(&replay);
    bool is_read = true;
    for (size_t i = 0; i < options->paths.count && is_read; i++)
        is_read = read_log(&replay, options->paths.items[i], error);
    replay.has_failed |= !is_read;
    sorter_finish(&replay.sorter);
    if (!replay.has_failed) {
        caveats_of_listeners(pairs, findings);
        findings_sort(findings);
    }
    if (is_read && (replay.has_failed || findings->arena.failed))
        text_add_string(error, "out of memory");
    else if (is_read && findings->replayed == 0)
        explain_empty_replay(findings, error);
    return error->length == 0 && !error->failed;
}
