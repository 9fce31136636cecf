#include "limit/limiter_save.h"

#include <stdlib.h>

#include "limit/shard.h"

struct walk {
    const struct account_visitor *visitor;
    nanos now;
    bool is_saving;
    struct shard *shard;
    uint64_t fingerprint;
};

static void forward_use(nanos at, double amount, void *context)
{
    const struct walk *walk = context;
    if (amount > 0)
        walk->visitor->on_use(walk->fingerprint, amount, at, walk->visitor->context);
}

/* A worker may have charged the meter since the walk began, and that use must not be backdated. */
static void visit_account(struct account *account, void *context)
{
    struct walk *walk = context;
    const struct limiter_settings *settings = &walk->shard->settings;
    walk->fingerprint = account->fingerprint;
    if (walk->is_saving)
        account->is_changed = false;
    if (settings->kind)
        settings->kind->each_use(&account->meter, &settings->params,
                                 MAX(walk->now, walk->shard->changed_at), forward_use, walk);
}

/* The walk moves to the next shard after each group, so that a waiting worker gets the lock. */
static void visit_all(struct limiter *limiter, struct walk *walk)
{
    size_t group_counts[LIMITER_SHARDS];
    size_t most_groups = 0;
    for (size_t i = 0; i < LIMITER_SHARDS; i++) {
        struct shard *shard = &limiter->shards[i];
        pthread_mutex_lock(&shard->lock);
        group_counts[i] = shard->accounts.base_size;
        if (walk->is_saving) {
            shard_stop_tracking(shard);
            shard->changes.is_tracked = true;
        }
        pthread_mutex_unlock(&shard->lock);
        most_groups = MAX(most_groups, group_counts[i]);
    }
    for (size_t group = 0; group < most_groups; group++) {
        for (size_t i = 0; i < LIMITER_SHARDS; i++) {
            if (group >= group_counts[i])
                continue;
            walk->shard = &limiter->shards[i];
            pthread_mutex_lock(&walk->shard->lock);
            accounts_each_in_group(&walk->shard->accounts, group, group_counts[i], visit_account,
                                   walk);
            pthread_mutex_unlock(&walk->shard->lock);
        }
    }
}

void limiter_each_use(struct limiter *limiter, nanos now, const struct account_visitor *visitor)
{
    visit_all(limiter, &(struct walk){visitor, now, .is_saving = false});
}

void limiter_save_all(struct limiter *limiter, nanos now, const struct account_visitor *visitor)
{
    visit_all(limiter, &(struct walk){visitor, now, .is_saving = true});
}

bool limiter_tracks_changes(struct limiter *limiter)
{
    bool is_tracked = true;
    EACH_SHARD (shard, limiter) {
        pthread_mutex_lock(&shard->lock);
        is_tracked &= shard->changes.is_tracked;
        pthread_mutex_unlock(&shard->lock);
    }
    return is_tracked;
}

static void visit_change(struct limiter *limiter, uint64_t fingerprint, struct walk *walk)
{
    walk->shard = shard_lock(limiter, fingerprint);
    struct account *account = accounts_find(&walk->shard->accounts, fingerprint);
    walk->visitor->on_change(fingerprint, walk->visitor->context);
    if (account)
        visit_account(account, walk);
    pthread_mutex_unlock(&walk->shard->lock);
}

void limiter_save_changes(struct limiter *limiter, nanos now, const struct account_visitor *visitor)
{
    struct changes taken[LIMITER_SHARDS];
    size_t most_changes = 0;
    for (size_t i = 0; i < LIMITER_SHARDS; i++) {
        struct shard *shard = &limiter->shards[i];
        pthread_mutex_lock(&shard->lock);
        taken[i] = shard->changes;
        shard->changes = (struct changes){.is_tracked = taken[i].is_tracked};
        pthread_mutex_unlock(&shard->lock);
        most_changes = MAX(most_changes, taken[i].count);
    }
    struct walk walk = {visitor, now, .is_saving = true};
    for (size_t change = 0; change < most_changes; change++) {
        for (size_t i = 0; i < LIMITER_SHARDS; i++) {
            if (change < taken[i].count)
                visit_change(limiter, taken[i].fingerprints[change], &walk);
        }
    }
    for (size_t i = 0; i < LIMITER_SHARDS; i++)
        free(taken[i].fingerprints);
}
