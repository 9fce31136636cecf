#include "proxy/listener.h"

#include "base/random.h"

struct listener_params {
    unsigned workers;
    const struct wakeup_group *on_capacity;
};

static bool start(struct record *record, void *context)
{
    struct listener *listener = (struct listener *)record;
    const struct listener_params *params = context;
    listener->conn_cap.on_capacity = params->on_capacity;
    client_counts_init(&listener->client_counts, random_seed());
    route_states_init(&listener->routes);
    if (!counters_init(&listener->counters, LISTENER_COUNTER_COUNT, params->workers) ||
        !histogram_init(&listener->latency, params->workers) ||
        !failure_logs_init(&listener->failures, params->workers))
        return false;
    listener->no_route = route_state_find(listener, "");
    if (listener->no_route)
        record_release(record); /* a listener must not keep itself alive */
    return listener->no_route != NULL;
}

static void finish(struct record *record)
{
    struct listener *listener = (struct listener *)record;
    client_counts_finish(&listener->client_counts);
    if (listener->no_route)
        record_release(&listener->no_route->record);
    registry_free(&listener->routes);
    failure_logs_free(&listener->failures);
    counters_free(&listener->counters);
    counters_free(&listener->latency);
}

void listeners_init(struct registry *listeners)
{
    registry_init(listeners, sizeof(struct listener), finish);
}

struct listener *listener_hold(struct registry *listeners, const char *name, unsigned workers,
                               const struct wakeup_group *on_capacity)
{
    return registry_hold(listeners, name, start, &(struct listener_params){workers, on_capacity});
}
