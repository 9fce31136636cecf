#include "upstream/pool/comparison.h"

#include <math.h>
#include <stdlib.h>

#include "upstream/pool/outcomes.h"

#define MAX_FAILED_URLS 8
#define PEER_RESULT_TTL (10 * SECOND) /* after this, a peer is asked again */
#define COMPARISON_TIMEOUT (5 * MINUTE)
#define RARE_RELAPSES 0.05   /* peers that relapse less often than this count as serving the URL */
#define UNLIKELY_STREAK 1e-5 /* a streak less likely than this is more than bad luck */
#define MIN_PEER_SAMPLES 4   /* needed to judge an endpoint that sometimes serves the URL */
/* Once this many URLs of a pattern fail, a peer may be tested with any URL of the pattern. */
#define MIN_URLS_FOR_PATTERN 3

struct failed_url {
    struct request_signature signature;
    nanos failed_at;
    nanos streak_began_at; /* when this URL first failed in the endpoint's streak */
    unsigned failures[SPAN_COUNT];
    _Atomic uint64_t wanted[SPAN_COUNT]; /* the URL or pattern to send to a peer, or 0 */
};

struct failed_urls {
    struct failed_url items[MAX_FAILED_URLS];
    struct comparison evicted[SPAN_COUNT]; /* the totals of URLs that were evicted from `items` */
};

enum peer_verdict {
    PEERS_UNKNOWN,
    PEERS_FAIL_TOO,
    PEERS_DO_BETTER,
};

struct peer_result {
    enum peer_verdict peers;
    bool is_fresh;
};

struct comparison_params {
    const struct pool *pool;
    const struct endpoint *endpoint;
    enum failure_span span;
    nanos now;
};

/* One peer that serves the URL is enough to blame the endpoint, so that broken backends do not
 * excuse each other. But if the peers fail the URL now and then, the streak must be too long to be
 * chance. */
static enum peer_verdict compare_streak(const struct comparison_params *params,
                                        const struct outcomes *all, size_t count, nanos since)
{
    bool one_serves = false;
    bool one_fails = false;
    double served = 0;
    double relapses = -1; /* the first relapse may be an outage, so it is not counted */
    for (const struct outcomes *peer = all; peer < all + count; peer++) {
        if (peer->endpoint == params->endpoint)
            continue;
        one_serves |= !peer->latest_failed && peer->latest_at >= since;
        one_fails |= peer->latest_failed;
        served += peer->served;
        relapses += peer->relapses;
    }
    if (!one_serves)
        return one_fails ? PEERS_FAIL_TOO : PEERS_UNKNOWN;
    double rate = relapses / served;
    return rate < RARE_RELAPSES || pow(rate, params->endpoint->failure_streak) < UNLIKELY_STREAK
               ? PEERS_DO_BETTER
               : PEERS_FAIL_TOO;
}

static double failure_rate(const struct outcomes *outcomes)
{
    return (double)outcomes->failed / (outcomes->failed + outcomes->served);
}

/* The rule for outliers, applied to one URL or pattern. */
static enum peer_verdict compare_window(const struct comparison_params *params,
                                        const struct outcomes *all, size_t count)
{
    double own_rate = 1;
    for (const struct outcomes *own = all; own < all + count; own++)
        own_rate = own->endpoint == params->endpoint ? failure_rate(own) : own_rate;
    unsigned better = 0;
    unsigned no_better = 0;
    unsigned samples = 0;
    for (const struct outcomes *peer = all; peer < all + count; peer++) {
        if (peer->endpoint == params->endpoint)
            continue;
        if (peer->failed > 0 &&
            failure_rate(peer) * params->pool->config->passive_health.outlier_ratio >= own_rate) {
            no_better++;
        } else if (params->now - peer->latest_at <= PEER_RESULT_TTL) {
            better++;
            samples += peer->served;
        }
    }
    if (no_better > better)
        return PEERS_FAIL_TOO;
    return samples >= (own_rate < 1 ? MIN_PEER_SAMPLES : 1) ? PEERS_DO_BETTER : PEERS_UNKNOWN;
}

static struct peer_result peer_result_for(const struct comparison_params *params, uint64_t key,
                                          nanos since)
{
    struct outcomes all[MAX_OUTCOMES];
    size_t count = outcomes_read(key, all, params->now);
    struct peer_result result = {.peers = params->span == SPAN_STREAK
                                              ? compare_streak(params, all, count, since)
                                              : compare_window(params, all, count)};
    for (size_t i = 0; i < count && result.peers != PEERS_UNKNOWN; i++)
        result.is_fresh |= all[i].endpoint != params->endpoint &&
                           params->now - all[i].latest_at <= PEER_RESULT_TTL;
    return result;
}

/* Adds one URL's failures to `sum`. Returns the URL or pattern that a peer should be given, or 0.
 * Only one failure per pattern is presumed: that of the pattern's last URL in the list, and never
 * that of an evicted URL while another of the pattern stays. */
static uint64_t compare_url(const struct comparison_params *params, const struct failed_url *url,
                            bool is_evicted, struct comparison *sum)
{
    const struct failed_urls *urls = params->endpoint->failed_urls;
    unsigned failures = url->failures[params->span];
    if (failures == 0)
        return 0;
    struct peer_result same = peer_result_for(params, url->signature.url, url->streak_began_at);
    if (same.peers == PEERS_DO_BETTER)
        return 0;
    sum->excused += failures - (same.peers == PEERS_UNKNOWN);
    if (same.peers == PEERS_FAIL_TOO)
        return same.is_fresh ? 0 : url->signature.url;

    unsigned alike = 0;
    bool is_presumed_on = true;
    nanos since = url->streak_began_at;
    for (const struct failed_url *other = urls->items; other < urls->items + MAX_FAILED_URLS;
         other++) {
        if (other->failures[params->span] == 0 ||
            other->signature.pattern != url->signature.pattern)
            continue;
        alike++;
        is_presumed_on &= is_evicted ? other == url : other <= url;
        since = MIN(since, other->streak_began_at);
    }
    struct peer_result similar = peer_result_for(params, url->signature.pattern, since);
    if (similar.peers == PEERS_UNKNOWN && is_presumed_on)
        sum->presumed++;
    else if (similar.peers != PEERS_DO_BETTER)
        sum->excused++;
    if (failures > 1 || alike < MIN_URLS_FOR_PATTERN)
        return url->signature.url;
    return similar.is_fresh ? 0 : url->signature.pattern;
}

struct comparison comparison_make(const struct pool *pool, struct endpoint *endpoint,
                                  enum failure_span span, nanos now)
{
    struct failed_urls *urls = endpoint->failed_urls;
    if (!urls)
        return (struct comparison){0};
    struct comparison sum = urls->evicted[span];
    for (struct failed_url *url = urls->items; url < urls->items + MAX_FAILED_URLS; url++) {
        uint64_t wanted =
            compare_url(&(struct comparison_params){pool, endpoint, span, now}, url, false, &sum);
        url->wanted[span] = wanted;
        if (wanted != 0)
            pool->state->compares_until = now + COMPARISON_TIMEOUT;
    }
    return sum;
}

/* Returns this URL's entry. If there is none, evicts the URL that failed longest ago. */
static struct failed_url *entry_for(const struct pool *pool, struct endpoint *endpoint,
                                    struct request_signature signature, nanos now)
{
    struct failed_urls *urls = endpoint->failed_urls;
    struct failed_url *oldest = urls->items;
    for (struct failed_url *url = urls->items; url < urls->items + MAX_FAILED_URLS; url++) {
        if (url->signature.url == signature.url)
            return url;
        oldest = url->failed_at < oldest->failed_at ? url : oldest;
    }
    for (enum failure_span span = 0; span < SPAN_COUNT; span++) {
        compare_url(&(struct comparison_params){pool, endpoint, span, now}, oldest, true,
                    &urls->evicted[span]);
        oldest->failures[span] = 0;
        oldest->wanted[span] = 0;
    }
    oldest->signature = signature;
    return oldest;
}

void comparison_record_failure(const struct pool *pool, struct endpoint *endpoint,
                               struct request_signature signature, bool is_in_streak, nanos now)
{
    if (endpoint->failed_urls == NULL)
        endpoint->failed_urls = calloc(1, sizeof(struct failed_urls));
    if (endpoint->failed_urls == NULL)
        return;
    struct failed_url *url = entry_for(pool, endpoint, signature, now);
    url->failed_at = now;
    url->failures[SPAN_WINDOW]++;
    if (is_in_streak && url->failures[SPAN_STREAK]++ == 0)
        url->streak_began_at = now;
}

void comparison_reset(struct endpoint *endpoint, enum failure_span span)
{
    struct failed_urls *urls = endpoint->failed_urls;
    if (!urls)
        return;
    urls->evicted[span] = (struct comparison){0};
    for (struct failed_url *url = urls->items; url < urls->items + MAX_FAILED_URLS; url++) {
        url->failures[span] = 0;
        url->wanted[span] = 0;
    }
}

/* Whether some peer's latest try at this URL or pattern failed, and none has served it `since`. */
static bool peers_fail(const struct endpoint *endpoint, uint64_t key, nanos since, nanos now)
{
    struct comparison_params params = {.endpoint = endpoint, .span = SPAN_STREAK, .now = now};
    return peer_result_for(&params, key, since).peers == PEERS_FAIL_TOO;
}

bool comparison_expects_failure(const struct endpoint *endpoint, struct request_signature signature,
                                bool is_alone, nanos now)
{
    const struct failed_urls *urls = endpoint->failed_urls;
    bool has_failed_it = false;
    unsigned alike = 0;
    for (size_t i = 0; urls && i < MAX_FAILED_URLS; i++) {
        const struct failed_url *url = &urls->items[i];
        has_failed_it |= url->failures[SPAN_STREAK] > 0 && url->signature.url == signature.url;
        alike += url->failures[SPAN_STREAK] > 0 && url->signature.pattern == signature.pattern;
    }
    if (is_alone)
        return has_failed_it || alike >= MIN_URLS_FOR_PATTERN;
    return peers_fail(endpoint, signature.url, FOREVER, now) ||
           (alike >= MIN_URLS_FOR_PATTERN && peers_fail(endpoint, signature.pattern, FOREVER, now));
}

bool comparison_fails_everywhere(const struct endpoint *endpoint,
                                 struct request_signature signature, nanos now)
{
    return peers_fail(endpoint, signature.url, now - PEER_RESULT_TTL, now);
}

bool comparison_should_divert(struct endpoint *endpoint, struct request_signature signature)
{
    struct failed_urls *urls = endpoint->failed_urls;
    bool is_taken = false;
    for (size_t i = 0; urls && i < MAX_FAILED_URLS; i++) {
        for (enum failure_span span = 0; span < SPAN_COUNT; span++) {
            _Atomic uint64_t *wanted = &urls->items[i].wanted[span];
            uint64_t key = *wanted;
            if (key == signature.url || key == signature.pattern)
                is_taken |= atomic_compare_exchange_strong(wanted, &key, 0);
        }
    }
    return is_taken;
}
