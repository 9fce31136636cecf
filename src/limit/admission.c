#include "limit/admission.h"

#include <stdlib.h>

#include "base/log.h"

#define TIME_BETWEEN_DRY_RUN_LINES (10 * SECOND)
#define WAIT_WHEN_REDIS_IS_DOWN SECOND

struct permit {
    size_t count;
    struct {
        struct limit_state *state;
        uint64_t fingerprint;
    } items[];
};

static void proceed(struct admission *admission);

static nanos now_for(const struct admission *admission)
{
    return limit_time(loop_now(admission->admitter->loop));
}

static struct toll *current(struct admission *admission)
{
    return &admission->tolls[admission->passed];
}

static void count(const struct admission *admission, const struct limit *limit,
                  enum limit_counter counter)
{
    counters_add(&limit->state->counters, admission->admitter->worker, counter, 1);
}

static bool queues(const struct limit_config *config)
{
    return config->on_excess == ON_EXCESS_QUEUE && !config->dry_run;
}

/* Those that refuse at once come first, so that nobody waits in vain or troubles Redis for nothing.
 * A leaky bucket comes last, since any later wait would spoil its spacing. */
static int rank_of(const struct limit *limit)
{
    const struct limit_config *config = limit->config;
    return config->shared + 2 * queues(config) + 2 * config->algorithm->spaces_evenly;
}

void admission_init(struct admission *admission, struct admitter *admitter, struct request *request,
                    void (*on_change)(struct admission *admission))
{
    memset(admission, 0, offsetof(struct admission, petition));
    admission->admitter = admitter;
    admission->request = request;
    admission->on_change = on_change;
}

static bool lacks(const struct admission *admission, const struct limit *limit)
{
    for (size_t i = 0; i < admission->count; i++) {
        if (admission->tolls[i].limit->state == limit->state)
            return false;
    }
    return !networks_contain(&limit->config->exempt, &admission->request->client);
}

bool admission_lacks(const struct admission *admission, const limit_list *limits)
{
    ARRAY_EACH (limit, *limits) {
        if (lacks(admission, limit))
            return true;
    }
    return false;
}

bool admission_add_for(struct admission *admission, const limit_list *limits,
                       struct request *request)
{
    ARRAY_EACH (limit, *limits) {
        if (!lacks(admission, limit))
            continue;
        if (admission->count == LENGTH_OF(admission->tolls))
            return false;
        size_t at = admission->count++;
        for (; at > 0 && rank_of(admission->tolls[at - 1].limit) > rank_of(limit); at--)
            admission->tolls[at] = admission->tolls[at - 1];
        admission->tolls[at] = (struct toll){.limit = limit, .request = request};
    }
    return true;
}

void admission_add(struct admission *admission, const limit_list *limits)
{
    admission_add_for(admission, limits, admission->request);
}

static void release(struct admission *admission, struct toll *toll)
{
    if (toll->is_in_flight)
        limiter_release(toll->limit->state->limiter, toll->fingerprint, &admission->petition);
    toll->is_in_flight = false;
}

static void refund_all(struct admission *admission)
{
    for (struct toll *toll = admission->tolls; toll < admission->tolls + admission->count; toll++) {
        struct address_key room;
        release(admission, toll);
        if (toll->charged_at != 0)
            limiter_refund(toll->limit->state->limiter, toll->fingerprint, toll->charged_at);
        if (toll->redis_time != 0)
            ledger_refund(&admission->admitter->ledger, toll->limit,
                          limit_key_of(toll->limit, toll->request, &room), toll->redis_time);
    }
}

static void stop_waiting(struct admission *admission)
{
    ledger_forget(admission->call, true);
    admission->call = NULL;
    if (!admission->has_waited)
        return;
    limiter_leave(current(admission)->limit->state->limiter, &admission->petition);
    timer_stop(&admission->timer);
    wakeup_cancel(&admission->wakeup);
}

void admission_cancel(struct admission *admission)
{
    if (!admission_is_waiting(admission))
        return;
    stop_waiting(admission);
    refund_all(admission);
    admission->step = ADMISSION_REFUSED;
}

static void note_quota(struct admission *admission, const struct limit *limit, struct quota quota)
{
    if (limit->config->headers && !limit->config->dry_run &&
        (!admission->quoted || quota.remaining <= admission->quota.remaining)) {
        admission->quoted = limit;
        admission->quota = quota;
    }
}

static void note_dry_run(struct admission *admission, const struct limit *limit)
{
    nanos now = now_for(admission);
    nanos quiet_until = limit->state->quiet_until;
    count(admission, limit, LIMIT_DRY_RUN_REJECTED);
    if (now < quiet_until ||
        !atomic_compare_exchange_strong(&limit->state->quiet_until, &quiet_until,
                                        now + TIME_BETWEEN_DRY_RUN_LINES))
        return;
    struct text key = {0};
    limit_show_key(limit, admission->petition.key, admission->petition.fingerprint, false, &key);
    log_info("limit %s would have refused %.80s, but this is a dry run; the stats count the rest",
             limit->config->section.name, text_string(&key));
    text_free(&key);
}

static void open_petition(struct admission *admission);

static void next_limit(struct admission *admission)
{
    stop_waiting(admission);
    if (++admission->passed < admission->count)
        open_petition(admission);
}

static bool would_have_queued(const struct limit_config *config, nanos wait)
{
    double places = (double)wait * (double)config->rate.count / (double)MAX(1, config->rate.period);
    return config->on_excess == ON_EXCESS_QUEUE && wait <= config->max_wait &&
           (!config->algorithm->spaces_evenly || places <= config->burst);
}

/* What a limit would say now, without charging it or asking Redis. */
static nanos known_wait_for(const struct admission *admission, const struct toll *toll)
{
    const struct limit *limit = toll->limit;
    struct address_key room;
    struct slice key = limit_key_of(limit, toll->request, &room);
    if (limit->config->dry_run || queues(limit->config))
        return 0;
    return limit->config->shared ? ledger_known_wait(&admission->admitter->ledger, limit, key)
                                 : limiter_wait(limit->state->limiter,
                                                limit_fingerprint(limit, key), now_for(admission));
}

static nanos longest_later_wait(const struct admission *admission)
{
    nanos longest = 0;
    for (size_t i = admission->passed + 1; i < admission->count; i++)
        longest = MAX(longest, known_wait_for(admission, &admission->tolls[i]));
    return longest;
}

static void refuse(struct admission *admission, nanos wait)
{
    const struct limit *limit = current(admission)->limit;
    if (limit->config->dry_run) {
        if (would_have_queued(limit->config, wait)) {
            count(admission, limit, LIMIT_QUEUED);
            limiter_charge(limit->state->limiter, admission->petition.fingerprint, 1,
                           now_for(admission));
        } else {
            note_dry_run(admission, limit);
        }
        next_limit(admission);
        return;
    }
    stop_waiting(admission);
    refund_all(admission);
    count(admission, limit, LIMIT_REJECTED);
    admission->quoted = NULL;
    if (limit->config->rate.period > 0)
        note_quota(admission, limit, (struct quota){0, wait});
    admission->retry_after = MAX(wait, longest_later_wait(admission));
    admission->step = ADMISSION_REFUSED;
}

static void wait_in_line(struct admission *admission, nanos wait)
{
    nanos deadline = admission->petition.deadline;
    admission->step = ADMISSION_QUEUED;
    admission->redis_deadline = 0;
    timer_start(&admission->timer,
                deadline == FOREVER ? wait : MIN(wait, deadline - now_for(admission)));
}

static void follow_verdict(struct admission *admission, struct limiter_verdict verdict,
                           bool was_in_line)
{
    const struct limit *limit = current(admission)->limit;
    if (verdict.outcome == LIMITER_REFUSED) {
        refuse(admission, verdict.wait);
    } else if (verdict.outcome == LIMITER_WAITS) {
        if (!was_in_line)
            count(admission, limit, LIMIT_QUEUED);
        wait_in_line(admission, verdict.wait);
    } else {
        if (limit->config->rate.period > 0)
            note_quota(admission, limit, verdict.quota);
        next_limit(admission);
    }
}

/* Returns whether it passed here, and has yet to pass in Redis. */
static bool try_locally(struct admission *admission, bool is_metered_elsewhere)
{
    struct toll *toll = current(admission);
    struct petition *petition = &admission->petition;
    bool was_in_line = petition->is_in_line;
    petition->is_metered_elsewhere = is_metered_elsewhere;
    struct limiter_verdict verdict =
        limiter_try(toll->limit->state->limiter, petition, now_for(admission));
    toll->fingerprint = petition->fingerprint;
    toll->is_in_flight = verdict.is_in_flight;
    if (verdict.overflowed && !was_in_line)
        count(admission, toll->limit, LIMIT_OVERFLOWED);
    if (verdict.outcome == LIMITER_PASSED && is_metered_elsewhere)
        return true;
    toll->charged_at = verdict.outcome == LIMITER_PASSED ? now_for(admission) : 0;
    follow_verdict(admission, verdict, was_in_line);
    return false;
}

static void do_without_redis(struct admission *admission)
{
    struct toll *toll = current(admission);
    count(admission, toll->limit, LIMIT_REDIS_FAILURES);
    if (toll->limit->config->on_redis_failure == ON_FAILURE_ALLOW) {
        next_limit(admission);
        return;
    }
    release(admission, toll);
    if (toll->limit->config->on_redis_failure == ON_FAILURE_LOCAL)
        try_locally(admission, false);
    else
        refuse(admission, WAIT_WHEN_REDIS_IS_DOWN);
}

/* The local meter is charged too, so that it is ready to take over. */
static void heed_redis(struct admission *admission, const struct ledger_answer *answer)
{
    struct toll *toll = current(admission);
    struct limiter *limiter = toll->limit->state->limiter;
    bool was_in_line = admission->petition.is_in_line;
    struct limiter_verdict verdict = {LIMITER_PASSED, .quota = answer->quota};
    if (answer->wait > 0) {
        release(admission, toll);
        verdict = limiter_defer(limiter, &admission->petition, answer->wait, now_for(admission));
    } else {
        toll->redis_time = answer->time;
        toll->charged_at = now_for(admission);
        limiter_charge(limiter, toll->fingerprint, 1, toll->charged_at);
    }
    follow_verdict(admission, verdict, was_in_line);
}

static void resume(struct admission *admission)
{
    proceed(admission);
    admission->on_change(admission);
}

static void on_answer(void *owner, const struct ledger_answer *answer)
{
    struct admission *admission = owner;
    admission->call = NULL;
    admission->step = ADMISSION_PASSED;
    if (answer)
        heed_redis(admission, answer);
    else
        do_without_redis(admission);
    resume(admission);
}

/* All the shared limits of one request together get redis.timeout. */
static void ask_redis(struct admission *admission)
{
    struct ledger *ledger = &admission->admitter->ledger;
    const struct limit *limit = current(admission)->limit;
    const struct petition *petition = &admission->petition;
    nanos now = now_for(admission);
    nanos known_wait = ledger_known_wait(ledger, limit, petition->key);
    if (known_wait > 0) {
        heed_redis(admission, &(struct ledger_answer){.wait = known_wait});
        return;
    }
    admission->call =
        ledger_take(ledger, limit, petition->key, petition->is_in_line ? now - petition->since : 0,
                    on_answer, admission);
    if (!admission->call) {
        do_without_redis(admission);
        return;
    }
    if (admission->redis_deadline == 0)
        admission->redis_deadline = now + ledger->config.timeout;
    admission->step = ADMISSION_ASKING;
    timer_start(&admission->timer, admission->redis_deadline - now);
}

static void on_timer(struct timer *timer)
{
    struct admission *admission = CONTAINER_OF(timer, struct admission, timer);
    if (admission->step == ADMISSION_ASKING) {
        ledger_forget(admission->call, false);
        on_answer(admission, NULL);
        return;
    }
    admission->step = ADMISSION_PASSED;
    resume(admission);
}

static void on_wakeup(struct wakeup *wakeup)
{
    struct admission *admission = CONTAINER_OF(wakeup, struct admission, wakeup);
    if (admission->step != ADMISSION_QUEUED)
        return;
    admission->step = ADMISSION_PASSED;
    resume(admission);
}

static void wake(struct petition *petition)
{
    wakeup_send(&CONTAINER_OF(petition, struct admission, petition)->wakeup);
}

static void open_petition(struct admission *admission)
{
    const struct limit *limit = current(admission)->limit;
    const struct limit_config *config = limit->config;
    struct slice key = limit_key_of(limit, current(admission)->request, &admission->address);
    nanos now = now_for(admission);
    admission->petition = (struct petition){
        .fingerprint = limit_fingerprint(limit, key),
        .key = key,
        .since = now,
        .deadline = deadline_after(now, config->max_wait),
        .wants_quota = config->headers,
        .wake = queues(config) ? wake : NULL,
    };
    if (!admission->has_waited && (config->shared || queues(config))) {
        admission->has_waited = true;
        timer_init(&admission->timer, admission->admitter->loop, on_timer);
        wakeup_init(&admission->wakeup, admission->admitter->loop, on_wakeup);
    }
}

static bool issue_permit(struct admission *admission)
{
    size_t count = 0;
    for (size_t i = 0; i < admission->count; i++)
        count += admission->tolls[i].is_in_flight;
    if (count == 0)
        return true;
    struct permit *permit = admission->permit =
        calloc(1, sizeof *permit + count * sizeof permit->items[0]);
    for (struct toll *toll = admission->tolls; permit && permit->count < count; toll++) {
        if (!toll->is_in_flight)
            continue;
        record_hold(&toll->limit->state->record);
        permit->items[permit->count].state = toll->limit->state;
        permit->items[permit->count++].fingerprint = toll->fingerprint;
    }
    return permit != NULL;
}

static void proceed(struct admission *admission)
{
    while (admission->step == ADMISSION_PASSED && admission->passed < admission->count) {
        if (try_locally(admission, current(admission)->limit->config->shared))
            ask_redis(admission);
    }
    if (admission->step != ADMISSION_PASSED)
        return;
    if (!issue_permit(admission)) {
        refund_all(admission);
        admission->step = ADMISSION_REFUSED;
        return;
    }
    for (size_t i = 0; i < admission->count; i++)
        count(admission, admission->tolls[i].limit, LIMIT_ADMITTED);
}

/* Or a flood that one shared limit refuses would still be charged to another, and refunded. */
static void put_known_refusal_first(struct admission *admission)
{
    for (size_t i = 1; i < admission->count; i++) {
        struct toll toll = admission->tolls[i];
        if (toll.limit->config->shared && known_wait_for(admission, &toll) > 0) {
            memmove(admission->tolls + 1, admission->tolls, i * sizeof toll);
            admission->tolls[0] = toll;
            return;
        }
    }
}

void admission_begin(struct admission *admission)
{
    if (admission->count == 0)
        return;
    put_known_refusal_first(admission);
    open_petition(admission);
    proceed(admission);
}

void permit_release(struct permit **held)
{
    struct permit *permit = *held;
    *held = NULL;
    for (size_t i = 0; permit && i < permit->count; i++) {
        limiter_release(permit->items[i].state->limiter, permit->items[i].fingerprint, NULL);
        record_release(&permit->items[i].state->record);
    }
    free(permit);
}
