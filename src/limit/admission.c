#include "limit/admission.h"

#include <stdlib.h>

#include "base/log.h"

#define DRY_RUN_LOG_INTERVAL (10 * SECOND)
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
    return limit_time(loop_now(admission->context->loop));
}

static struct limit_charge *current_charge(struct admission *admission)
{
    return &admission->charges[admission->position];
}

static void count(const struct admission *admission, const struct limit *limit,
                  enum limit_counter counter)
{
    counters_add(&limit->state->counters, admission->context->worker, counter, 1);
}

static bool is_live(const struct admission *admission)
{
    return admission->context->mode == ADMIT_LIVE;
}

static bool queues(const struct limit_config *config)
{
    return config->on_excess == ON_EXCESS_QUEUE && !config->dry_run;
}

static bool awaits_user(const struct admission *admission, const struct limit *limit)
{
    return admission->will_sign_in && limit_counts_users(limit->config);
}

/* The order in which limits are checked. Local limits that refuse at once come first, so that a
 * request that they refuse neither queues nor calls Redis. A leaky bucket that queues comes last,
 * since a later wait would spoil its even spacing. Those that await a user follow all the rest. */
static int rank_of(const struct admission *admission, const struct limit *limit)
{
    const struct limit_config *config = limit->config;
    return config->shared + 2 * queues(config) + 2 * config->algorithm->spaces_evenly +
           8 * awaits_user(admission, limit);
}

void admission_init(struct admission *admission, struct admission_context *context,
                    struct request *request, void (*on_change)(struct admission *admission))
{
    memset(admission, 0, offsetof(struct admission, limit_request));
    admission->context = context;
    admission->request = request;
    admission->on_change = on_change;
}

static bool is_new_limit(const struct admission *admission, const struct limit *limit)
{
    for (size_t i = 0; i < admission->count; i++) {
        if (admission->charges[i].limit->state == limit->state)
            return false;
    }
    return !networks_contain(&limit->config->exempt, &admission->request->client);
}

bool admission_has_new_limits(const struct admission *admission, const limit_list *limits)
{
    ARRAY_EACH (limit, *limits) {
        if (is_new_limit(admission, limit))
            return true;
    }
    return false;
}

bool admission_add_for(struct admission *admission, const limit_list *limits,
                       struct request *request)
{
    ARRAY_EACH (limit, *limits) {
        if (!is_new_limit(admission, limit))
            continue;
        if (admission->count == LENGTH_OF(admission->charges))
            return false;
        size_t at = admission->count++;
        for (; at > 0 &&
               rank_of(admission, admission->charges[at - 1].limit) > rank_of(admission, limit);
             at--)
            admission->charges[at] = admission->charges[at - 1];
        admission->charges[at] = (struct limit_charge){.limit = limit, .request = request};
    }
    return true;
}

void admission_add(struct admission *admission, const limit_list *limits)
{
    admission_add_for(admission, limits, admission->request);
}

static void release(struct admission *admission, struct limit_charge *charge)
{
    if (charge->is_in_flight)
        limiter_release(charge->limit->state->limiter, charge->fingerprint,
                        &admission->limit_request);
    charge->is_in_flight = false;
}

static void refund_all(struct admission *admission)
{
    for (struct limit_charge *charge = admission->charges;
         charge < admission->charges + admission->count; charge++) {
        struct address_key buffer;
        release(admission, charge);
        if (charge->charged_at != 0)
            limiter_refund(charge->limit->state->limiter, charge->fingerprint, charge->charged_at);
        if (charge->redis_time != 0)
            redis_refund(&admission->context->redis, charge->limit,
                         limit_key_of(charge->limit, charge->request, &buffer), charge->redis_time);
    }
}

static void stop_waiting(struct admission *admission)
{
    redis_call_cancel(admission->redis_call, true);
    admission->redis_call = NULL;
    if (!admission->has_timer)
        return;
    limiter_leave(current_charge(admission)->limit->state->limiter, &admission->limit_request);
    timer_stop(&admission->timer);
    wakeup_cancel(&admission->wakeup);
}

void admission_cancel(struct admission *admission)
{
    if (admission->state == ADMISSION_AWAITING_USER) {
        for (size_t i = 0; i < admission->position; i++) {
            release(admission, &admission->charges[i]);
            count(admission, admission->charges[i].limit, LIMIT_ADMITTED);
        }
    } else if (admission_is_waiting(admission)) {
        stop_waiting(admission);
        refund_all(admission);
    } else {
        return;
    }
    admission->state = ADMISSION_REFUSED;
}

static void record_quota(struct admission *admission, const struct limit *limit, struct quota quota)
{
    if (limit->config->headers && !limit->config->dry_run &&
        (!admission->quota_limit || quota.remaining <= admission->quota.remaining)) {
        admission->quota_limit = limit;
        admission->quota = quota;
    }
}

static void record_dry_run_refusal(struct admission *admission, const struct limit *limit)
{
    nanos now = now_for(admission);
    nanos next_log_at = limit->state->next_log_at;
    count(admission, limit, LIMIT_DRY_RUN_REJECTED);
    if (now < next_log_at ||
        !atomic_compare_exchange_strong(&limit->state->next_log_at, &next_log_at,
                                        now + DRY_RUN_LOG_INTERVAL))
        return;
    struct text key = {0};
    limit_format_key(limit, admission->limit_request.key, admission->limit_request.fingerprint,
                     false, &key);
    log_info("limit %s would have refused %.80s, but this is a dry run; the stats count the rest",
             limit->config->section.name, text_string(&key));
    text_free(&key);
}

static void init_limit_request(struct admission *admission);

static void next_limit(struct admission *admission)
{
    stop_waiting(admission);
    if (++admission->position < admission->count)
        init_limit_request(admission);
}

static bool would_have_queued(const struct limit_config *config, nanos wait)
{
    double places = (double)wait * (double)config->rate.count / (double)MAX(1, config->rate.period);
    return config->on_excess == ON_EXCESS_QUEUE && wait <= config->max_wait &&
           (!config->algorithm->spaces_evenly || places <= config->burst);
}

/* The wait that a limit would impose now, found without charging it or calling Redis. */
static nanos known_wait_for(const struct admission *admission, const struct limit_charge *charge)
{
    const struct limit *limit = charge->limit;
    struct address_key buffer;
    struct slice key = limit_key_of(limit, charge->request, &buffer);
    if (limit->config->dry_run || queues(limit->config) || awaits_user(admission, limit))
        return 0;
    return limit->config->shared ? redis_cached_wait(&admission->context->redis, limit, key)
                                 : limiter_wait(limit->state->limiter,
                                                limit_fingerprint(limit, key), now_for(admission));
}

static nanos max_later_wait(const struct admission *admission)
{
    nanos longest = 0;
    for (size_t i = admission->position + 1; i < admission->count; i++)
        longest = MAX(longest, known_wait_for(admission, &admission->charges[i]));
    return longest;
}

static void refuse(struct admission *admission, nanos wait)
{
    const struct limit *limit = current_charge(admission)->limit;
    if ((limit->config->dry_run || !is_live(admission)) && would_have_queued(limit->config, wait)) {
        count(admission, limit, LIMIT_QUEUED);
        limiter_charge(limit->state->limiter, admission->limit_request.fingerprint, 1,
                       now_for(admission));
        next_limit(admission);
        return;
    }
    if (limit->config->dry_run) {
        record_dry_run_refusal(admission, limit);
        next_limit(admission);
        return;
    }
    stop_waiting(admission);
    refund_all(admission);
    count(admission, limit, LIMIT_REJECTED);
    admission->refused_by = limit;
    admission->quota_limit = NULL;
    if (limit->config->rate.period > 0)
        record_quota(admission, limit, (struct quota){0, wait});
    admission->retry_after = MAX(wait, max_later_wait(admission));
    admission->state = ADMISSION_REFUSED;
}

static void wait_in_queue(struct admission *admission, nanos wait)
{
    nanos deadline = admission->limit_request.deadline;
    admission->state = ADMISSION_QUEUED;
    admission->redis_deadline = 0;
    timer_start(&admission->timer,
                deadline == FOREVER ? wait : MIN(wait, deadline - now_for(admission)));
}

static void apply_verdict(struct admission *admission, struct limiter_verdict verdict,
                          bool was_queued)
{
    const struct limit *limit = current_charge(admission)->limit;
    if (verdict.outcome == LIMITER_REFUSED) {
        refuse(admission, verdict.wait);
    } else if (verdict.outcome == LIMITER_QUEUED) {
        if (!was_queued)
            count(admission, limit, LIMIT_QUEUED);
        wait_in_queue(admission, verdict.wait);
    } else {
        if (limit->config->rate.period > 0)
            record_quota(admission, limit, verdict.quota);
        next_limit(admission);
    }
}

/* Returns true if the local checks passed and Redis must still be asked. */
static bool try_locally(struct admission *admission, bool is_metered_in_redis)
{
    struct limit_charge *charge = current_charge(admission);
    struct limit_request *request = &admission->limit_request;
    bool was_queued = request->is_queued;
    request->is_metered_in_redis = is_metered_in_redis;
    struct limiter_verdict verdict =
        limiter_try(charge->limit->state->limiter, request, now_for(admission));
    charge->fingerprint = request->fingerprint;
    charge->is_in_flight = verdict.is_in_flight;
    if (verdict.overflowed && !was_queued)
        count(admission, charge->limit, LIMIT_OVERFLOWED);
    if (verdict.outcome == LIMITER_ALLOWED && is_metered_in_redis)
        return true;
    charge->charged_at = verdict.outcome == LIMITER_ALLOWED ? now_for(admission) : 0;
    apply_verdict(admission, verdict, was_queued);
    return false;
}

static void handle_redis_failure(struct admission *admission)
{
    struct limit_charge *charge = current_charge(admission);
    count(admission, charge->limit, LIMIT_REDIS_FAILURES);
    if (charge->limit->config->on_redis_failure == ON_FAILURE_ALLOW) {
        next_limit(admission);
        return;
    }
    release(admission, charge);
    if (charge->limit->config->on_redis_failure == ON_FAILURE_LOCAL)
        try_locally(admission, false);
    else
        refuse(admission, WAIT_WHEN_REDIS_IS_DOWN);
}

/* The local meter is charged too, so that it is up to date if Redis fails. */
static void handle_redis_reply(struct admission *admission, const struct redis_result *result)
{
    struct limit_charge *charge = current_charge(admission);
    struct limiter *limiter = charge->limit->state->limiter;
    bool was_queued = admission->limit_request.is_queued;
    struct limiter_verdict verdict = {LIMITER_ALLOWED, .quota = result->quota};
    if (result->wait > 0) {
        release(admission, charge);
        verdict =
            limiter_defer(limiter, &admission->limit_request, result->wait, now_for(admission));
    } else {
        charge->redis_time = result->time;
        charge->charged_at = now_for(admission);
        limiter_charge(limiter, charge->fingerprint, 1, charge->charged_at);
    }
    apply_verdict(admission, verdict, was_queued);
}

static void resume(struct admission *admission)
{
    proceed(admission);
    admission->on_change(admission);
}

static void on_redis_reply(void *owner, const struct redis_result *result)
{
    struct admission *admission = owner;
    admission->redis_call = NULL;
    admission->state = ADMISSION_ALLOWED;
    if (result)
        handle_redis_reply(admission, result);
    else
        handle_redis_failure(admission);
    resume(admission);
}

/* One redis.timeout covers all the shared limits of a request together. */
static void query_redis(struct admission *admission)
{
    struct redis_client *redis = &admission->context->redis;
    const struct limit *limit = current_charge(admission)->limit;
    const struct limit_request *request = &admission->limit_request;
    nanos now = now_for(admission);
    nanos known_wait = redis_cached_wait(redis, limit, request->key);
    if (known_wait > 0) {
        handle_redis_reply(admission, &(struct redis_result){.wait = known_wait});
        return;
    }
    admission->redis_call =
        redis_charge(redis, limit, request->key, request->is_queued ? now - request->since : 0,
                     on_redis_reply, admission);
    if (!admission->redis_call) {
        handle_redis_failure(admission);
        return;
    }
    if (admission->redis_deadline == 0)
        admission->redis_deadline = now + redis->config.timeout;
    admission->state = ADMISSION_AWAITING_REDIS;
    timer_start(&admission->timer, admission->redis_deadline - now);
}

static void on_timer(struct timer *timer)
{
    struct admission *admission = CONTAINER_OF(timer, struct admission, timer);
    if (admission->state == ADMISSION_AWAITING_REDIS) {
        redis_call_cancel(admission->redis_call, false);
        on_redis_reply(admission, NULL);
        return;
    }
    admission->state = ADMISSION_ALLOWED;
    resume(admission);
}

static void on_wakeup(struct wakeup *wakeup)
{
    struct admission *admission = CONTAINER_OF(wakeup, struct admission, wakeup);
    if (admission->state != ADMISSION_QUEUED)
        return;
    admission->state = ADMISSION_ALLOWED;
    resume(admission);
}

static void wake(struct limit_request *request)
{
    wakeup_send(&CONTAINER_OF(request, struct admission, limit_request)->wakeup);
}

static void init_limit_request(struct admission *admission)
{
    const struct limit *limit = current_charge(admission)->limit;
    const struct limit_config *config = limit->config;
    struct slice key = limit_key_of(limit, current_charge(admission)->request, &admission->address);
    nanos now = now_for(admission);
    admission->limit_request = (struct limit_request){
        .fingerprint = limit_fingerprint(limit, key),
        .key = key,
        .since = now,
        .deadline = deadline_after(now, config->max_wait),
        .wants_quota = config->headers,
        .wake = queues(config) && is_live(admission) ? wake : NULL,
    };
    if (!admission->has_timer && (config->shared || queues(config)) && is_live(admission)) {
        admission->has_timer = true;
        timer_init(&admission->timer, admission->context->loop, on_timer);
        wakeup_init(&admission->wakeup, admission->context->loop, on_wakeup);
    }
}

static bool issue_permit(struct admission *admission)
{
    size_t count = 0;
    for (size_t i = 0; i < admission->count; i++)
        count += admission->charges[i].is_in_flight;
    if (count == 0)
        return true;
    struct permit *permit = admission->permit =
        calloc(1, sizeof *permit + count * sizeof permit->items[0]);
    for (struct limit_charge *charge = admission->charges; permit && permit->count < count;
         charge++) {
        if (!charge->is_in_flight)
            continue;
        record_hold(&charge->limit->state->record);
        permit->items[permit->count].state = charge->limit->state;
        permit->items[permit->count++].fingerprint = charge->fingerprint;
    }
    return permit != NULL;
}

static void proceed(struct admission *admission)
{
    while (admission->state == ADMISSION_ALLOWED && admission->position < admission->count) {
        const struct limit *limit = current_charge(admission)->limit;
        if (awaits_user(admission, limit))
            admission->state = ADMISSION_AWAITING_USER;
        else if (try_locally(admission, limit->config->shared && is_live(admission)))
            query_redis(admission);
    }
    if (admission->state != ADMISSION_ALLOWED)
        return;
    if (!issue_permit(admission)) {
        refund_all(admission);
        admission->state = ADMISSION_REFUSED;
        return;
    }
    for (size_t i = 0; i < admission->count; i++)
        count(admission, admission->charges[i].limit, LIMIT_ADMITTED);
}

/* Checks first a shared limit that is known to refuse. Otherwise each request of a flood would be
 * charged to another limit in Redis, and then refunded. */
static void put_known_refusal_first(struct admission *admission)
{
    for (size_t i = 1; i < admission->count; i++) {
        struct limit_charge charge = admission->charges[i];
        if (charge.limit->config->shared && known_wait_for(admission, &charge) > 0) {
            memmove(admission->charges + 1, admission->charges, i * sizeof charge);
            admission->charges[0] = charge;
            return;
        }
    }
}

static const struct limit *copy_limit(const struct limit *limit, struct arena *arena)
{
    const struct limit_config *original = limit->config;
    struct limit_config *config = arena_take(arena, sizeof *config);
    struct limit *copy = arena_take(arena, sizeof *copy);
    if (!config || !copy)
        return limit;
    *config = *original;
    config->section.name = limit->state->record.name;
    config->key = key_source_copy(&original->key, arena);
    config->exempt = (network_set){0}; /* this request has been found not to be exempt */
    record_hold_in(&limit->state->record, arena);
    *copy = (struct limit){config, limit->state};
    return copy;
}

bool admission_copy_limits(struct admission *admission, struct arena *arena)
{
    bool may_wait = false;
    for (size_t i = 0; i < admission->count; i++) {
        const struct limit_config *config = admission->charges[i].limit->config;
        may_wait |=
            config->shared || queues(config) || awaits_user(admission, admission->charges[i].limit);
    }
    for (size_t i = 0; may_wait && i < admission->count; i++)
        admission->charges[i].limit = copy_limit(admission->charges[i].limit, arena);
    return !arena->failed;
}

void admission_begin(struct admission *admission)
{
    if (admission->count == 0 || admission->context->mode == ADMIT_UNCOUNTED)
        return;
    put_known_refusal_first(admission);
    init_limit_request(admission);
    proceed(admission);
}

void admission_continue(struct admission *admission)
{
    admission->will_sign_in = false;
    admission->redis_deadline = 0; /* the sign-in has had that time */
    admission->state = ADMISSION_ALLOWED;
    for (size_t i = admission->position; i < admission->count; i++)
        admission->charges[i].request->identity = admission->request->identity;
    init_limit_request(admission);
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
