#include "acme/schedule.h"

#include "base/hash.h"
#include "base/random.h"

/* The shares of a lifetime between which a renewal begins. */
#define EARLIEST_RENEWAL 0.60
#define LATEST_RENEWAL 0.66

#define BACKOFF_JITTER 0.2
#define SHORTEST_WAIT (SECOND / 2)
#define TRIES_IN_A_LIFETIME 24 /* at least, so about 8 between a renewal's start and expiry */
#define ORDERS_IN_A_LIFETIME 8 /* so a stuck order leaves time for two more */
#define MAX_ORDER_AGE DAY
#define CLOCK_TOLERANCE MINUTE

struct backoff {
    nanos first;
    unsigned factor;
    nanos most;
};

static const struct backoff after_outage = {SECOND, 2, 15 * MINUTE};

/* Let's Encrypt allows a name five failed challenges, and one more every 12 minutes. */
static const struct backoff after_refusal = {10 * SECOND, 4, 6 * HOUR};

static nanos from_seconds(time_t seconds)
{
    return MAX(0, MIN(seconds, ACME_LATEST_TIME / SECOND)) * SECOND;
}

struct acme_lifetime acme_lifetime_of(const struct acme_certificate *certificate)
{
    const struct credential *credential = &certificate->credential;
    if (!credential->leaf)
        return (struct acme_lifetime){0};
    return (struct acme_lifetime){
        .from = from_seconds(credential_valid_from(credential)),
        .until = from_seconds(credential_valid_until(credential)),
        .obtained_at = certificate->obtained_at,
        .life_left = certificate->life_left,
        .jitter = hash_bytes(credential_signature(credential)),
    };
}

/* A wait that seems to begin in the future is over: the clock has been set back, and nothing tells
 * how much time has passed. */
static nanos wait_left(nanos since, nanos wait, nanos now)
{
    return wait == 0 || now < since - CLOCK_TOLERANCE ? 0 : MAX(0, since + wait - now);
}

nanos acme_renewal_in(const struct acme_lifetime *lifetime, nanos now)
{
    double share =
        EARLIEST_RENEWAL + (LATEST_RENEWAL - EARLIEST_RENEWAL) * fraction_of(lifetime->jitter);
    nanos span = (nanos)((double)(lifetime->until - lifetime->from) * share);
    /* A clock that is ahead makes every new certificate look due. So that this cannot order one
     * after another, each is kept for half of the life that the authority says it has. */
    nanos kept = wait_left(lifetime->obtained_at, lifetime->life_left / 2, now);
    /* A clock that is behind makes the dates look far off, but still tells the certificate's age.
     */
    nanos by_age = lifetime->obtained_at + (nanos)((double)lifetime->life_left * share) - now;
    nanos by_dates = MIN(span, lifetime->from + span - now);
    return MAX(kept, MIN(by_dates, by_age));
}

nanos acme_backoff_left(const struct acme_progress *progress, const struct acme_site *site,
                        nanos now)
{
    nanos own = progress->settings == site->settings ? progress->wait : 0;
    return wait_left(progress->since, MAX(own, progress->retry_after), now);
}

static nanos lengthen(nanos last, const struct backoff *backoff)
{
    return MAX(backoff->first, MIN(MIN(last, backoff->most) * backoff->factor, backoff->most));
}

void acme_note_start(struct acme_progress *progress, const struct acme_site *site, nanos now)
{
    if (progress->settings != site->settings) {
        progress->outage_delay = progress->refusal_delay = 0;
        progress->settings = site->settings;
    }
    progress->since = now;
    progress->retry_after = 0;
    progress->wait = progress->crash_delay;
    progress->crash_delay = lengthen(progress->crash_delay, &after_outage);
}

void acme_note_advance(struct acme_progress *progress, nanos retry_after, nanos now)
{
    progress->since = now;
    progress->retry_after = retry_after;
    progress->wait = progress->crash_delay = 0;
}

/* Returns whether the type to try next has not failed yet. */
static bool switch_challenge(struct acme_progress *progress, const struct acme_site *site)
{
    enum acme_challenge_type failed = progress->order.challenge.type;
    unsigned other = failed ? site->challenges & ~failed : 0;
    progress->failed_challenges |= failed;
    progress->next_challenge = other ? other : failed;
    return other && !(progress->failed_challenges & other);
}

/* An authority may leave one order in `processing`, or answer for it with a server error, until
 * after the old certificate has expired. One that asks for a long wait is still at work on it. */
static bool is_stuck(const struct acme_order *order, const struct acme_lifetime *lifetime,
                     nanos retry_after, nanos now)
{
    nanos most = MAX_ORDER_AGE;
    if (lifetime->until > 0)
        most = MIN(most, (lifetime->until - lifetime->from) / ORDERS_IN_A_LIFETIME);
    return retry_after <= MINUTE && now - order->placed_at > most;
}

void acme_note_failure(struct acme_progress *progress, const struct acme_site *site,
                       const struct acme_lifetime *lifetime, enum acme_failure failure,
                       nanos retry_after, nanos now, uint64_t random)
{
    acme_note_advance(progress, retry_after, now);
    bool has_fresh_type = failure == ACME_CHALLENGE_FAILED && switch_challenge(progress, site);
    if (failure == ACME_REFUSED || failure == ACME_CHALLENGE_FAILED) {
        progress->order = (struct acme_order){0};
        progress->outage_delay = 0;
    } else if (failure == ACME_OUTAGE && is_stuck(&progress->order, lifetime, retry_after, now)) {
        progress->order = (struct acme_order){0};
    }
    if (has_fresh_type)
        return;

    /* An authority that names the end of its rate limit knows better than the long back-off. */
    bool is_brief = failure == ACME_OUTAGE || (failure == ACME_RATE_LIMITED && retry_after > 0);
    nanos *delay = is_brief ? &progress->outage_delay : &progress->refusal_delay;
    *delay = lengthen(*delay, is_brief ? &after_outage : &after_refusal);
    if (now < lifetime->until) {
        nanos share = (lifetime->until - lifetime->from) / TRIES_IN_A_LIFETIME;
        *delay = MIN(*delay, MAX(SHORTEST_WAIT, share));
    }
    progress->wait = (nanos)((double)*delay * (1 + BACKOFF_JITTER * fraction_of(random)));
}

enum acme_challenge_type acme_choose_challenge(const struct acme_progress *progress,
                                               const struct acme_site *site,
                                               enum acme_challenge_type last_success)
{
    unsigned untried = site->challenges & ~progress->failed_challenges;
    if (progress->failed_challenges && untried)
        return untried & ACME_HTTP_01 ? ACME_HTTP_01 : ACME_TLS_ALPN_01;
    if (progress->next_challenge & site->challenges)
        return progress->next_challenge;
    return last_success & site->challenges ? last_success : site->first_challenge;
}
