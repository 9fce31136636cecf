/* The PURGE method. The next tier goes first, or a miss here could fetch the old object back. */
#include <stdlib.h>

#include "cache/key.h"
#include "proxy/http/handlers/cache/cache.h"
#include "proxy/http/subrequest.h"

#define MOST_NODES_TOLD 256
#define TIME_FOR_A_NODE (10 * SECOND)
#define TIME_BETWEEN_LOOKS MILLISECOND

/* It goes on without its client. The client looks in on it, so that the keeper need not post to a
 * worker that may have stopped. */
struct purge_job {
    struct loop_message message;
    struct purge purge;
    struct arena arena;
    atomic_uint holders; /* the client, and the work */
    atomic_bool is_done;
    struct exchange *exchange;
    struct timer timer;
    unsigned unanswered;
    unsigned failed_nodes;
};

struct notice {
    struct subrequest subrequest;
    struct purge_job *job;
    bool is_obeyed;
};

static void release(struct purge_job *job)
{
    if (--job->holders > 0)
        return;
    record_release(&job->purge.cache->record);
    arena_free(&job->arena);
    free(job);
}

static void run(struct loop_message *message)
{
    struct purge_job *job = (struct purge_job *)message;
    purge_run(&job->purge);
    job->is_done = true;
    release(job);
}

static void note_answer(struct purge_job *job)
{
    if (--job->unanswered == 0)
        loop_post(&job->purge.cache->maintenance, &job->message);
}

static void look_in(struct timer *timer)
{
    struct purge_job *job = CONTAINER_OF(timer, struct purge_job, timer);
    if (!job->is_done) {
        timer_start(timer, TIME_BETWEEN_LOOKS);
        return;
    }
    struct text report = {0};
    bool is_done = purge_report(&job->purge, &report);
    if (job->failed_nodes > 0)
        text_printf(&report, "%u of the next tier's nodes did not purge; ask again\n",
                    job->failed_nodes);
    answer_with_text(job->exchange,
                     !is_done                ? 503
                     : job->failed_nodes > 0 ? 502
                                             : 200,
                     text_slice(&report));
    text_free(&report);
    exchange_advance(job->exchange);
}

static void hear_node(struct subrequest *subrequest, const struct piece *piece)
{
    if (piece->head)
        ((struct notice *)subrequest)->is_obeyed = piece->head->status / 100 == 2;
}

static void on_notice_end(struct subrequest *subrequest, enum end_reason why UNUSED)
{
    struct notice *notice = (struct notice *)subrequest;
    notice->job->failed_nodes += !notice->is_obeyed;
    note_answer(notice->job);
    free(notice);
}

static const struct subrequest_kind notice_kind = {hear_node, on_notice_end};

/* Every node, since a bounded load or a failure may have put the object on any. */
static void tell_next_tier(struct purge_job *job)
{
    struct exchange *exchange = job->exchange;
    const struct pool *pool = exchange->route->pool;
    caching_add_loop_guard(exchange);
    ARRAY_EACH (backend, pool->backends) {
        struct notice *notice =
            job->unanswered <= MOST_NODES_TOLD ? calloc(1, sizeof *notice) : NULL;
        if (!notice || !subrequest_start(&notice->subrequest, &notice_kind, exchange,
                                         exchange->route, TIME_FOR_A_NODE)) {
            free(notice);
            job->failed_nodes++;
            continue;
        }
        notice->job = job;
        job->unanswered++;
        dial_pin(&notice->subrequest.exchange->dial, pool, backend);
    }
}

static void select_tag(struct slice tag, void *context)
{
    struct purge_job *job = context;
    if (job->purge.selectors.count < MAX_TAGS + 1)
        job->purge.selectors.items[job->purge.selectors.count++] =
            (struct selector){SELECT_TAG, ARENA_JOIN(&job->arena, tag)};
}

/* False if the request makes no sense. */
static bool read_order(struct purge_job *job, const struct caching *caching)
{
    const struct http_head *head = &caching->asked;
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
    job->purge.selectors.items[job->purge.selectors.count++] = (struct selector){
        scope.length == 0 ? SELECT_URL : SELECT_PREFIX,
        slice_is(scope, "all") ? slice_of("") : ARENA_JOIN(&job->arena, caching->query.key)};
    return scope.length == 0 || slice_is(scope, "prefix") || slice_is(scope, "all");
}

void purging_begin(struct exchange *exchange)
{
    struct caching *caching = exchange->caching;
    const struct route_cache *rules = caching->cache_request.rules;
    if (!networks_contain(&rules->purge_from, &exchange->request.client)) {
        exchange_end(exchange, REJECTED_DENIED);
        return;
    }
    struct purge_job *job = caching->purge = malloc(sizeof *job);
    if (!job) {
        exchange_end(exchange, REJECTED_RESOURCES);
        return;
    }
    *job = (struct purge_job){.message.deliver = run,
                              .purge.cache = caching->cache,
                              .holders = 1,
                              .exchange = exchange,
                              .unanswered = 1};
    record_hold(&caching->cache->record);
    timer_init(&job->timer, worker_loop(exchange_worker(exchange)), look_in);
    bool makes_sense =
        read_order(job, caching) && exchange->request_is_read && exchange->body_bytes_in == 0;
    if (job->arena.failed) {
        exchange_end(exchange, REJECTED_RESOURCES);
    } else if (!makes_sense) {
        answer_with_text(
            exchange, 400,
            slice_of("A PURGE has no body. It may have up to 256 tags in Surrogate-Key, or "
                     "Purge-Scope: prefix or all; and Purge-Mode: refresh.\n"));
    } else {
        job->holders++;
        if (rules->pass_purges_on)
            tell_next_tier(job);
        note_answer(job);
        timer_start(&job->timer, TIME_BETWEEN_LOOKS);
    }
}

void purging_leave(struct caching *caching)
{
    if (!caching->purge)
        return;
    timer_stop(&caching->purge->timer);
    release(caching->purge);
}
