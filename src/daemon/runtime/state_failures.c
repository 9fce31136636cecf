/* A line has one group of failures in one worker's log. Its last word is the count in each step,
 * the latest first. Reasons go by name, since the next version may have different ones. */
#include "daemon/runtime/state_failures.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/runtime/state.h"
#include "observe/end_reason.h"

#define IDENTITY_OF_REMOVED "\tremoved" /* no route of a file has it */

struct failure_writer {
    const struct listener *listener;
    struct table routes; /* by their ids */
    struct text *out;
};

struct failure_restorer {
    struct runtime *runtime;
    nanos now;
};

static void add_slice(struct text *out, struct slice word)
{
    struct text copy = {0};
    text_add(&copy, word);
    words_add(out, text_string(&copy));
    out->failed |= copy.failed;
    text_free(&copy);
}

static void write_failure(unsigned worker, const struct failure *failure,
                          const struct failure_steps *steps, void *context)
{
    const struct failure_writer *writer = context;
    struct text *out = writer->out;
    text_add_string(out, failure ? "failure" : "other_failures");
    words_add(out, writer->listener->record.name);
    text_printf(out, " %u %" PRId64 " ", worker, steps->latest_at);
    for (size_t i = 0; i < FAILURE_STEPS; i++) {
        text_add_number(out, steps->counts[i], 10, 0);
        text_add_string(out, ",");
    }
    if (failure) {
        const struct route_state *route = table_get(&writer->routes, route_key(&failure->route_id));
        words_add(out, route ? route->record.name : IDENTITY_OF_REMOVED);
        text_printf(out, " %u %u %s", failure->status, failure->grpc_status,
                    listener_counters.items[failure->reason].name);
        words_add(out, end_reason_name(failure->reason));
        add_slice(out, failure->pool);
        add_slice(out, failure->backend);
        add_slice(out, failure->limit);
    }
    text_add_string(out, "\n");
}

void state_write_failures(const struct runtime *runtime, nanos now, struct text *out)
{
    ARRAY_EACH (frontend, runtime->current->frontends) {
        struct failure_writer writer = {frontend->listener, .out = out};
        LIST_EACH (node, &writer.listener->routes.records) {
            struct route_state *route = RECORD_AT(node, struct route_state);
            out->failed |= !table_put(&writer.routes, route_key(&route->id), route);
        }
        failure_logs_each(&writer.listener->failures, now, write_failure, &writer);
        table_free(&writer.routes);
    }
}

static struct listener *find_listener(const struct failure_restorer *restorer, const char *name)
{
    return table_get(&restorer->runtime->listeners.by_name, slice_of(name));
}

static void restore_steps(const struct failure_restorer *restorer, const struct words *words,
                          const struct failure *failure)
{
    struct listener *listener = find_listener(restorer, words->items[0]);
    struct failure_steps steps = {.latest_at = strtoll(words->items[2], NULL, 10)};
    if (!listener || steps.latest_at < 0 || steps.latest_at > restorer->now)
        return;
    struct slice rest = slice_of(words->items[3]);
    for (size_t i = 0; i < FAILURE_STEPS && rest.length > 0; i++)
        steps.counts[i] = strtoul(slice_split(&rest, ',').data, NULL, 10);
    unsigned worker = strtoul(words->items[1], NULL, 10) % listener->failures.count;
    failure_logs_restore(&listener->failures, worker, failure, &steps);
}

static void restore_other(const struct words *words, void *restorer)
{
    restore_steps(restorer, words, NULL);
}

/* Returns END_REASON_COUNT if this version has no such reason. */
static enum end_reason find_reason(const char *end, const char *cause)
{
    enum end_reason reason = 0;
    while (reason < END_REASON_COUNT && (strcmp(listener_counters.items[reason].name, end) != 0 ||
                                         strcmp(end_reason_name(reason), cause) != 0))
        reason++;
    return reason;
}

/* A route that the new file lacks gets a state until the next sweep, and so an id of its own. */
static void restore_failure(const struct words *words, void *restorer)
{
    struct listener *listener = find_listener(restorer, words->items[0]);
    struct route_state *route = listener ? route_state_find(listener, words->items[4]) : NULL;
    if (!route)
        return;
    struct failure failure = {.route_id = route->id,
                              .status = strtoul(words->items[5], NULL, 10),
                              .grpc_status = strtoul(words->items[6], NULL, 10),
                              .reason = find_reason(words->items[7], words->items[8]),
                              .pool = slice_of(words->items[9]),
                              .backend = slice_of(words->items[10]),
                              .limit = slice_of(words->items[11])};
    bool is_known = failure.reason < END_REASON_COUNT &&
                    failure.grpc_status <= LISTENER_GRPC_UNAUTHENTICATED - LISTENER_GRPC_OK;
    restore_steps(restorer, words, is_known ? &failure : NULL);
    route_state_release(route);
}

void state_restore_failures(struct runtime *runtime, struct slice state, nanos now)
{
    struct failure_restorer restorer = {runtime, now};
    state_each(state, "other_failures LISTENER WORKER TIME STEPS", restore_other, &restorer);
    state_each(state,
               "failure LISTENER WORKER TIME STEPS ROUTE STATUS GRPC END CAUSE POOL BACKEND LIMIT",
               restore_failure, &restorer);
}
