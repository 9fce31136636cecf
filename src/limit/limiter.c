#include <math.h>

#include "limit/shard.h"

/* The Retry-After for a refusal whose end cannot be predicted, such as one for work in flight. */
#define DEFAULT_RETRY_AFTER SECOND

static struct limit_request *queue_head_of(struct shard *shard, uint64_t fingerprint)
{
    LIST_EACH (node, &shard->queue_heads) {
        struct limit_request *head = CONTAINER_OF(node, struct limit_request, head_link);
        if (head->fingerprint == fingerprint)
            return head;
    }
    return NULL;
}

static void wake_queue_head(struct shard *shard, const struct account *account)
{
    struct limit_request *head =
        account->waiting > 0 ? queue_head_of(shard, account->fingerprint) : NULL;
    if (head)
        head->wake(head);
}

static bool is_first(const struct account *account, const struct limit_request *request)
{
    return request->is_queued ? list_is_linked(&request->head_link) : account->waiting == 0;
}

static bool join_queue(struct limiter *limiter, struct shard *shard, struct account *account,
                       struct limit_request *request)
{
    const struct limiter_settings *settings = &shard->settings;
    if (settings->kind && settings->kind->spaces_evenly &&
        account->waiting >= settings->params.burst)
        return false;
    if (limiter->waiting++ >= settings->max_waiting) {
        limiter->waiting--;
        return false;
    }
    list_init(&request->queue_link);
    list_init(&request->head_link);
    if (account->waiting++ > 0)
        list_append(&queue_head_of(shard, account->fingerprint)->queue_link, &request->queue_link);
    else
        list_append(&shard->queue_heads, &request->head_link);
    request->is_queued = true;
    return true;
}

/* `wait` is the meter's wait, or 0 if the request is held up by the queue or by max_in_flight. */
static struct limiter_verdict queue_or_refuse(struct limiter *limiter, struct shard *shard,
                                              struct account *account,
                                              struct limit_request *request, nanos wait, nanos now)
{
    bool is_in_time = request->wake && MAX(wait, 1) <= request->deadline - now;
    if (is_in_time && (request->is_queued || join_queue(limiter, shard, account, request))) {
        bool is_timed = wait > 0 && is_first(account, request);
        return (struct limiter_verdict){LIMITER_QUEUED, .wait = is_timed ? wait : FOREVER};
    }
    offenders_record(&shard->offenders, request->fingerprint, request->key);
    wait = wait > 0 ? wait : DEFAULT_RETRY_AFTER;
    return (struct limiter_verdict){LIMITER_REFUSED, wait, .quota = {0, wait}};
}

static struct quota quota_of(const struct limiter_settings *settings, struct meter *meter,
                             nanos now)
{
    const struct meter_params *params = &settings->params;
    uint64_t max = settings->kind->spaces_evenly ? 1 : params->burst;
    uint64_t remaining =
        (uint64_t)fmax(0, (double)max - settings->kind->used(meter, params, now) + 1e-9);
    return (struct quota){remaining, settings->kind->wait(meter, params, remaining, now)};
}

static struct limiter_verdict check_account(struct limiter *limiter, struct shard *shard,
                                            struct account *account, struct limit_request *request,
                                            nanos now)
{
    const struct limiter_settings *settings = &shard->settings;
    bool is_its_turn = is_first(account, request);
    bool is_metered = settings->kind && !(request->is_metered_in_redis && is_its_turn);
    uint64_t ahead = request->is_queued ? 0 : account->waiting;
    nanos wait =
        is_metered ? settings->kind->wait(&account->meter, &settings->params, ahead, now) : 0;
    bool is_capped = settings->max_in_flight > 0;
    if (wait > 0 || !is_its_turn || (is_capped && account->in_flight >= settings->max_in_flight))
        return queue_or_refuse(limiter, shard, account, request, wait, now);

    nanos lateness = request->is_queued ? MIN(now - request->since, MAX_LATENESS) : 0;
    if (is_metered && !settings->kind->charge(&account->meter, &settings->params, 1, lateness, now))
        return (struct limiter_verdict){LIMITER_REFUSED, .wait = DEFAULT_RETRY_AFTER};
    if (is_metered)
        shard_mark_changed(shard, account, now);
    account->in_flight += is_capped;
    struct limiter_verdict verdict = {LIMITER_ALLOWED, .is_in_flight = is_capped};
    if (is_metered && request->wants_quota)
        verdict.quota = quota_of(settings, &account->meter, now);
    return verdict;
}

/* A `known_wait` above 0 comes from Redis, and the local meter is then not consulted. */
static struct limiter_verdict check_request(struct limiter *limiter, struct limit_request *request,
                                            nanos known_wait, nanos now)
{
    struct shard *shard;
    struct account *account = shard_lock_account(limiter, &request->fingerprint, now, &shard);
    struct limiter_verdict verdict = {LIMITER_REFUSED, .wait = DEFAULT_RETRY_AFTER};
    if (account && known_wait > 0)
        verdict = queue_or_refuse(limiter, shard, account, request, known_wait, now);
    else if (account)
        verdict = check_account(limiter, shard, account, request, now);
    pthread_mutex_unlock(&shard->lock);
    verdict.overflowed = request->fingerprint == OVERFLOW_FINGERPRINT;
    return verdict;
}

struct limiter_verdict limiter_try(struct limiter *limiter, struct limit_request *request,
                                   nanos now)
{
    return check_request(limiter, request, 0, now);
}

struct limiter_verdict limiter_defer(struct limiter *limiter, struct limit_request *request,
                                     nanos wait, nanos now)
{
    return check_request(limiter, request, wait, now);
}

void limiter_leave(struct limiter *limiter, struct limit_request *request)
{
    if (!request->is_queued)
        return;
    struct shard *shard = shard_lock(limiter, request->fingerprint);
    struct limit_request *next =
        CONTAINER_OF(request->queue_link.next, struct limit_request, queue_link);
    bool hands_over = list_is_linked(&request->head_link) && next != request;
    list_remove(&request->queue_link);
    list_remove(&request->head_link);
    request->is_queued = false;
    accounts_find(&shard->accounts, request->fingerprint)->waiting--;
    limiter->waiting--;
    if (hands_over) {
        list_append(&shard->queue_heads, &next->head_link);
        next->wake(next);
    }
    pthread_mutex_unlock(&shard->lock);
}

nanos limiter_wait(struct limiter *limiter, uint64_t fingerprint, nanos now)
{
    struct shard *shard = shard_lock(limiter, fingerprint);
    const struct limiter_settings *settings = &shard->settings;
    struct account *account = accounts_find(&shard->accounts, fingerprint);
    nanos wait = account && settings->kind
                     ? settings->kind->wait(&account->meter, &settings->params, 0, now)
                     : 0;
    pthread_mutex_unlock(&shard->lock);
    return wait;
}

void limiter_charge(struct limiter *limiter, uint64_t fingerprint, double amount, nanos at)
{
    struct shard *shard;
    struct account *account = shard_lock_account(limiter, &fingerprint, at, &shard);
    if (account && shard->settings.kind) {
        shard->settings.kind->charge(&account->meter, &shard->settings.params, amount, 0, at);
        shard_mark_changed(shard, account, at);
    }
    pthread_mutex_unlock(&shard->lock);
}

void limiter_refund(struct limiter *limiter, uint64_t fingerprint, nanos charged_at)
{
    struct shard *shard = shard_lock(limiter, fingerprint);
    struct account *account = accounts_find(&shard->accounts, fingerprint);
    if (account && shard->settings.kind) {
        shard->settings.kind->refund(&account->meter, &shard->settings.params, charged_at);
        shard_mark_changed(shard, account, charged_at);
        wake_queue_head(shard, account);
    }
    pthread_mutex_unlock(&shard->lock);
}

void limiter_release(struct limiter *limiter, uint64_t fingerprint,
                     const struct limit_request *except)
{
    struct shard *shard = shard_lock(limiter, fingerprint);
    struct account *account = accounts_find(&shard->accounts, fingerprint);
    account->in_flight--;
    if (!except || !except->is_queued || except->fingerprint != fingerprint)
        wake_queue_head(shard, account);
    pthread_mutex_unlock(&shard->lock);
}

bool limiter_reset(struct limiter *limiter, uint64_t fingerprint, nanos now)
{
    struct shard *shard = shard_lock(limiter, fingerprint);
    const struct limiter_settings *settings = &shard->settings;
    struct account *account = accounts_find(&shard->accounts, fingerprint);
    bool had_used = account && settings->kind &&
                    settings->kind->used(&account->meter, &settings->params, now) > 0;
    offenders_remove(&shard->offenders, fingerprint);
    if (account) {
        shard_clear_meter(shard, &account->meter);
        shard_mark_changed(shard, account, now);
        wake_queue_head(shard, account);
    }
    pthread_mutex_unlock(&shard->lock);
    return had_used;
}
