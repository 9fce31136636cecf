#include "upstream/pool/concurrency.h"

#include <math.h>

#include "base/macros.h"

/* A window of answers ends when it has both this many and this length. */
#define WINDOW_SAMPLES 4
#define WINDOW_TIME (10 * MILLISECOND)

/* A queue gets a limit only once it is at least this long, in each of these measures. */
#define MIN_BACKLOG 8
#define MIN_BACKLOG_AT_SEND 5
#define MIN_LATENCY (100 * MILLISECOND)
#define MIN_EXPECTED_WAIT (300 * MILLISECOND)

/* A shorter queue gets a limit if this many clients in a row give up, or this part of the backlog.
 */
#define MIN_ABANDONED 4
#define ABANDONED_PART 10
#define MIN_ABANDONED_WAIT (20 * MILLISECOND)

/* The target leaves the backend a queue of this long, or of its base latency if that is longer, so
 * that no slot of it is ever idle. */
#define TARGET_WAIT (100 * MILLISECOND)

/* Latencies within this factor of each other count as the same. */
#define LEVEL 1.15

#define MIN_LIMIT 2
#define MAX_LIMIT 1000000

/* A trial is passed after this many windows on target, with a latency that has fallen by this
 * factor. It fails if the rate of answers falls to this share of what it was, or if the latency
 * goes on rising. */
#define WINDOWS_TO_PASS 2
#define FALL 1.3
#define FAILING_RATE 0.5
#define TIME_BETWEEN_TRIALS (2 * SECOND)

#define MIN_TRIAL_LIFETIME (200 * MILLISECOND)
#define MIN_LIFETIME SECOND
#define MAX_LIFETIME (10 * SECOND)

/* The latency that the limit aims for. It stays well short of the clients' patience. */
static double target_of(const struct concurrency *concurrency, nanos patience)
{
    if (concurrency->patience != 0)
        patience = MIN(patience, concurrency->patience);
    double base = concurrency->base_latency;
    double wait = fmin(fmax(base, TARGET_WAIT), ((double)patience - base) / 3);
    return base + fmax(wait, base / 4);
}

nanos concurrency_probe_interval(const struct concurrency *concurrency, nanos patience)
{
    return (nanos)fmax(target_of(concurrency, patience), concurrency->last.latency / 2);
}

/* Whether the backend alone now takes longer than its clients wait. */
static bool is_all_late(const struct concurrency *concurrency)
{
    return concurrency->last.late == 1 && concurrency->last_wait != 0 &&
           concurrency->last.latency >= (double)concurrency->last_wait;
}

static void set_limit(struct concurrency *concurrency, double limit)
{
    concurrency->limit = (unsigned)fmin(fmax(round(limit), MIN_LIMIT), MAX_LIMIT);
}

/* A trial expires soon, unless that would release a queue of clients onto the backend at once. */
static void extend_limit(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    nanos lifetime = concurrency->stage == LIMIT_PROVEN || sample->queued_for > 0
                         ? MAX(MIN_LIFETIME, 3 * sample->latency)
                         : MAX(MIN_TRIAL_LIFETIME, 2 * sample->latency);
    concurrency->expires_at =
        MAX(concurrency->expires_at, sample->now + MIN(lifetime, MAX_LIFETIME));
}

/* The backlog at which the latency would be on target, by Little's law. One window may at most
 * double the backlog, and while anyone is being served it may at most halve it. */
static double backlog_for_target(struct concurrency *concurrency, nanos patience)
{
    /* A base latency that was measured behind a queue may itself be too late for the clients. */
    if (is_all_late(concurrency)) {
        concurrency->patience = concurrency->last_wait;
        concurrency->base_latency =
            fmin(concurrency->base_latency, (double)concurrency->patience / 2);
    }
    double factor = target_of(concurrency, patience) / concurrency->last.latency;
    return concurrency->last.backlog * fmin(fmax(factor, is_all_late(concurrency) ? 0 : 0.5), 2);
}

static void begin_trial(struct concurrency *concurrency, enum limit_stage stage,
                        const struct concurrency_sample *sample)
{
    concurrency->stage = stage;
    concurrency->began_at = sample->now;
    concurrency->base_latency = concurrency->signs.base_latency;
    concurrency->rate_before = concurrency->last.backlog / concurrency->last.latency;
    concurrency->peak_latency = concurrency->last.latency;
    concurrency->passed = 0;
    concurrency->failing_latency = 0;
    concurrency->reference = (struct answer_window){0};
    set_limit(concurrency, backlog_for_target(concurrency, sample->patience));
    extend_limit(concurrency, sample);
}

void concurrency_copy_limit(struct concurrency *concurrency, unsigned limit, nanos base_latency,
                            nanos now)
{
    *concurrency = (struct concurrency){
        .stage = LIMIT_HOLDS,
        .limit = limit,
        .began_at = now,
        .peak_latency = INFINITY, /* the peer has shown that a limit helps */
        .expires_at = now + MIN(MAX(MIN_TRIAL_LIFETIME, 4 * base_latency), MAX_LIFETIME),
        .base_latency = (double)base_latency,
    };
}

void concurrency_drop_limit(struct concurrency *concurrency)
{
    /* A trial may have changed nothing, so the signs of a queue still stand. */
    if (concurrency->stage == LIMIT_PROVEN)
        concurrency->signs = (struct queue_signs){0};
    concurrency->stage = LIMIT_NONE;
    concurrency->limit = 0;
    concurrency->expires_at = concurrency->patience = 0;
}

/* Whether requests that joined this backlog, and had this latency, were held up by a queue. */
static bool shows_queue(const struct concurrency *concurrency, double backlog, double latency,
                        nanos patience)
{
    return 2 * backlog >= concurrency->limit &&
           2 * latency >= concurrency->base_latency + target_of(concurrency, patience);
}

/* A backend that has a queue keeps its rate of answers under a limit, and its latency falls. One
 * that is merely slow keeps its latency, and its rate falls. While other daemons that share the
 * backend are still finding their own limits, both may seem true, so the latency is given time to
 * fall. */
static void judge_trial(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    struct answer_window last = concurrency->last;
    if (last.latency <= LEVEL * target_of(concurrency, sample->patience)) {
        concurrency->passed +=
            last.latency * FALL <= concurrency->peak_latency &&
            shows_queue(concurrency, last.backlog, last.latency, sample->patience);
        if (concurrency->passed == WINDOWS_TO_PASS)
            concurrency->stage = LIMIT_PROVEN;
        concurrency->failing_latency = 0;
        return;
    }
    if (last.backlog / last.latency >= FAILING_RATE * concurrency->rate_before &&
        last.latency <= LEVEL * concurrency->peak_latency)
        return;

    if (concurrency->failing_latency == 0 || last.latency * LEVEL < concurrency->failing_latency) {
        concurrency->failing_latency = last.latency;
        concurrency->failing_at = sample->now;
    } else if ((double)(sample->now - concurrency->failing_at) >= last.latency / 2) {
        concurrency_drop_limit(concurrency);
        concurrency->next_trial_at = sample->now + TIME_BETWEEN_TRIALS;
    }
}

/* If a much smaller backlog has not brought the latency down, then the backend itself has slowed.
 * That latency becomes the new base, which lets the limit grow again. */
static void follow_base_latency(struct concurrency *concurrency, nanos patience)
{
    struct answer_window last = concurrency->last;
    struct answer_window reference = concurrency->reference;
    bool is_smaller = last.backlog <= fmax(0.6 * reference.backlog, MIN_LIMIT);
    bool is_on_target = last.latency <= target_of(concurrency, patience);
    bool has_slowed = concurrency->stage == LIMIT_PROVEN && !is_on_target && is_smaller &&
                      reference.latency > 0 && last.latency * LEVEL >= reference.latency;

    if (has_slowed && is_all_late(concurrency)) {
        concurrency_drop_limit(concurrency); /* no limit can make this backend quick enough */
    } else if (has_slowed) {
        concurrency->base_latency = last.latency;
        concurrency->patience = 0;
    } else if (last.latency < concurrency->base_latency) {
        concurrency->base_latency = (concurrency->base_latency + last.latency) / 2;
    }
    if (is_on_target || is_smaller || last.latency > reference.latency * LEVEL)
        concurrency->reference = last;
}

static void adjust_limit(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    if (concurrency->last.limited < 1)
        concurrency->peak_latency = fmax(concurrency->peak_latency, concurrency->last.latency);
    else if (concurrency->stage != LIMIT_PROVEN)
        judge_trial(concurrency, sample);
    if (concurrency->last.limited == 1 && concurrency->stage != LIMIT_NONE)
        follow_base_latency(concurrency, sample->patience);
    if (concurrency->stage == LIMIT_NONE)
        return;

    double wanted = backlog_for_target(concurrency, sample->patience);
    double limit = concurrency->limit;
    if (wanted > concurrency->last.backlog)
        set_limit(concurrency, fmax(limit, ceil((limit + wanted) / 2)));
    else
        set_limit(concurrency, (limit + wanted) / 2);
}

static bool was_limited(const struct concurrency *concurrency,
                        const struct concurrency_sample *sample)
{
    return concurrency->stage != LIMIT_NONE &&
           sample->now - sample->latency >= concurrency->began_at &&
           (concurrency->stage != LIMIT_STEERS ||
            sample->backlog_at_send <= 2 * concurrency->limit);
}

/* Returns true if the sample completes a window. */
static bool add_to_window(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    struct answer_window *sums = &concurrency->sums;
    sums->backlog += sample->backlog_at_send;
    sums->latency += (double)MAX(1, sample->latency);
    sums->overtaken += sample->overtaken;
    sums->late += sample->is_late;
    sums->limited += was_limited(concurrency, sample);
    if (++concurrency->samples < WINDOW_SAMPLES || sample->now < concurrency->window_ends_at)
        return false;

    double count = concurrency->samples;
    concurrency->last =
        (struct answer_window){sums->backlog / count, sums->latency / count,
                               sums->overtaken / count, sums->late / count, sums->limited / count};
    *sums = (struct answer_window){0};
    concurrency->samples = 0;
    concurrency->window_ends_at = sample->now + WINDOW_TIME;
    return true;
}

/* Whether a request that was sent now would wait for long, if the backend works through a queue. */
static bool expects_long_wait(const struct concurrency *concurrency,
                              const struct concurrency_sample *sample)
{
    struct answer_window last = concurrency->last;
    return sample->load.backlog >= MIN_BACKLOG && last.backlog > 0 &&
           last.latency * sample->load.backlog / last.backlog - concurrency->signs.base_latency >=
               (double)MIN(MIN_EXPECTED_WAIT, sample->patience / 2);
}

/* The stage of trial that the signs call for. A queue that grows slowly leaves time to wait for
 * clients to give up, and may be no queue at all, so it makes nobody wait. */
static enum limit_stage stage_called_for(const struct concurrency *concurrency, bool ends_window,
                                         const struct concurrency_sample *sample)
{
    const struct queue_signs *signs = &concurrency->signs;
    struct answer_window last = concurrency->last;
    if (queue_signs_show_drift(signs) && sample->load.backlog >= 2 * MIN_BACKLOG &&
        last.backlog >= MIN_BACKLOG)
        return LIMIT_HOLDS;

    /* What a limited peer no longer takes comes here, so there is no time for more evidence. */
    bool has_queue = sample->peer_stage != LIMIT_NONE ||
                     (ends_window && queue_signs_show_growth(signs, last) &&
                      last.backlog >= MIN_BACKLOG_AT_SEND && last.latency >= MIN_LATENCY);
    if (!has_queue || (sample->now < concurrency->next_trial_at && !sample->has_proven_peer) ||
        !expects_long_wait(concurrency, sample))
        return LIMIT_NONE;
    return sample->has_proven_peer || sample->peer_stage == LIMIT_HOLDS ||
                   queue_signs_show_surge(signs, sample->load)
               ? LIMIT_HOLDS
               : LIMIT_STEERS;
}

static void follow_answer(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    double latency = (double)sample->latency;
    bool was_sent_before = sample->now - sample->latency < concurrency->began_at;
    bool is_needed = sample->queued_for > 0 ? 2 * sample->backlog_at_send >= concurrency->limit
                                            : shows_queue(concurrency, sample->backlog_at_send,
                                                          latency, sample->patience);
    if (is_needed && (was_sent_before || was_limited(concurrency, sample)))
        extend_limit(concurrency, sample);

    /* A request that went past the limit came back in time, so those before it were no queue. */
    if (sample->backlog_at_send > concurrency->limit &&
        latency <= target_of(concurrency, sample->patience))
        set_limit(concurrency, 2.0 * concurrency->limit);
}

void concurrency_record_answer(struct concurrency *concurrency,
                               const struct concurrency_sample *sample)
{
    if (!sample->is_late)
        concurrency->abandoned = 0;
    concurrency->answered_at = sample->now;
    bool ends_window = add_to_window(concurrency, sample);
    if (concurrency->stage != LIMIT_NONE) {
        follow_answer(concurrency, sample);
        if (ends_window)
            adjust_limit(concurrency, sample);
    }
    if (ends_window && concurrency->stage != LIMIT_PROVEN)
        queue_signs_add(&concurrency->signs, concurrency->last, sample->load,
                        is_all_late(concurrency));
    if (concurrency->stage >= LIMIT_HOLDS || !(ends_window || sample->peer_stage != LIMIT_NONE))
        return;

    enum limit_stage stage = stage_called_for(concurrency, ends_window, sample);
    if (stage > concurrency->stage)
        begin_trial(concurrency, stage, sample);
}

/* Whether the latency has just climbed past the clients' patience. There may then be no more
 * answers to learn from. */
static bool cuts_rise_short(const struct concurrency *concurrency,
                            const struct concurrency_sample *sample)
{
    return queue_signs_suggest_growth(&concurrency->signs, concurrency->last,
                                      sample->load.backlog) &&
           sample->latency >= MIN_ABANDONED_WAIT && sample->load.backlog >= MIN_BACKLOG &&
           sample->backlog_at_send >= concurrency->last.backlog &&
           sample->now - concurrency->answered_at <= sample->latency / 2;
}

/* The answers that still come in time may all be to requests from the front of the backlog, or
 * there may be none while the backend works through abandoned ones. So a client that gives up also
 * lowers the limit, and keeps it alive. */
static void follow_abandonment(struct concurrency *concurrency,
                               const struct concurrency_sample *sample)
{
    concurrency->patience = sample->queued_for + sample->latency;
    double factor = target_of(concurrency, sample->patience) / (double)sample->latency;
    double wanted = sample->backlog_at_send * factor;
    if (factor < 1 && wanted < concurrency->limit)
        set_limit(concurrency, (concurrency->limit + wanted) / 2);

    if (concurrency->stage >= LIMIT_HOLDS && sample->now - concurrency->answered_at < MAX_LIFETIME)
        extend_limit(concurrency, sample);
}

void concurrency_record_abandonment(struct concurrency *concurrency,
                                    const struct concurrency_sample *sample)
{
    concurrency->last_wait = MAX(sample->queued_for + sample->latency,
                                 concurrency->last_wait - concurrency->last_wait / 16);
    /* A client that waited for much more or less than the queue takes says nothing about it. */
    double waited = (double)sample->latency;
    if (waited * FALL < concurrency->last.latency || waited > 3 * concurrency->last.latency)
        return;

    if (concurrency->stage < LIMIT_HOLDS && cuts_rise_short(concurrency, sample) &&
        ++concurrency->abandoned >= MAX(MIN_ABANDONED, sample->load.backlog / ABANDONED_PART))
        begin_trial(concurrency, LIMIT_HOLDS, sample);
    if (concurrency->stage != LIMIT_NONE && sample->load.backlog >= concurrency->limit &&
        waited >= concurrency->last.latency)
        follow_abandonment(concurrency, sample);
}
