#include "daemon/worker.h"

#include <stdlib.h>

#include "daemon/accept.h"

static void on_room(struct wakeup *wakeup)
{
    acceptors_resume(CONTAINER_OF(wakeup, struct worker, on_room));
}

static void on_pause_over(struct timer *timer)
{
    acceptors_resume(CONTAINER_OF(timer, struct worker, pause));
}

static void on_revoke(struct wakeup *wakeup)
{
    worker_review_connections(&CONTAINER_OF(wakeup, struct worker, on_revoke)->context);
}

static void on_shortage(struct wakeup *wakeup)
{
    worker_close_idle_upstreams(&CONTAINER_OF(wakeup, struct worker, on_shortage)->context);
}

static bool prepare_worker(struct crew *crew, unsigned index)
{
    struct worker *worker = &crew->items[index];
    worker->crew = crew;
    if (!loop_init(&worker->loop))
        return false;
    worker->context.descriptors = &crew->descriptors;
    worker->context.on_shortage = &crew->on_shortage;
    worker->context.scarce_from = &crew->scarce_from;
    worker->context.log_sampler = &crew->log_sampler;
    if (!worker_context_init(&worker->context, &worker->loop, index))
        return false;
    redis_client_init(&worker->context.admitter.redis, &worker->loop, &crew->redis);
    timer_init(&worker->pause, &worker->loop, on_pause_over);
    wakeup_init(&worker->on_room, &worker->loop, on_room);
    wakeup_init(&worker->on_revoke, &worker->loop, on_revoke);
    wakeup_init(&worker->on_shortage, &worker->loop, on_shortage);
    wakeup_group_add(&crew->on_shortage, &worker->on_shortage);
    wakeup_group_add(&crew->on_room, &worker->on_room);
    wakeup_group_add(&crew->on_revoke, &worker->on_revoke);
    return true;
}

bool crew_start(struct crew *crew, unsigned count)
{
    crew->descriptors.on_capacity = &crew->on_room;
    crew->items = calloc(count, sizeof *crew->items);
    if (!crew->items)
        return false;
    crew->count = count;
    for (unsigned index = 0; index < count; index++) {
        if (!prepare_worker(crew, index) || !loop_start_thread(&crew->items[index].loop, "worker"))
            return false;
    }
    return true;
}

static void wind_up(void *argument)
{
    struct worker *worker = argument;
    timer_stop(&worker->pause);
    worker_abort_sessions(&worker->context);
}

/* In rounds, since a worker that is winding up may still post to one that has done so. */
void crew_stop(struct crew *crew)
{
    ARRAY_EACH (worker, *crew) {
        if (worker->loop.has_thread)
            loop_call(&worker->loop, wind_up, worker);
    }
    ARRAY_EACH (worker, *crew)
        loop_stop_thread(&worker->loop);
    ARRAY_EACH (worker, *crew) {
        worker_context_finish(&worker->context);
        loop_finish(&worker->loop);
    }
    free(crew->items);
    access_log_stop(crew->access_log);
}

static void free_assignment(struct refcount *refs)
{
    struct assignment *assignment = CONTAINER_OF(refs, struct assignment, ref.refs);
    record_release(&assignment->generation->record);
    free(assignment);
}

static struct assignment *assign(struct worker *worker, struct generation *generation,
                                 const entrance_list *entrances)
{
    size_t workers = worker->crew->count;
    size_t most = 0;
    ARRAY_EACH (entrance, *entrances)
        most += howmany(entrance->port->binding->count, workers);
    struct assignment *assignment = calloc(1, sizeof *assignment + most * sizeof(struct acceptor));
    if (!assignment)
        return NULL;
    record_hold(&generation->record);
    *assignment =
        (struct assignment){generation_ref_of(generation, free_assignment), worker, generation, 0};
    /* An upgrade to fewer workers keeps every socket, since closing one would reset its queue. */
    ARRAY_EACH (entrance, *entrances) {
        for (size_t share = worker->context.index; share < entrance->port->binding->count;
             share += workers)
            assignment->items[assignment->count++] =
                (struct acceptor){.assignment = assignment, .entrance = *entrance, .share = share};
    }
    return assignment;
}

bool crew_offer(struct crew *crew, struct generation *generation, const entrance_list *entrances)
{
    ARRAY_EACH (worker, *crew) {
        worker->offered = assign(worker, generation, entrances);
        if (!worker->offered)
            return false;
    }
    return true;
}

void crew_withdraw(struct crew *crew)
{
    ARRAY_EACH (worker, *crew) {
        if (worker->offered)
            refcount_release(&worker->offered->ref.refs);
        worker->offered = NULL;
    }
}

static void adopt(void *argument)
{
    struct worker *worker = argument;
    struct assignment *old = worker->assignment;
    struct assignment *new = worker->offered;
    if (old)
        acceptors_stop(old);
    worker->assignment = new;
    worker->offered = NULL;
    worker->context.is_terminating = worker->crew->is_terminating;
    worker->context.generation = new ? &new->ref : NULL;
    if (new) {
        const struct config *config = new->generation->config;
        const struct access_log_config *log = &config->access_log;
        redis_client_configure(&worker->context.admitter.redis, new->generation->redis);
        worker->context.access_log = log->path ? worker->crew->access_log : NULL;
        worker->context.log_sample = log->sample;
        acceptors_start(new);
    }
    worker_review_connections(&worker->context);
    if (old)
        refcount_release(&old->ref.refs);
}

void crew_adopt(struct crew *crew)
{
    ARRAY_EACH (worker, *crew) {
        if (worker->loop.has_thread)
            loop_call(&worker->loop, adopt, worker);
    }
}

static void answer_roll(void *unused UNUSED)
{
}

void crew_call_roll(struct crew *crew)
{
    ARRAY_EACH (worker, *crew)
        loop_call(&worker->loop, answer_roll, NULL);
}

static void copy_recent(void *argument)
{
    struct recent **to_and_from = argument;
    *to_and_from[0] = *to_and_from[1];
}

struct recent *crew_copy_recent(struct crew *crew)
{
    struct recent *copies = calloc(crew->count, sizeof *copies);
    for (size_t i = 0; copies && i < crew->count; i++)
        loop_call(&crew->items[i].loop, copy_recent,
                  (struct recent *[]){&copies[i], &crew->items[i].context.recent});
    return copies;
}
