/* The PURGE method, on a route with a cache. With `pass_purges_on`, the caches behind this one are
 * purged first, or a miss here could fetch the old object back from them. A purge goes ahead even
 * if its client leaves. */
#include "cache/purge.h"

#include <stdlib.h>

#include "io/job.h"
#include "proxy/http/handlers/cache/route.h"
#include "proxy/http/local_response.h"
#include "proxy/http/subrequest.h"

#define MAX_NOTICES 256
#define NOTICE_TIMEOUT (10 * SECOND)

struct purge_job {
    struct job job;
    struct purge purge;
    struct arena arena;
    struct exchange *exchange;
    unsigned pending; /* notices that are not answered yet, plus one while they are being sent */
    unsigned failed_notices;
};

/* A copy of the PURGE request, sent to one backend. */
struct notice {
    struct subrequest subrequest;
    struct purge_job *job;
};

struct purge_state {
    const struct cached_route *route;
    struct purge_job *job; /* NULL if the request was refused */
};

static void run_job(struct job *job)
{
    purge_run(&((struct purge_job *)job)->purge);
}

static void on_job_done(struct job *job)
{
    exchange_wake(((struct purge_job *)job)->exchange);
}

static void free_job(struct job *job)
{
    struct purge_job *purge_job = (struct purge_job *)job;
    record_release(&purge_job->purge.cache->record);
    arena_free(&purge_job->arena);
    free(purge_job);
}

static const struct job_kind purge_job_kind = {run_job, on_job_done, free_job};

static void start_job_if_ready(struct purge_job *job)
{
    if (--job->pending == 0)
        job_start(&job->job, &job->purge.cache->maintenance);
}

static void on_notice_end(struct subrequest *subrequest, enum end_reason reason UNUSED)
{
    struct notice *notice = (struct notice *)subrequest;
    notice->job->failed_notices += subrequest->upstream.status / 100 != 2;
    start_job_if_ready(notice->job);
    free(notice);
}

static const struct subrequest_kind notice_kind = {.on_end = on_notice_end};

/* Every backend is told, since a failure or a bounded load may have put the object on any. */
static void send_notices(struct purge_job *job, const struct cached_route *route)
{
    struct exchange *exchange = job->exchange;
    const struct pool *pool = target_pool(route->target, 0, exchange_generation(exchange));
    cached_route_add_loop_field(route, exchange_message(exchange));
    ARRAY_EACH (backend, pool->backends) {
        struct notice *notice = job->pending <= MAX_NOTICES ? malloc(sizeof *notice) : NULL;
        if (!notice ||
            !subrequest_init(&notice->subrequest, &notice_kind, exchange, route->target)) {
            free(notice);
            job->failed_notices++;
            continue;
        }
        notice->job = job;
        job->pending++;
        subrequest_run(&notice->subrequest, exchange, NOTICE_TIMEOUT);
        upstream_request_start_at(&notice->subrequest.upstream, pool, backend);
    }
}

static void select_tag(struct slice tag, void *context)
{
    struct purge_job *job = context;
    if (job->purge.selectors.count < MAX_TAGS + 1)
        job->purge.selectors.items[job->purge.selectors.count++] =
            (struct selector){SELECT_TAG, ARENA_JOIN(&job->arena, tag)};
}

/* Reads what is to be purged. Returns false if the request makes no sense. */
static bool read_selectors(struct purge_job *job, const struct http_head *head, struct slice key)
{
    struct slice scope = http_head_value(head, "Purge-Scope");
    struct slice mode = http_head_value(head, "Purge-Mode");
    job->purge.is_soft = slice_is(mode, "refresh");
    if (!ARENA_ARRAY(&job->arena, job->purge.selectors, MAX_TAGS + 1) ||
        (mode.length > 0 && !job->purge.is_soft))
        return false;

    ARRAY_EACH (field, head->fields)
        field_each_tag(field, select_tag, job);
    if (job->purge.selectors.count > 0)
        return scope.length == 0 && job->purge.selectors.count <= MAX_TAGS;

    job->purge.selectors.items[job->purge.selectors.count++] =
        (struct selector){scope.length == 0 ? SELECT_URL : SELECT_PREFIX,
                          slice_is(scope, "all") ? slice_of("") : ARENA_JOIN(&job->arena, key)};
    return scope.length == 0 || slice_is(scope, "prefix") || slice_is(scope, "all");
}

static enum stage_result begin(struct exchange *exchange, struct purge_state *state)
{
    const struct cached_route *route = state->route;
    const struct request_message *message = exchange_message(exchange);
    if (cached_route_is_looping(route, &message->head))
        return exchange_end(exchange, REJECTED_LOOP);
    if (!networks_contain(&route->rules.purge_from, &message->request.client))
        return exchange_end(exchange, REJECTED_DENIED);

    struct purge_job *job = malloc(sizeof *job);
    if (!job)
        return exchange_end(exchange, REJECTED_RESOURCES);
    *job = (struct purge_job){.purge.cache = route->cache, .exchange = exchange, .pending = 1};
    record_hold(&route->cache->record);

    struct query query = {0};
    cached_route_key(route, exchange, &query);
    bool makes_sense = read_selectors(job, &message->head, query.key) &&
                       message->body.is_complete && message->body.received == 0;
    bool lacks_memory = job->arena.failed || exchange_arena(exchange)->failed;
    if (lacks_memory || !makes_sense) {
        free_job(&job->job);
        return lacks_memory
                   ? exchange_end(exchange, REJECTED_RESOURCES)
                   : local_response_text(
                         exchange, 400,
                         slice_of(
                             "A PURGE has no body. It may have up to 256 tags in Surrogate-Key, "
                             "or Purge-Scope: prefix or all; and Purge-Mode: refresh.\n"));
    }

    state->job = job;
    job_init(&job->job, &purge_job_kind, worker_loop(exchange_worker(exchange)));
    if (route->rules.pass_purges_on)
        send_notices(job, route);
    start_job_if_ready(job);
    return STAGE_WAIT;
}

static enum stage_result report(struct exchange *exchange, const struct purge_job *job)
{
    struct text text = {0};
    bool is_complete = purge_report(&job->purge, &text);
    if (job->failed_notices > 0)
        text_printf(&text, "%u of the next tier's nodes did not purge; ask again\n",
                    job->failed_notices);
    unsigned status = !is_complete ? 503 : job->failed_notices > 0 ? 502 : 200;
    local_response_text(exchange, status, text_slice(&text));
    text_free(&text);
    return STAGE_ENDED;
}

static enum stage_result run(struct exchange *exchange, const void *route, void **slot)
{
    struct purge_state *state = *slot;
    if (state)
        return state->job->job.is_done ? report(exchange, state->job) : STAGE_WAIT;
    if (!slice_is(exchange_message(exchange)->head.method, "PURGE"))
        return STAGE_NEXT;

    state = *slot = arena_take(exchange_arena(exchange), sizeof *state);
    if (!state)
        return exchange_end(exchange, REJECTED_RESOURCES);
    *state = (struct purge_state){route, NULL};
    return begin(exchange, state);
}

static void finish(struct exchange *exchange, void *argument, struct log_entry *entry)
{
    const struct purge_state *state = argument;
    if (state->job)
        job_release(&state->job->job);
    cached_route_count(state->route, exchange, CACHE_PASSED, entry);
}

static const void *compile(struct pipeline_builder *builder)
{
    return cached_route_compile(builder);
}

const struct stage_kind purge_handler = {
    .name = "purge",
    .compile = compile,
    .run = run,
    .finish = finish,
};
