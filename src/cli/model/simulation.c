#include "cli/model/simulation.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/timer.h"
#include "upstream/pool/load.h"
#include "upstream/pool/queue.h"

#define START_TIME HOUR
#define TIME_TO_FAIL (100 * MICROSECOND)

struct backend_slots {
    nanos *free_at; /* when each slot is next free */
    unsigned held;
};

/* Each event is a timer or a message on the loop `clock`. That loop never runs: the simulation sets
 * its time, fires its timers and delivers its messages. */
struct simulation {
    const struct simulation_plan *plan;
    struct loop clock;
    struct backend_slots *backends;
    struct arrival next;
    struct timer arrival_timer;
    struct timer report_timer;
    bool has_failed;
};

struct simulated_request {
    struct arrival arrival;
    const struct pool *balancer;
    struct selection selection;
    struct timer timer;        /* polls the queue, and then marks the backend's answer */
    struct timer client_timer; /* the client gives up, and then a hidden orphan is released */
    int backend;               /* PICK_NONE until it is sent */
    bool fails;
    bool has_departed;
    char key[24];
};

static struct simulation *simulation_of(const struct timer *timer)
{
    return CONTAINER_OF(timer->loop, struct simulation, clock);
}

static void depart(struct simulated_request *request, enum fate fate)
{
    const struct simulation_plan *plan = simulation_of(&request->timer)->plan;
    nanos latency = loop_now(request->timer.loop) - START_TIME - request->arrival.at;
    request->has_departed = true;
    plan->on_departure(plan->workload, &request->arrival,
                       (struct departure){fate, latency, request->backend});
}

static void free_request(struct simulated_request *request)
{
    timer_stop(&request->timer);
    timer_stop(&request->client_timer);
    lease_release(&request->selection.lease, loop_now(request->timer.loop));
    free(request);
}

static void on_answer(struct timer *timer)
{
    struct simulated_request *request = CONTAINER_OF(timer, struct simulated_request, timer);
    struct simulation *simulation = simulation_of(timer);
    struct lease *lease = &request->selection.lease;
    nanos now = loop_now(timer->loop);
    simulation->backends[request->backend].held--;

    bool is_hidden =
        request->has_departed && simulation->plan->backends[request->backend].hides_late_answers;
    if (lease->endpoint && !is_hidden) {
        if (request->fails)
            lease_record_failure(lease);
        else
            lease_record_answer(lease, now);
        lease_report(lease, request->fails ? OUTCOME_FAILED : OUTCOME_SERVED, now - lease->sent_at,
                     "status 503", now);
    }
    if (!request->has_departed)
        depart(request, request->fails ? FATE_FAILED : FATE_SERVED);
    free_request(request);
}

/* Takes the backend's next free slot, and returns when the work will be done. */
static nanos occupy_slot(const struct modelled_backend *model, struct backend_slots *backend,
                         double work, nanos now)
{
    bool is_frozen = now >= model->frozen_from && now < model->frozen_until;
    if (work == 0 && !is_frozen)
        return now;

    nanos *soonest = backend->free_at;
    for (unsigned slot = 1; slot < model->slots; slot++)
        soonest = backend->free_at[slot] < *soonest ? &backend->free_at[slot] : soonest;

    nanos start = MAX(*soonest, now);
    nanos duration = (nanos)(work * model->mean_time);
    if (start + duration > model->frozen_from && start < model->frozen_until)
        start = model->frozen_until;
    return *soonest = start + duration;
}

static void send_to_backend(struct simulated_request *request)
{
    struct simulation *simulation = simulation_of(&request->timer);
    request->backend = (int)request->selection.lease.endpoint->backend->id - 1;
    struct modelled_backend *model = &simulation->plan->backends[request->backend];
    struct backend_slots *backend = &simulation->backends[request->backend];
    backend->held++;
    model->most_held = MAX(model->most_held, backend->held);

    nanos now = loop_now(&simulation->clock) - START_TIME;
    request->fails = request->arrival.luck < model->failure_rate;
    request->timer.on_expiry = on_answer;
    timer_start(&request->timer, request->fails
                                     ? TIME_TO_FAIL
                                     : occupy_slot(model, backend, request->arrival.work, now) -
                                           now + request->arrival.idle_time);
}

static void follow_selection(struct simulated_request *request, enum selection_result result)
{
    if (result == SELECTION_GRANTED) {
        send_to_backend(request);
    } else if (selection_must_wait(result)) {
        timer_start(&request->timer,
                    queue_poll_delay(&request->selection, loop_now(request->timer.loop)));
    } else {
        bool has_no_backend = result == SELECTION_NO_BACKEND || result == SELECTION_OUT_OF_RANGE;
        depart(request, has_no_backend ? FATE_FAILED : FATE_SHED);
        free_request(request);
    }
}

static void on_wake(struct loop_message *message)
{
    struct simulated_request *request =
        CONTAINER_OF(message, struct simulated_request, selection.wake);
    follow_selection(request, selection_resume(&request->selection, request->balancer,
                                               loop_now(request->timer.loop)));
}

static void on_poll(struct timer *timer)
{
    struct selection *selection = &CONTAINER_OF(timer, struct simulated_request, timer)->selection;
    queue_poll(selection, loop_now(timer->loop));
    timer_start(timer, queue_poll_delay(selection, loop_now(timer->loop)));
}

static void on_presumed_end(struct timer *timer)
{
    lease_release(&CONTAINER_OF(timer, struct simulated_request, client_timer)->selection.lease,
                  loop_now(timer->loop));
}

static void on_client_gone(struct timer *timer)
{
    struct simulated_request *request = CONTAINER_OF(timer, struct simulated_request, client_timer);
    struct lease *lease = &request->selection.lease;
    nanos now = loop_now(timer->loop);
    depart(request, FATE_GAVE_UP);
    if (request->backend == PICK_NONE) {
        queue_record_abandonment(&request->selection, now);
        selection_cancel(&request->selection, now);
        free_request(request);
        return;
    }

    if (lease_abandon(lease, now))
        lease_report(lease, OUTCOME_TIMED_OUT, now - lease->sent_at, ABANDONED_REASON, now);
    if (!lease->is_followed) {
        lease_release(lease, now);
        return;
    }
    lease_orphan(lease, now);
    if (simulation_of(timer)->plan->backends[request->backend].hides_late_answers) {
        timer->on_expiry = on_presumed_end;
        timer_start(timer, lease_presumed_work(lease));
    }
}

static bool submit(struct simulation *simulation, const struct arrival *arrival)
{
    const struct simulation_plan *plan = simulation->plan;
    struct simulated_request *request = malloc(sizeof *request);
    if (!request)
        return false;
    *request = (struct simulated_request){*arrival, plan->balancers[arrival->balancer],
                                          .backend = PICK_NONE};
    timer_init(&request->timer, &simulation->clock, on_poll);
    timer_init(&request->client_timer, &simulation->clock, on_client_gone);
    timer_start(&request->client_timer, arrival->patience);

    struct selection *selection = &request->selection;
    selection_init(selection, &simulation->clock, on_wake, arrival->seed);
    selection->priority = arrival->priority;
    selection->key = (struct slice){
        request->key, snprintf(request->key, sizeof request->key, "%" PRIu64, arrival->key)};
    follow_selection(request,
                     selection_submit(selection, request->balancer, loop_now(&simulation->clock)));
    return true;
}

static void schedule_arrival(struct simulation *simulation)
{
    const struct simulation_plan *plan = simulation->plan;
    if (!simulation->has_failed && plan->next_arrival(plan->workload, &simulation->next))
        timer_start(&simulation->arrival_timer,
                    START_TIME + simulation->next.at - loop_now(&simulation->clock));
    else
        timer_stop(&simulation->report_timer);
}

static void on_arrival(struct timer *timer)
{
    struct simulation *simulation = simulation_of(timer);
    simulation->has_failed = !submit(simulation, &simulation->next);
    schedule_arrival(simulation);
}

/* Gives every balancer the same load reports. The balancers learn nothing newer until the next
 * round. */
static void on_report(struct timer *timer)
{
    struct simulation *simulation = simulation_of(timer);
    const struct simulation_plan *plan = simulation->plan;
    struct health_config health = {.interval = plan->report_delay};
    for (size_t b = 0; b < plan->balancer_count; b++) {
        const struct pool *pool = plan->balancers[b];
        for (size_t i = 0; i < pool->backends.count; i++) {
            load_record_report(pool->backends.items[i].endpoint, &health,
                               simulation->backends[i].held, loop_now(timer->loop));
            load_update_average(pool->state, loop_now(timer->loop));
        }
    }
    timer_start(timer, health.interval);
}

static void run_events(struct simulation *simulation)
{
    struct loop *clock = &simulation->clock;
    clock->turn_time = START_TIME;
    timer_init(&simulation->arrival_timer, clock, on_arrival);
    timer_init(&simulation->report_timer, clock, on_report);
    timer_start(&simulation->report_timer, simulation->plan->report_delay);
    schedule_arrival(simulation);
    while (timers_next(clock) != FOREVER) {
        clock->turn_time = timers_next(clock);
        timers_run(clock);
        while (clock->inbox || clock->pending)
            loop_deliver_messages(clock);
    }
}

bool simulation_run(const struct simulation_plan *plan)
{
    struct simulation simulation = {.plan = plan};
    struct arena arena = {0};
    size_t count = plan->balancers[0]->backends.count;
    simulation.backends = arena_allocate(&arena, count, sizeof *simulation.backends);
    for (size_t i = 0; simulation.backends && i < count; i++)
        simulation.backends[i].free_at =
            arena_allocate(&arena, plan->backends[i].slots, sizeof(nanos));

    simulation.has_failed = arena.failed || !loop_init(&simulation.clock);
    if (!simulation.has_failed)
        run_events(&simulation);
    loop_finish(&simulation.clock);
    arena_free(&arena);
    return !simulation.has_failed;
}
