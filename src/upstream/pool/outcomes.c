#include "upstream/pool/outcomes.h"

#include <pthread.h>
#include <stdatomic.h>

#define SETS 128
#define WAYS 4
#define SUCCESSES_PER_FAILURE 32
#define MAX_SAMPLES 64 /* at this many, an endpoint's counts are halved */
#define RECORDING_PERIOD (30 * SECOND)
#define OUTCOME_TTL (5 * MINUTE)

/* One set of a set-associative table. `keys` and `successes_wanted` are also read without the
 * lock. */
struct set {
    _Atomic uint64_t keys[WAYS];
    atomic_uint successes_wanted[WAYS];
    pthread_mutex_t lock;
    nanos used_at[WAYS];
    struct outcomes outcomes[WAYS][MAX_OUTCOMES];
};

static struct set sets[SETS]; /* a zeroed mutex is a valid one on Linux */
static _Atomic nanos wanted_until;

static struct set *set_of(uint64_t key)
{
    return &sets[(key >> 1) % SETS];
}

/* Returns WAYS if the key is not in the set. */
static size_t find_way(const struct set *set, uint64_t key)
{
    size_t way = 0;
    while (way < WAYS && set->keys[way] != key)
        way++;
    return way;
}

static size_t find_or_replace_way(struct set *set, uint64_t key)
{
    size_t oldest = find_way(set, key);
    if (oldest < WAYS)
        return oldest;
    oldest = 0;
    for (size_t way = 1; way < WAYS; way++)
        oldest = set->used_at[way] < set->used_at[oldest] ? way : oldest;
    set->keys[oldest] = key;
    set->successes_wanted[oldest] = 0;
    memset(set->outcomes[oldest], 0, sizeof set->outcomes[oldest]);
    return oldest;
}

static struct outcomes *find_or_replace_endpoint(struct outcomes *all, const void *endpoint,
                                                 nanos now)
{
    struct outcomes *found = all;
    for (struct outcomes *each = all; each < all + MAX_OUTCOMES && found->endpoint != endpoint;
         each++)
        found = each->endpoint == endpoint || each->latest_at < found->latest_at ? each : found;
    if (found->endpoint != endpoint || now - found->latest_at > OUTCOME_TTL)
        *found = (struct outcomes){.endpoint = endpoint};
    return found;
}

static void record_outcome(uint64_t key, const void *endpoint, bool has_failed, nanos now)
{
    struct set *set = set_of(key);
    pthread_mutex_lock(&set->lock);
    size_t way = find_or_replace_way(set, key);
    set->used_at[way] = now;
    if (has_failed)
        set->successes_wanted[way] = SUCCESSES_PER_FAILURE;
    else if (set->successes_wanted[way] > 0)
        set->successes_wanted[way]--;

    struct outcomes *own = find_or_replace_endpoint(set->outcomes[way], endpoint, now);
    if (own->served + own->failed >= MAX_SAMPLES) {
        own->served /= 2;
        own->failed /= 2;
        own->relapses /= 2;
    }
    own->relapses += has_failed && own->served > 0 && !own->latest_failed;
    own->failed += has_failed;
    own->served += !has_failed;
    own->latest_failed = has_failed;
    own->latest_at = now;
    pthread_mutex_unlock(&set->lock);
}

bool outcomes_are_wanted(nanos now)
{
    return now < atomic_load_explicit(&wanted_until, memory_order_relaxed);
}

void outcomes_record_failure(struct request_signature signature, const void *endpoint, nanos now)
{
    atomic_store_explicit(&wanted_until, now + RECORDING_PERIOD, memory_order_relaxed);
    record_outcome(signature.url, endpoint, true, now);
    record_outcome(signature.pattern, endpoint, true, now);
}

static bool wants_success(uint64_t key)
{
    const struct set *set = set_of(key);
    size_t way = find_way(set, key);
    return way < WAYS && set->successes_wanted[way] > 0;
}

void outcomes_record_success(struct request_signature signature, const void *endpoint,
                             bool is_wanted, nanos now)
{
    if (is_wanted || wants_success(signature.url))
        record_outcome(signature.url, endpoint, false, now);
    if (is_wanted || wants_success(signature.pattern))
        record_outcome(signature.pattern, endpoint, false, now);
}

size_t outcomes_read(uint64_t key, struct outcomes out[MAX_OUTCOMES], nanos now)
{
    struct set *set = set_of(key);
    size_t count = 0;
    pthread_mutex_lock(&set->lock);
    size_t way = find_way(set, key);
    for (size_t i = 0; way < WAYS && i < MAX_OUTCOMES; i++) {
        const struct outcomes *each = &set->outcomes[way][i];
        if (each->endpoint && now - each->latest_at <= OUTCOME_TTL)
            out[count++] = *each;
    }
    pthread_mutex_unlock(&set->lock);
    return count;
}
