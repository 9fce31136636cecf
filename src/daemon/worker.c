#include "daemon/worker.h"

#include <stdlib.h>

#include "daemon/accept.h"
#include "daemon/evictor.h"
#include "route/template.h"

static void on_capacity(struct wakeup *wakeup)
{
    acceptors_resume(CONTAINER_OF(wakeup, struct worker, on_capacity));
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

static bool init_worker(struct worker_group *workers, unsigned index)
{
    struct worker *worker = &workers->items[index];
    worker->group = workers;
    if (!loop_init(&worker->loop))
        return false;
    worker->context.upstream.descriptors = &workers->descriptors;
    worker->context.upstream.on_shortage = &workers->on_shortage;
    worker->context.upstream.scarce_from = &workers->scarce_fd_threshold;
    worker->context.log_sampler = &workers->log_sampler;
    if (!worker_context_init(&worker->context, &worker->loop, index))
        return false;
    redis_client_init(&worker->context.admission.redis, &worker->loop, &workers->redis);
    timer_init(&worker->pause, &worker->loop, on_pause_over);
    wakeup_init(&worker->on_capacity, &worker->loop, on_capacity);
    wakeup_init(&worker->on_revoke, &worker->loop, on_revoke);
    wakeup_init(&worker->on_shortage, &worker->loop, on_shortage);
    wakeup_group_add(&workers->on_shortage, &worker->on_shortage);
    wakeup_group_add(&workers->on_capacity, &worker->on_capacity);
    wakeup_group_add(&workers->on_revoke, &worker->on_revoke);
    return true;
}

bool workers_start(struct worker_group *workers, unsigned count)
{
    workers->descriptors.on_capacity = &workers->on_capacity;
    evictor_init(workers);
    workers->items = calloc(count, sizeof *workers->items);
    if (!workers->items)
        return false;
    workers->count = count;
    for (unsigned index = 0; index < count; index++) {
        if (!init_worker(workers, index) ||
            !loop_start_thread(&workers->items[index].loop, "worker"))
            return false;
    }
    return true;
}

static void stop_worker(void *argument)
{
    struct worker *worker = argument;
    timer_stop(&worker->pause);
    worker_abort_sessions(&worker->context);
    struct upstream_context *upstream = &worker->context.upstream;
    if (upstream->last_generation)
        refcount_release(&upstream->last_generation->refs);
    upstream->last_generation = NULL;
}

void workers_abort_sessions(struct worker_group *workers)
{
    ARRAY_EACH (worker, *workers) {
        if (worker->loop.has_thread)
            loop_call(&worker->loop, stop_worker, worker);
    }
}

/* Each step is done for all workers before the next, since a worker that is stopping may still post
 * to one that has stopped. */
void workers_stop(struct worker_group *workers)
{
    workers_abort_sessions(workers);
    workers_ping(workers); /* lets a round of eviction finish its survey */
    ARRAY_EACH (worker, *workers)
        loop_stop_thread(&worker->loop);
    ARRAY_EACH (worker, *workers) {
        worker_context_finish(&worker->context);
        loop_finish(&worker->loop);
    }
    free(workers->items);
    access_log_stop(workers->access_log);
    exporter_stop(workers->exporter);
}

static void free_worker_generation(struct refcount *refs)
{
    struct worker_generation *worker_generation =
        CONTAINER_OF(refs, struct worker_generation, ref.refs);
    record_release(&worker_generation->generation->record);
    free(worker_generation);
}

static struct worker_generation *create_worker_generation(struct worker *worker,
                                                          struct generation *generation,
                                                          const bound_socket_list *sockets)
{
    size_t worker_count = worker->group->count;
    size_t max_acceptors = 0;
    ARRAY_EACH (bound, *sockets)
        max_acceptors += howmany(bound->port->binding->count, worker_count);
    struct worker_generation *worker_generation =
        calloc(1, sizeof *worker_generation + max_acceptors * sizeof(struct acceptor));
    if (!worker_generation)
        return NULL;
    record_hold(&generation->record);
    *worker_generation = (struct worker_generation){
        generation_ref_of(generation, free_worker_generation), worker, generation, 0};
    /* An upgrade to fewer workers keeps every socket, since closing one would reset its queue. */
    ARRAY_EACH (bound, *sockets) {
        for (size_t socket_index = worker->context.index;
             socket_index < bound->port->binding->count; socket_index += worker_count)
            worker_generation->items[worker_generation->count++] = (struct acceptor){
                .owner = worker_generation, .bound = *bound, .socket_index = socket_index};
    }
    return worker_generation;
}

bool workers_prepare(struct worker_group *workers, struct generation *generation,
                     const bound_socket_list *sockets)
{
    ARRAY_EACH (worker, *workers) {
        worker->pending = create_worker_generation(worker, generation, sockets);
        if (!worker->pending)
            return false;
    }
    return true;
}

void workers_abandon(struct worker_group *workers)
{
    ARRAY_EACH (worker, *workers) {
        if (worker->pending)
            refcount_release(&worker->pending->ref.refs);
        worker->pending = NULL;
    }
}

static void switch_log(struct worker *worker, const struct access_log_config *config)
{
    struct access_log *log = worker->group->access_log;
    worker->context.access_log = access_log_is_on(config) ? log : NULL;
    worker->context.logged_values = config->template ? config->template->values : 0;
    worker->context.log_sample = config->sample;
    access_log_configure_worker(log, worker->context.index, config);
}

static void switch_generation(void *argument)
{
    struct worker *worker = argument;
    struct worker_generation *old = worker->current;
    struct worker_generation *new = worker->pending;
    if (old)
        acceptors_stop(old);
    worker->current = new;
    worker->pending = NULL;
    worker->context.is_terminating = worker->group->is_terminating;
    worker->context.upstream.generation = new ? &new->ref : NULL;
    /* A drain may have taken the new generation away, but the log still follows the new file. */
    if (worker->group->next_log)
        switch_log(worker, worker->group->next_log);
    if (new) {
        redis_client_configure(&worker->context.admission.redis, new->generation->redis);
        worker->context.exporter = new->generation->collector ? worker->group->exporter : NULL;
        acceptors_start(new);
    }
    worker_review_connections(&worker->context);
    /* A client of a draining daemon may still bring a token whose key must be fetched. */
    if (old && !new && old->ref.url_pools->count > 0)
        worker->context.upstream.last_generation = &old->ref;
    else if (old)
        refcount_release(&old->ref.refs);
}

void workers_commit(struct worker_group *workers)
{
    ARRAY_EACH (worker, *workers) {
        if (worker->loop.has_thread)
            loop_call(&worker->loop, switch_generation, worker);
    }
}

static void answer_ping(void *unused UNUSED)
{
}

void workers_ping(struct worker_group *workers)
{
    ARRAY_EACH (worker, *workers) {
        if (worker->loop.has_thread)
            loop_call(&worker->loop, answer_ping, NULL);
    }
}

static void copy_recent(void *argument)
{
    struct recent **to_and_from = argument;
    *to_and_from[0] = *to_and_from[1];
}

struct recent *workers_copy_recent(struct worker_group *workers)
{
    struct recent *copies = calloc(workers->count, sizeof *copies);
    for (size_t i = 0; copies && i < workers->count; i++)
        loop_call(&workers->items[i].loop, copy_recent,
                  (struct recent *[]){&copies[i], &workers->items[i].context.recent});
    return copies;
}

static void copy_tails(void *argument)
{
    struct worker *worker = argument;
    worker->context.tails = worker->group->tails;
}

static void publish_tails(struct worker_group *workers)
{
    ARRAY_EACH (worker, *workers)
        loop_call(&worker->loop, copy_tails, worker);
}

void workers_add_tail(struct worker_group *workers, struct tail *tail)
{
    workers->tails.items[workers->tails.count++] = tail;
    publish_tails(workers);
}

void workers_remove_tail(struct worker_group *workers, const struct tail *tail)
{
    struct tail_list *tails = &workers->tails;
    for (size_t i = 0; i < tails->count; i++) {
        if (tails->items[i] == tail)
            tails->items[i] = tails->items[--tails->count];
    }
    publish_tails(workers);
}
