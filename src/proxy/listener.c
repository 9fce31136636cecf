#include "proxy/listener.h"

struct listener_params {
    unsigned workers;
    const struct wakeup_group *on_capacity;
};

bool listener_start(struct listener *listener, unsigned workers)
{
    return counters_init(&listener->counters, LISTENER_COUNTER_COUNT, workers) &&
           histogram_init(&listener->latency, workers);
}

void listener_finish(struct listener *listener)
{
    counters_free(&listener->counters);
    counters_free(&listener->latency);
}

static bool start(struct record *record, void *context)
{
    struct listener *listener = (struct listener *)record;
    const struct listener_params *params = context;
    listener->conn_cap.on_capacity = params->on_capacity;
    return listener_start(listener, params->workers);
}

static void finish(struct record *record)
{
    listener_finish((struct listener *)record);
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
