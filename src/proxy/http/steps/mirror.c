/* Copies of requests, sent to another pool once they are whole. Their answers are thrown away, and
 * when too many are waiting, so are they: the real request never notices. */
#include <stdlib.h>

#include "proxy/http/exchange/state.h"
#include "proxy/http/subrequest.h"

#define MOST_MIRRORS 256
#define MOST_MIRRORED_BYTES (16 << 20)
#define LONGEST_MIRROR MINUTE

struct mirror {
    struct subrequest subrequest;
    struct listener *listener;
    size_t size;
};

static void on_end(struct subrequest *subrequest, enum end_reason why)
{
    struct mirror *mirror = (struct mirror *)subrequest;
    struct worker_context *worker = subrequest->session.base.worker;
    counters_add(&mirror->listener->counters, worker->index,
                 why == COMPLETED_PROXIED ? MIRRORED_ANSWERED : MIRRORED_FAILED, 1);
    worker->mirrors--;
    worker->mirrored_bytes -= mirror->size;
    record_release(&mirror->listener->record);
    free(mirror);
}

static const struct subrequest_kind mirror_kind = {.on_end = on_end};

void mirror_consider(struct exchange *exchange)
{
    struct route *route = exchange->route->mirror;
    exchange->awaits_mirror = route && exchange->head.upgrade.length == 0 &&
                              sampler_accepts(&route->sampler, route->config->mirror.sample,
                                              &exchange_worker(exchange)->random);
    mirror_advance(exchange);
}

static bool launch(struct exchange *exchange)
{
    struct worker_context *worker = exchange_worker(exchange);
    size_t size = exchange->held.data.length;
    if (worker->mirrors == MOST_MIRRORS || worker->mirrored_bytes + size > MOST_MIRRORED_BYTES)
        return false;
    struct mirror *mirror = malloc(sizeof *mirror);
    if (!mirror || !subrequest_start(&mirror->subrequest, &mirror_kind, exchange,
                                     exchange->route->mirror, LONGEST_MIRROR)) {
        free(mirror);
        return false;
    }
    mirror->listener = exchange_session(exchange)->listener;
    mirror->size = size;
    record_hold(&mirror->listener->record);
    worker->mirrors++;
    worker->mirrored_bytes += size;
    return true;
}

void mirror_advance(struct exchange *exchange)
{
    bool is_hopeless = exchange->held.is_dropped || !exchange_is_active(exchange);
    if (!exchange->awaits_mirror || (!exchange->request_is_read && !is_hopeless))
        return;
    exchange->awaits_mirror = false;
    if (is_hopeless || !launch(exchange))
        session_count(exchange_session(exchange), MIRRORED_DROPPED, 1);
}
