/* Creates, configures and frees a limiter, and adds and expires the accounts in its shards. */
#include "limit/shard.h"

#include <stdlib.h>

#define SWEEP_PER_INSERT 2
#define SWEEP_WHEN_FULL 4
#define MIN_CHANGES 64

struct sweep {
    struct shard *shard;
    nanos now;
    const struct limiter_settings *new_settings;
    struct meter new_meter;
};

struct shard *shard_lock(struct limiter *limiter, uint64_t fingerprint)
{
    struct shard *shard = &limiter->shards[(fingerprint >> 56) % LIMITER_SHARDS];
    pthread_mutex_lock(&shard->lock);
    return shard;
}

void shard_clear_meter(const struct shard *shard, struct meter *meter)
{
    if (shard->settings.kind && shard->settings.kind->has_heap)
        free(meter->heap);
    *meter = (struct meter){0};
}

void shard_stop_tracking(struct shard *shard)
{
    free(shard->changes.fingerprints);
    shard->changes = (struct changes){0};
}

/* The list stops growing once it is longer than the table, since reading the table is then cheaper.
 */
static bool grow_changes(struct shard *shard)
{
    struct changes *changes = &shard->changes;
    if (changes->count > shard->accounts.count + MIN_CHANGES)
        return false;
    size_t capacity = MAX(MIN_CHANGES, changes->capacity * 2);
    uint64_t *grown = reallocarray(changes->fingerprints, capacity, sizeof *grown);
    if (!grown)
        return false;
    changes->fingerprints = grown;
    changes->capacity = capacity;
    return true;
}

void shard_mark_changed(struct shard *shard, struct account *account, nanos now)
{
    struct changes *changes = &shard->changes;
    shard->changed_at = MAX(shard->changed_at, now);
    if (!changes->is_tracked || account->is_changed)
        return;
    if (changes->count == changes->capacity && !grow_changes(shard)) {
        shard_stop_tracking(shard);
        return;
    }
    changes->fingerprints[changes->count++] = account->fingerprint;
    account->is_changed = true;
}

static bool is_in_use(struct account *account, void *context)
{
    const struct sweep *sweep = context;
    const struct limiter_settings *settings = &sweep->shard->settings;
    if (account->in_flight > 0 || account->waiting > 0 ||
        account->fingerprint == OVERFLOW_FINGERPRINT ||
        (settings->kind &&
         settings->kind->used(&account->meter, &settings->params, sweep->now) > 0))
        return true;
    shard_clear_meter(sweep->shard, &account->meter);
    return false;
}

static void sweep_unused(struct limiter *limiter, struct shard *shard, size_t chains, nanos now)
{
    size_t freed =
        accounts_sweep(&shard->accounts, chains, is_in_use, &(struct sweep){shard, .now = now});
    if (freed > 0)
        limiter->key_count -= freed;
}

static struct account *find_or_add(struct limiter *limiter, struct shard *shard,
                                   uint64_t fingerprint, nanos now)
{
    struct account *account = accounts_find(&shard->accounts, fingerprint);
    if (account)
        return account;
    sweep_unused(limiter, shard, SWEEP_PER_INSERT, now);
    if (fingerprint == OVERFLOW_FINGERPRINT)
        /* Never dropped, and not in key_count. */
        return accounts_add(&shard->accounts, fingerprint);
    bool has_capacity = limiter->key_count++ < shard->settings.max_keys;
    account = has_capacity ? accounts_add(&shard->accounts, fingerprint) : NULL;
    limiter->key_count -= !account;
    return account;
}

static void sweep_for_space(struct limiter *limiter, uint64_t first_shard, size_t max_keys,
                            nanos now)
{
    for (size_t i = 0; i < LIMITER_SHARDS && limiter->key_count >= max_keys; i++) {
        struct shard *shard = shard_lock(limiter, (first_shard + i) << 56);
        sweep_unused(limiter, shard, SWEEP_WHEN_FULL, now);
        pthread_mutex_unlock(&shard->lock);
    }
}

struct account *shard_lock_account(struct limiter *limiter, uint64_t *fingerprint, nanos now,
                                   struct shard **locked)
{
    for (int try = 0;; try++) {
        *locked = shard_lock(limiter, *fingerprint);
        struct account *account = find_or_add(limiter, *locked, *fingerprint, now);
        if (account || *fingerprint == OVERFLOW_FINGERPRINT)
            return account;
        size_t max_keys = (*locked)->settings.max_keys;
        pthread_mutex_unlock(&(*locked)->lock);
        if (try == 0)
            sweep_for_space(limiter, *fingerprint, max_keys, now);
        else
            *fingerprint = OVERFLOW_FINGERPRINT;
    }
}

struct limiter *limiter_create(void)
{
    struct limiter *limiter = calloc(1, sizeof *limiter);
    if (!limiter)
        return NULL;
    limiter->holders = 1;
    EACH_SHARD (shard, limiter) {
        shard->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        list_init(&shard->queue_heads);
        if (!accounts_init(&shard->accounts)) {
            limiter_free(limiter);
            return NULL;
        }
    }
    return limiter;
}

static bool discard(struct account *account, void *shard)
{
    shard_clear_meter(shard, &account->meter);
    return false;
}

struct limiter *limiter_hold(struct limiter *limiter)
{
    limiter->holders++;
    return limiter;
}

void limiter_free(struct limiter *limiter)
{
    if (!limiter || --limiter->holders > 0)
        return;
    EACH_SHARD (shard, limiter) {
        accounts_sweep(&shard->accounts, SIZE_MAX, discard, shard);
        accounts_free(&shard->accounts);
        shard_stop_tracking(shard);
    }
    free(limiter);
}

void limiter_restore_empty(struct limiter *limiter)
{
    EACH_SHARD (shard, limiter) {
        pthread_mutex_lock(&shard->lock);
        accounts_sweep(&shard->accounts, SIZE_MAX, discard, shard);
        shard_stop_tracking(shard);
        pthread_mutex_unlock(&shard->lock);
    }
    limiter->key_count = 0;
}

void limiter_restore_account(struct limiter *limiter, uint64_t fingerprint)
{
    struct shard *shard = shard_lock(limiter, fingerprint);
    struct account *account = accounts_find(&shard->accounts, fingerprint);
    if (account)
        shard_clear_meter(shard, &account->meter);
    else if (accounts_add(&shard->accounts, fingerprint))
        limiter->key_count += fingerprint != OVERFLOW_FINGERPRINT;
    pthread_mutex_unlock(&shard->lock);
}

void limiter_restore_finish(struct limiter *limiter, nanos now)
{
    size_t key_count = limiter->key_count;
    EACH_SHARD (shard, limiter) {
        pthread_mutex_lock(&shard->lock);
        if (key_count > shard->settings.max_keys)
            sweep_unused(limiter, shard, SIZE_MAX, now);
        pthread_mutex_unlock(&shard->lock);
    }
}

static void charge_new_meter(nanos at, double amount, void *context)
{
    struct sweep *sweep = context;
    const struct limiter_settings *settings = sweep->new_settings;
    /* The charge is capped at the burst, so that lowering the rate empties a bucket but leaves no
     * debt. */
    if (settings->kind->has_burst)
        amount = MIN(amount, (double)settings->params.burst -
                                 settings->kind->used(&sweep->new_meter, &settings->params, at));
    settings->kind->charge(&sweep->new_meter, &settings->params, amount, 0, at);
}

static bool migrate_meter(struct account *account, void *context)
{
    struct sweep *sweep = context;
    const struct limiter_settings *old = &sweep->shard->settings;
    sweep->new_meter = (struct meter){0};
    if (old->kind && sweep->new_settings->kind)
        old->kind->each_use(&account->meter, &old->params, sweep->now, charge_new_meter, sweep);
    shard_clear_meter(sweep->shard, &account->meter);
    account->meter = sweep->new_meter;
    return true;
}

static bool has_same_meter(const struct limiter_settings *a, const struct limiter_settings *b)
{
    return a->kind == b->kind && a->params.rate.count == b->params.rate.count &&
           a->params.rate.period == b->params.rate.period && a->params.cells == b->params.cells;
}

bool limiter_configure(struct limiter *limiter, const struct limiter_settings *settings, nanos now)
{
    bool has_changed = false;
    EACH_SHARD (shard, limiter) {
        pthread_mutex_lock(&shard->lock);
        has_changed = !has_same_meter(&shard->settings, settings) ||
                      shard->settings.params.burst != settings->params.burst;
        if (!has_same_meter(&shard->settings, settings)) {
            accounts_sweep(&shard->accounts, SIZE_MAX, migrate_meter,
                           &(struct sweep){shard, now, .new_settings = settings});
            shard_stop_tracking(shard);
        }
        shard->settings = *settings;
        LIST_EACH (node, &shard->queue_heads)
            CONTAINER_OF(node, struct limit_request, head_link)
                ->wake(CONTAINER_OF(node, struct limit_request, head_link));
        pthread_mutex_unlock(&shard->lock);
    }
    return has_changed;
}

static int most_refused_first(const void *left, const void *right)
{
    uint64_t a = ((const struct offender *)left)->refusals;
    uint64_t b = ((const struct offender *)right)->refusals;
    return (a < b) - (a > b);
}

size_t limiter_offenders(struct limiter *limiter, struct offender out[LIMITER_SHARDS * OFFENDERS])
{
    size_t count = 0;
    EACH_SHARD (shard, limiter) {
        pthread_mutex_lock(&shard->lock);
        for (size_t i = 0; i < OFFENDERS; i++) {
            if (shard->offenders.items[i].refusals > 0)
                out[count++] = shard->offenders.items[i];
        }
        pthread_mutex_unlock(&shard->lock);
    }
    qsort(out, count, sizeof *out, most_refused_first);
    return count;
}

size_t limiter_key_count(const struct limiter *limiter)
{
    return limiter->key_count;
}

size_t limiter_waiting(const struct limiter *limiter)
{
    return limiter->waiting;
}
