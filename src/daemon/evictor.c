#include "daemon/evictor.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/sample/reservoir.h"
#include "daemon/accept.h"
#include "io/backlog_peers.h"
#include "limit/client_key.h"
#include "proxy/session.h"

/* With more waiting connections than this, a round chooses from a random sample of them. */
#define MAX_CANDIDATES 4096
#define MIN_CANDIDATES_PER_WORKER 128

/* A round evicts at least this fraction of its candidates, so that its cost is shared. */
#define MIN_BATCH_DIVISOR 256

/* The pause after a round is several times the round's cost, which grows with the connections. */
#define MIN_PAUSE MILLISECOND
#define PAUSE_PER_SESSION MICROSECOND
#define PAUSE_PER_CANDIDATE (4 * MICROSECOND)
#define PAUSE_IF_NONE_OVERDUE (20 * MILLISECOND)
#define PAUSE_IF_NONE_WAITING (100 * MILLISECOND)

/* Asking the kernel who is waiting takes at most about this fraction of one worker's time. */
#define LOOKUP_TIME_DIVISOR 20

/* Boyer and Moore's majority vote: a client that has most of the connections ends in the lead. */
struct vote {
    struct ip leader;
    size_t lead;
    size_t total;
};

/* One worker's part in a round. */
struct survey {
    struct loop_message message;
    struct round *round;
    struct worker *worker;
    struct eviction_candidate *items; /* within the round's `candidates` */
    size_t count;
    size_t capacity;
    size_t seen;
    struct vote vote;
    struct waiting_clients backlog;
    bool found_room;
    bool has_victims;
};

struct round {
    struct worker_group *workers;
    struct listener *listener; /* NULL if descriptors are short */
    struct conn_cap *cap;
    atomic_size_t unfinished; /* the workers that have yet to finish the current phase */
    nanos pause;
    struct eviction_candidate *candidates;
    size_t victim_count; /* the victims are the first candidates, sorted by id */
    struct ip largest_client;
    unsigned largest_total;
    atomic_uint evicted;
    struct survey surveys[];
};

static void log_round(const struct round *round)
{
    const struct ip *client = &round->largest_client;
    log_warning("%s%s%s; closing connections that are idle or have sent no request, first those of "
                "%s%s, which has %u; the stats count them as evicted",
                round->listener ? "listener " : "file descriptors are short",
                round->listener ? round->listener->record.name : "",
                round->listener ? " is at max_connections" : "",
                ip_is_known(client) ? ip_format(client).string : "the Unix sockets",
                ip_is_known(client) && !ip_is_v4(client) ? "/64" : "", round->largest_total);
}

static void finish_round(struct round *round, nanos now)
{
    if (round->evicted > 0 && warning_is_due(&round->cap->quiet_until, now))
        log_round(round);
    round->cap->next_eviction_at =
        now + round->pause + (round->evicted > 0 ? 0 : PAUSE_IF_NONE_OVERDUE);
    if (round->listener)
        record_release(&round->listener->record);
    free(round->candidates);
    free(round);
}

static int by_id(const void *first, const void *second)
{
    const struct eviction_candidate *a = first;
    const struct eviction_candidate *b = second;
    return (a->id > b->id) - (a->id < b->id);
}

/* The session may have moved on since the survey, or be a new one at the same address in memory. */
static bool carry_out(const struct eviction_candidate *victim, struct session *session)
{
    if (!session->kind->waiting ||
        memcmp(&victim->client, &session->peers.client, sizeof victim->client) != 0)
        return false;
    if (victim->verdict == EVICTION_CLOSE_AFTER_RESPONSE) {
        if (session->kind->close_after_response)
            session->kind->close_after_response(session);
        return false;
    }
    struct session_wait wait = session->kind->waiting(session);
    return wait.waiting_for == victim->waiting_for && wait.waited >= victim->waited &&
           session->kind->evict(session);
}

static void evict_victims(struct loop_message *message)
{
    struct survey *survey = CONTAINER_OF(message, struct survey, message);
    struct round *round = survey->round;
    struct worker_context *worker = &survey->worker->context;
    LIST_EACH (node, &worker->sessions) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        struct eviction_candidate key = {.id = (uintptr_t)session};
        const struct eviction_candidate *victim =
            bsearch(&key, round->candidates, round->victim_count, sizeof key, by_id);
        if (victim && carry_out(victim, session))
            round->evicted++;
    }
    if (--round->unfinished == 0)
        finish_round(round, worker_now(worker));
}

static void add_votes(struct vote *vote, struct vote more)
{
    vote->total += more.total;
    if (client_key_of(&vote->leader) == client_key_of(&more.leader)) {
        vote->lead += more.lead;
    } else if (vote->lead >= more.lead) {
        vote->lead -= more.lead;
    } else {
        vote->leader = more.leader;
        vote->lead = more.lead - vote->lead;
    }
}

/* Whether one client has most of the connections, and no other client is waiting for room. */
static bool is_leader_alone(struct round *round, const struct vote *vote,
                            struct waiting_clients backlog, nanos now)
{
    if (vote->lead <= vote->total / 4 || backlog.has_unknown)
        return false;
    if (backlog.count == 0)
        return true;
    if (now < round->cap->contended_until)
        return false;
    nanos started_at = clock_thread();
    bool is_alone = backlog_has_only(&vote->leader, backlog.first_port, backlog.last_port);
    nanos rest = (clock_thread() - started_at) * LOOKUP_TIME_DIVISOR;
    if (is_alone)
        round->pause += rest;
    else
        round->cap->contended_until = now + rest;
    return is_alone;
}

/* Moves every worker's candidates to the start of the array, and chooses the victims among them. */
static void choose_victims(struct round *round, nanos now)
{
    size_t count = 0;
    struct waiting_clients backlog = {0};
    struct vote vote = {0};
    size_t most_seen = 0;
    bool found_room = false;
    for (size_t i = 0; i < round->workers->count; i++) {
        const struct survey *survey = &round->surveys[i];
        memmove(&round->candidates[count], survey->items, survey->count * sizeof *survey->items);
        count += survey->count;
        waiting_clients_add(&backlog, survey->backlog);
        add_votes(&vote, survey->vote);
        found_room |= survey->found_room;
        most_seen = MAX(most_seen, survey->seen);
    }
    round->pause = (count > 0 ? MIN_PAUSE : PAUSE_IF_NONE_WAITING) +
                   (nanos)count * PAUSE_PER_CANDIDATE + (nanos)most_seen * PAUSE_PER_SESSION;
    /* If many connections have just closed, those that are left may all be bystanders. */
    size_t wanted = found_room ? 0 : conn_cap_shortfall(round->cap, backlog.count);
    if (wanted == 0 || count == 0)
        return;
    wanted = MAX(wanted, count / MIN_BATCH_DIVISOR);
    if (is_leader_alone(round, &vote, backlog, now))
        eviction_mark_uncontested(round->candidates, count, &vote.leader);
    round->victim_count = eviction_choose(round->candidates, count, wanted);
    if (round->victim_count == 0)
        return;
    round->largest_client = round->candidates[0].client;
    round->largest_total = round->candidates[0].client_total;
    qsort(round->candidates, round->victim_count, sizeof *round->candidates, by_id);
}

static void send_verdicts(struct round *round, nanos now)
{
    for (size_t i = 0; i < round->victim_count; i++)
        round->surveys[round->candidates[i].worker].has_victims = true;
    round->unfinished = 1; /* keeps the round alive until every message is posted */
    for (size_t i = 0; i < round->workers->count; i++) {
        struct survey *survey = &round->surveys[i];
        if (!survey->has_victims)
            continue;
        round->unfinished++;
        survey->message.deliver = evict_victims;
        loop_post(&survey->worker->loop, &survey->message);
    }
    if (--round->unfinished == 0)
        finish_round(round, now);
}

/* Adds the worker's connections that are in use, or else those that are not, to the survey. If they
 * do not all fit, keeps a uniform sample of them. */
static void list_candidates(struct survey *survey, bool are_in_use)
{
    struct worker_context *worker = &survey->worker->context;
    const struct listener *listener = survey->round->listener;
    struct eviction_candidate *items = survey->items + survey->count;
    struct reservoir sample = {.capacity = survey->capacity - survey->count};
    LIST_EACH (node, &worker->sessions) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        survey->seen++;
        if (session->is_waiting == are_in_use || (listener && session->listener != listener))
            continue;
        add_votes(&survey->vote, (struct vote){session->peers.client, 1, 1});
        if (!session->kind->waiting)
            continue;
        struct session_wait wait = session->kind->waiting(session);
        if (wait.waiting_for == WAITING_FOR_NOTHING)
            continue;
        size_t at = reservoir_offer(&sample, &worker->random);
        if (at != NO_SLOT)
            items[at] = (struct eviction_candidate){.client = session->peers.client,
                                                    .waited = wait.waited,
                                                    .waiting_for = wait.waiting_for,
                                                    .id = (uintptr_t)session,
                                                    .worker = worker->index};
    }
    survey->count += sample.held;
}

static void run_survey(struct loop_message *message)
{
    struct survey *survey = CONTAINER_OF(message, struct survey, message);
    struct round *round = survey->round;
    struct worker *worker = survey->worker;
    survey->found_room = conn_cap_shortfall(round->cap, round->cap->max / 8 + 1) == 0;
    list_candidates(survey, false);
    if (survey->count < survey->capacity)
        list_candidates(survey, true);
    survey->backlog = acceptors_backlog(worker, round->listener);
    if (--round->unfinished > 0)
        return;
    choose_victims(round, worker_now(&worker->context));
    send_verdicts(round, worker_now(&worker->context));
}

static bool start_round(struct worker_group *workers, struct listener *listener,
                        struct conn_cap *cap)
{
    size_t worker_count = workers->count;
    size_t capacity = MAX(MAX_CANDIDATES / worker_count, MIN_CANDIDATES_PER_WORKER);
    struct round *round = calloc(1, sizeof *round + worker_count * sizeof(struct survey));
    struct eviction_candidate *candidates = malloc(worker_count * capacity * sizeof *candidates);
    if (!round || !candidates) {
        free(round);
        free(candidates);
        return false;
    }
    if (listener)
        record_hold(&listener->record);
    *round = (struct round){workers, listener, cap, worker_count, .candidates = candidates};
    for (size_t i = 0; i < worker_count; i++) {
        round->surveys[i] = (struct survey){.message.deliver = run_survey,
                                            .round = round,
                                            .worker = &workers->items[i],
                                            .items = &candidates[i * capacity],
                                            .capacity = capacity};
        loop_post(&workers->items[i].loop, &round->surveys[i].message);
    }
    return true;
}

nanos evictor_request(struct worker_group *workers, struct listener *listener, nanos now)
{
    struct conn_cap *cap = listener ? &listener->conn_cap : &workers->descriptors;
    nanos due_at = cap->next_eviction_at;
    if (now < due_at)
        return due_at == FOREVER ? MIN_PAUSE : due_at - now;
    if (!atomic_compare_exchange_strong(&cap->next_eviction_at, &due_at, FOREVER) ||
        start_round(workers, listener, cap))
        return MIN_PAUSE;
    cap->next_eviction_at = now + PAUSE_IF_NONE_WAITING;
    return PAUSE_IF_NONE_WAITING;
}

/* Only half of them are lent, since their owners may send a request at any moment. */
static unsigned count_lendable(struct conn_cap *cap)
{
    const struct worker_group *workers = CONTAINER_OF(cap, struct worker_group, descriptors);
    unsigned waiting = 0;
    ARRAY_EACH (worker, *workers)
        waiting += atomic_load_explicit(&worker->context.waiting, memory_order_relaxed);
    return waiting / 2;
}

static void on_borrow(struct conn_cap *cap)
{
    if (conn_cap_shortfall(cap, 0) > 0)
        evictor_request(CONTAINER_OF(cap, struct worker_group, descriptors), NULL, clock_now());
}

void evictor_init(struct worker_group *workers)
{
    workers->descriptors.count_lendable = count_lendable;
    workers->descriptors.on_borrow = on_borrow;
}
