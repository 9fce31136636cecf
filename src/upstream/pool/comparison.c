#include "upstream/pool/comparison.h"

#include <math.h>
#include <stdlib.h>

#include "upstream/pool/outcomes.h"

#define MOST_FAILED_URLS 8
#define TIME_FRESH (10 * SECOND) /* after which a peer is asked again */
#define TIME_AWAITED (5 * MINUTE)
#define RARE_RELAPSES 0.05    /* peers that relapse less often than this serve the work well */
#define UNLIKELY_STREAK 1e-5  /* the chance below which a streak is more than bad luck */
#define LEAST_PEER_SAMPLES 4  /* to compare with a server that sometimes serves the work */
#define LEAST_URLS_TO_WIDEN 3 /* failing in one pattern, for any URL of it to settle the doubt */

struct failed_url {
    struct work work;
    nanos failed_at;
    nanos streak_began_at; /* its first failure in the server's streak */
    unsigned failures[SPAN_COUNT];
    _Atomic uint64_t sought[SPAN_COUNT]; /* the URL or pattern to send to a peer, or 0 */
};

struct failed_urls {
    struct failed_url items[MOST_FAILED_URLS];
    struct comparison settled[SPAN_COUNT]; /* of the URLs that have had to make room */
};

enum peer_record {
    PEERS_UNKNOWN,
    PEERS_FAIL_TOO,
    PEERS_DO_BETTER,
};

struct evidence {
    enum peer_record peers;
    bool is_fresh;
};

struct inquiry {
    const struct pool *pool;
    const struct endpoint *endpoint;
    enum failure_span span;
    nanos now;
};

/* One peer that serves the work is enough, so that broken backends do not excuse each other. But
 * where the peers fail it now and then, the streak must be too long to be chance. */
static enum peer_record weigh_streak(const struct inquiry *inquiry, const struct outcomes *all,
                                     size_t count, nanos since)
{
    bool one_serves = false;
    bool one_fails = false;
    double served = 0;
    double relapses = -1; /* a single one is an outage, and no habit */
    for (const struct outcomes *peer = all; peer < all + count; peer++) {
        if (peer->endpoint == inquiry->endpoint)
            continue;
        one_serves |= !peer->latest_failed && peer->latest_at >= since;
        one_fails |= peer->latest_failed;
        served += peer->served;
        relapses += peer->relapses;
    }
    if (!one_serves)
        return one_fails ? PEERS_FAIL_TOO : PEERS_UNKNOWN;
    double rate = relapses / served;
    return rate < RARE_RELAPSES || pow(rate, inquiry->endpoint->failure_streak) < UNLIKELY_STREAK
               ? PEERS_DO_BETTER
               : PEERS_FAIL_TOO;
}

static double failure_rate(const struct outcomes *outcomes)
{
    return (double)outcomes->failed / (outcomes->failed + outcomes->served);
}

/* The rule for outliers, applied to one URL or pattern. */
static enum peer_record weigh_window(const struct inquiry *inquiry, const struct outcomes *all,
                                     size_t count)
{
    double own_rate = 1;
    for (const struct outcomes *own = all; own < all + count; own++)
        own_rate = own->endpoint == inquiry->endpoint ? failure_rate(own) : own_rate;
    unsigned better = 0;
    unsigned no_better = 0;
    unsigned samples = 0;
    for (const struct outcomes *peer = all; peer < all + count; peer++) {
        if (peer->endpoint == inquiry->endpoint)
            continue;
        if (peer->failed > 0 &&
            failure_rate(peer) * inquiry->pool->config->passive_health.outlier_ratio >= own_rate) {
            no_better++;
        } else if (inquiry->now - peer->latest_at <= TIME_FRESH) {
            better++;
            samples += peer->served;
        }
    }
    if (no_better > better)
        return PEERS_FAIL_TOO;
    return samples >= (own_rate < 1 ? LEAST_PEER_SAMPLES : 1) ? PEERS_DO_BETTER : PEERS_UNKNOWN;
}

static struct evidence evidence_for(const struct inquiry *inquiry, uint64_t key, nanos since)
{
    struct outcomes all[MOST_OUTCOMES];
    size_t count = outcomes_read(key, all, inquiry->now);
    struct evidence evidence = {.peers = inquiry->span == SPAN_STREAK
                                             ? weigh_streak(inquiry, all, count, since)
                                             : weigh_window(inquiry, all, count)};
    for (size_t i = 0; i < count && evidence.peers != PEERS_UNKNOWN; i++)
        evidence.is_fresh |=
            all[i].endpoint != inquiry->endpoint && inquiry->now - all[i].latest_at <= TIME_FRESH;
    return evidence;
}

/* Adds one URL's failures to `sum`. Returns the URL or pattern that a peer should be given, or 0.
 * Of the URLs of one pattern, only the last in the list is presumed on, and none that is leaving
 * while another stays. */
static uint64_t compare_url(const struct inquiry *inquiry, const struct failed_url *url,
                            bool is_leaving, struct comparison *sum)
{
    const struct failed_urls *urls = inquiry->endpoint->failed_urls;
    unsigned failures = url->failures[inquiry->span];
    if (failures == 0)
        return 0;
    struct evidence same = evidence_for(inquiry, url->work.url, url->streak_began_at);
    if (same.peers == PEERS_DO_BETTER)
        return 0;
    sum->excused += failures - (same.peers == PEERS_UNKNOWN);
    if (same.peers == PEERS_FAIL_TOO)
        return same.is_fresh ? 0 : url->work.url;

    unsigned alike = 0;
    bool is_presumed_on = true;
    nanos since = url->streak_began_at;
    for (const struct failed_url *other = urls->items; other < urls->items + MOST_FAILED_URLS;
         other++) {
        if (other->failures[inquiry->span] == 0 || other->work.pattern != url->work.pattern)
            continue;
        alike++;
        is_presumed_on &= is_leaving ? other == url : other <= url;
        since = MIN(since, other->streak_began_at);
    }
    struct evidence similar = evidence_for(inquiry, url->work.pattern, since);
    if (similar.peers == PEERS_UNKNOWN && is_presumed_on)
        sum->presumed++;
    else if (similar.peers != PEERS_DO_BETTER)
        sum->excused++;
    if (failures > 1 || alike < LEAST_URLS_TO_WIDEN)
        return url->work.url;
    return similar.is_fresh ? 0 : url->work.pattern;
}

struct comparison comparison_make(const struct pool *pool, struct endpoint *endpoint,
                                  enum failure_span span, nanos now)
{
    struct failed_urls *urls = endpoint->failed_urls;
    if (!urls)
        return (struct comparison){0};
    struct comparison sum = urls->settled[span];
    for (struct failed_url *url = urls->items; url < urls->items + MOST_FAILED_URLS; url++) {
        uint64_t sought =
            compare_url(&(struct inquiry){pool, endpoint, span, now}, url, false, &sum);
        url->sought[span] = sought;
        if (sought != 0)
            pool->state->compares_until = now + TIME_AWAITED;
    }
    return sum;
}

/* The entry of this URL. If it has none, the one that failed longest ago is settled and reused. */
static struct failed_url *entry_for(const struct pool *pool, struct endpoint *endpoint,
                                    struct work work, nanos now)
{
    struct failed_urls *urls = endpoint->failed_urls;
    struct failed_url *oldest = urls->items;
    for (struct failed_url *url = urls->items; url < urls->items + MOST_FAILED_URLS; url++) {
        if (url->work.url == work.url)
            return url;
        oldest = url->failed_at < oldest->failed_at ? url : oldest;
    }
    for (enum failure_span span = 0; span < SPAN_COUNT; span++) {
        compare_url(&(struct inquiry){pool, endpoint, span, now}, oldest, true,
                    &urls->settled[span]);
        oldest->failures[span] = 0;
        oldest->sought[span] = 0;
    }
    oldest->work = work;
    return oldest;
}

void comparison_note_failure(const struct pool *pool, struct endpoint *endpoint, struct work work,
                             bool is_in_streak, nanos now)
{
    if (endpoint->failed_urls == NULL)
        endpoint->failed_urls = calloc(1, sizeof(struct failed_urls));
    if (endpoint->failed_urls == NULL)
        return;
    struct failed_url *url = entry_for(pool, endpoint, work, now);
    url->failed_at = now;
    url->failures[SPAN_WINDOW]++;
    if (is_in_streak && url->failures[SPAN_STREAK]++ == 0)
        url->streak_began_at = now;
}

void comparison_restart(struct endpoint *endpoint, enum failure_span span)
{
    struct failed_urls *urls = endpoint->failed_urls;
    if (!urls)
        return;
    urls->settled[span] = (struct comparison){0};
    for (struct failed_url *url = urls->items; url < urls->items + MOST_FAILED_URLS; url++) {
        url->failures[span] = 0;
        url->sought[span] = 0;
    }
}

/* Whether some peer's latest try at this URL or pattern failed, and none has served it `since`. */
static bool peers_fail(const struct endpoint *endpoint, uint64_t key, nanos since, nanos now)
{
    struct inquiry inquiry = {.endpoint = endpoint, .span = SPAN_STREAK, .now = now};
    return evidence_for(&inquiry, key, since).peers == PEERS_FAIL_TOO;
}

bool comparison_expects_failure(const struct endpoint *endpoint, struct work work, bool is_alone,
                                nanos now)
{
    const struct failed_urls *urls = endpoint->failed_urls;
    bool has_failed_it = false;
    unsigned alike = 0;
    for (size_t i = 0; urls && i < MOST_FAILED_URLS; i++) {
        const struct failed_url *url = &urls->items[i];
        has_failed_it |= url->failures[SPAN_STREAK] > 0 && url->work.url == work.url;
        alike += url->failures[SPAN_STREAK] > 0 && url->work.pattern == work.pattern;
    }
    if (is_alone)
        return has_failed_it || alike >= LEAST_URLS_TO_WIDEN;
    return peers_fail(endpoint, work.url, FOREVER, now) ||
           (alike >= LEAST_URLS_TO_WIDEN && peers_fail(endpoint, work.pattern, FOREVER, now));
}

bool comparison_fails_everywhere(const struct endpoint *endpoint, struct work work, nanos now)
{
    return peers_fail(endpoint, work.url, now - TIME_FRESH, now);
}

bool comparison_takes(struct endpoint *endpoint, struct work work)
{
    struct failed_urls *urls = endpoint->failed_urls;
    bool is_taken = false;
    for (size_t i = 0; urls && i < MOST_FAILED_URLS; i++) {
        for (enum failure_span span = 0; span < SPAN_COUNT; span++) {
            _Atomic uint64_t *sought = &urls->items[i].sought[span];
            uint64_t key = *sought;
            if (key == work.url || key == work.pattern)
                is_taken |= atomic_compare_exchange_strong(sought, &key, 0);
        }
    }
    return is_taken;
}
