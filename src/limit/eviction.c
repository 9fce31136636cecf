#include "limit/eviction.h"

#include <stdlib.h>

#include "base/macros.h"
#include "limit/client_key.h"

/* A browser opens up to six connections to a site. */
#define FEW_CONNECTIONS 8

static bool is_new(const struct eviction_candidate *candidate)
{
    return candidate->waiting_for == WAITING_FOR_CPU ||
           candidate->waiting_for == WAITING_FOR_HANDSHAKE ||
           candidate->waiting_for == WAITING_FOR_FIRST_HEAD;
}

static bool is_kept_alive(const struct eviction_candidate *candidate)
{
    return candidate->waiting_for == WAITING_FOR_LATER_HEAD ||
           candidate->waiting_for == WAITING_FOR_SECOND_REQUEST ||
           candidate->waiting_for == WAITING_FOR_LATER_REQUEST;
}

static nanos grace_of(const struct eviction_candidate *candidate)
{
    if (candidate->is_uncontested && candidate->waiting_for != WAITING_FOR_CLOSE)
        return EVICTION_LONG_GRACE;
    switch (candidate->waiting_for) {
    case WAITING_FOR_CPU:
        return EVICTION_LONG_GRACE;
    case WAITING_FOR_SECOND_REQUEST:
    case WAITING_FOR_CLOSE:
        return EVICTION_SHORT_GRACE;
    default:
        return EVICTION_GRACE;
    }
}

static int by_client_then_longest_wait(const void *first, const void *second)
{
    const struct eviction_candidate *a = first;
    const struct eviction_candidate *b = second;
    int order = COMPARE(client_key_of(&a->client), client_key_of(&b->client));
    return order != 0 ? order : COMPARE(b->waited, a->waited);
}

static int by_highest_rank_then_longest_wait(const void *first, const void *second)
{
    const struct eviction_candidate *a = first;
    const struct eviction_candidate *b = second;
    return a->rank != b->rank ? COMPARE(b->rank, a->rank) : COMPARE(b->waited, a->waited);
}

static int by_largest_client(const void *first, const void *second)
{
    const struct eviction_candidate *a = first;
    const struct eviction_candidate *b = second;
    return COMPARE(b->client_total, a->client_total);
}

/* Decides which of one client's connections are overdue. An address may hide both a flood and real
 * users, so those that have made a request are spared while they are the minority. A queued
 * handshake is held up by the proxy, so it is overdue only if the client also stalls others, and
 * another client needs the room. */
static void judge_client(struct eviction_candidate *own, size_t count)
{
    size_t new_count = 0;
    bool has_stalled = false;
    for (struct eviction_candidate *each = own; each < own + count; each++) {
        each->is_overdue = each->waited >= grace_of(each);
        new_count += is_new(each);
        has_stalled |= each->is_overdue && is_new(each) && each->waiting_for != WAITING_FOR_CPU;
    }
    for (struct eviction_candidate *each = own; each < own + count; each++) {
        each->client_total = count;
        each->is_spared = is_kept_alive(each) && new_count > count / 2;
        bool is_excused =
            each->waiting_for == WAITING_FOR_CPU && (!has_stalled || each->is_uncontested);
        each->is_overdue &= !each->is_spared && !is_excused;
    }
}

/* A connection's rank is how many its client will have left when its turn comes, so evicting by
 * rank levels the largest clients down. A small client that is merely slow has the lowest rank,
 * since it would lose a request where an idle connection loses nothing. */
static void rank_unused(struct eviction_candidate *own, size_t count)
{
    judge_client(own, count);
    size_t overdue_rank = count;
    size_t other_rank = 0;
    for (size_t i = 0; i < count; i++)
        other_rank += !own[i].is_overdue;
    for (struct eviction_candidate *each = own; each < own + count; each++) {
        each->rank = each->is_overdue ? overdue_rank-- : other_rank--;
        if (count <= FEW_CONNECTIONS &&
            (is_new(each) || each->waiting_for == WAITING_FOR_LATER_HEAD) &&
            each->waited < EVICTION_LONG_GRACE)
            each->rank = 0;
    }
}

/* The newest requests go first, since one that has already taken long may be a long poll. */
static void rank_in_use(struct eviction_candidate *own, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        own[i].client_total = count;
        own[i].rank = i + 1;
    }
}

static void rank_each_client(struct eviction_candidate *candidates, size_t count,
                             void (*rank)(struct eviction_candidate *own, size_t count))
{
    qsort(candidates, count, sizeof *candidates, by_client_then_longest_wait);
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint64_t client = client_key_of(&candidates[first].client);
        while (end < count && client_key_of(&candidates[end].client) == client)
            end++;
        rank(&candidates[first], end - first);
    }
}

/* A client is spared if clients of more than twice its size hold a quarter of the candidates. Even
 * if theirs are still in their grace period, they will soon make enough room. */
static void spare_small_clients(struct eviction_candidate *candidates, size_t count)
{
    qsort(candidates, count, sizeof *candidates, by_largest_client);
    unsigned large = candidates[(count - 1) / 4].client_total;
    for (size_t i = 0; i < count; i++)
        candidates[i].is_spared |= candidates[i].client_total * 2 < large;
}

static void swap(struct eviction_candidate *a, struct eviction_candidate *b)
{
    struct eviction_candidate first = *a;
    *a = *b;
    *b = first;
}

static void choose(struct eviction_candidate *candidates, size_t index, size_t *chosen,
                   enum eviction_verdict verdict)
{
    candidates[index].verdict = verdict;
    swap(&candidates[index], &candidates[(*chosen)++]);
}

static size_t choose_unused(struct eviction_candidate *candidates, size_t count, size_t wanted)
{
    if (count == 0 || wanted == 0)
        return 0;
    rank_each_client(candidates, count, rank_unused);
    spare_small_clients(candidates, count);
    qsort(candidates, count, sizeof *candidates, by_highest_rank_then_longest_wait);
    size_t chosen = 0;
    for (size_t i = 0; i < count && chosen < wanted; i++) {
        if (candidates[i].is_overdue && !candidates[i].is_spared)
            choose(candidates, i, &chosen, EVICTION_CLOSE_NOW);
    }
    if (chosen == wanted)
        return chosen;
    qsort(candidates + chosen, count - chosen, sizeof *candidates,
          by_highest_rank_then_longest_wait);
    for (size_t i = chosen; i < count && chosen < wanted; i++) {
        if (is_kept_alive(&candidates[i]) && !candidates[i].is_spared &&
            !candidates[i].is_uncontested)
            choose(candidates, i, &chosen, EVICTION_CLOSE_AFTER_RESPONSE);
    }
    return chosen;
}

void eviction_mark_uncontested(struct eviction_candidate *candidates, size_t count,
                               const struct ip *client)
{
    for (size_t i = 0; i < count; i++)
        candidates[i].is_uncontested =
            client_key_of(&candidates[i].client) == client_key_of(client);
}

/* A client that sends each request as soon as the last is answered is hardly ever seen idle. It
 * loses keep-alive, but only if it has more connections in use than all clients have unused. */
size_t eviction_choose(struct eviction_candidate *candidates, size_t count, size_t wanted)
{
    size_t unused = 0;
    for (size_t i = 0; i < count; i++) {
        candidates[i].verdict = EVICTION_KEEP;
        if (candidates[i].waiting_for != WAITING_FOR_RESPONSE)
            swap(&candidates[i], &candidates[unused++]);
    }
    size_t chosen = choose_unused(candidates, unused, wanted);
    if (chosen == wanted || unused == count)
        return chosen;
    rank_each_client(candidates + unused, count - unused, rank_in_use);
    qsort(candidates + unused, count - unused, sizeof *candidates,
          by_highest_rank_then_longest_wait);
    for (size_t i = unused; i < count && chosen < wanted; i++) {
        if (candidates[i].client_total > MAX(unused, FEW_CONNECTIONS) &&
            !candidates[i].is_uncontested)
            choose(candidates, i, &chosen, EVICTION_CLOSE_AFTER_RESPONSE);
    }
    return chosen;
}
