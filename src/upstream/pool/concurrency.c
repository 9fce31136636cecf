#include "upstream/pool/concurrency.h"

#include <math.h>
#include <stdlib.h>

#include "base/macros.h"

/* A window of answers ends when it has both this many and this length. */
#define WINDOW_SAMPLES 4
#define WINDOW_TIME (10 * MILLISECOND)

/* A rise is a growth of both the latency and the backlog by this factor. */
#define RISE 1.3

/* Latencies within this factor of each other count as the same. */
#define LEVEL 1.15

/* A backlog counts as growing if it has grown by this factor since the last rise. */
#define GROWTH 1.1

/* A drift is this many steps in one direction, each by this factor. */
#define DRIFT_STEP 1.05
#define DRIFT_STEPS 4

/* A queue gets a limit only once it is at least this long, in each of these measures. */
#define MIN_BACKLOG 8
#define MIN_BACKLOG_AT_SEND 5
#define MIN_LATENCY (100 * MILLISECOND)
#define MIN_EXPECTED_WAIT (300 * MILLISECOND)

/* A shorter queue gets a limit if this many clients in a row give up, after at least this long. */
#define ABANDONED_TO_LIMIT 4
#define MIN_ABANDONED_WAIT (20 * MILLISECOND)

/* The target leaves the backend a queue of this long, or of its base latency if that is longer, so
 * that no slot of it is ever idle. */
#define TARGET_WAIT (100 * MILLISECOND)

#define MIN_LIMIT 2
#define MAX_LIMIT 1000000

/* A limit is confirmed once this many rises or later windows have shown the queue. Until then it
 * expires sooner, so that a false alarm costs little. */
#define WINDOWS_TO_CONFIRM 5
#define MIN_LIFETIME (200 * MILLISECOND)
#define MIN_CONFIRMED_LIFETIME SECOND

/* A backend that works through abandoned requests may show no answers. Clients that give up keep a
 * confirmed limit alive for up to this long after the last answer. */
#define MAX_SILENCE (10 * SECOND)

/* The latency that the limit aims for. It stays well short of the clients' patience. */
static nanos target_of(const struct concurrency *concurrency, nanos patience)
{
    if (concurrency->patience != 0)
        patience = MIN(patience, concurrency->patience);
    double base = concurrency->base_latency;
    double wait = fmin(fmax(base, TARGET_WAIT), ((double)patience - base) / 3);
    return (nanos)(base + fmax(wait, base / 4));
}

nanos concurrency_probe_interval(const struct concurrency *concurrency, nanos patience)
{
    return MAX(target_of(concurrency, patience), (nanos)concurrency->last.latency / 2);
}

void concurrency_drop_limit(struct concurrency *concurrency)
{
    *concurrency = (struct concurrency){0};
}

static void set_limit(struct concurrency *concurrency, double limit)
{
    concurrency->limit = (unsigned)fmin(fmax(round(limit), MIN_LIMIT), MAX_LIMIT);
}

bool concurrency_is_confirmed(const struct concurrency *concurrency)
{
    return concurrency->rises + abs(concurrency->drift) + concurrency->queued_windows >=
           WINDOWS_TO_CONFIRM;
}

static void extend_limit(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    nanos lifetime = concurrency_is_confirmed(concurrency)
                         ? MAX(MIN_CONFIRMED_LIFETIME, 3 * sample->latency)
                         : MAX(MIN_LIFETIME, 2 * sample->latency);
    concurrency->expires_at = MAX(concurrency->expires_at, sample->now + lifetime);
}

/* Whether the backend alone now takes longer than its clients wait. */
static bool is_all_late(const struct concurrency *concurrency)
{
    return concurrency->last.late == 1 && concurrency->last_wait != 0 &&
           concurrency->last.latency >= (double)concurrency->last_wait;
}

/* The backlog at which the latency would be on target, by Little's law. One window may at most
 * double the backlog, and while anyone is being served it may at most halve it. */
static double backlog_for_target(const struct concurrency *concurrency, nanos patience)
{
    double factor = (double)target_of(concurrency, patience) / concurrency->last.latency;
    return concurrency->last.backlog * fmin(fmax(factor, is_all_late(concurrency) ? 0 : 0.5), 2);
}

/* A base latency that was measured behind a queue may itself be too late for the clients. */
static void aim_below_patience(struct concurrency *concurrency)
{
    concurrency->patience = concurrency->last_wait;
    concurrency->base_latency =
        fmin(concurrency->base_latency, 0.5 * (double)concurrency->patience);
}

static void begin_limit(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    if (is_all_late(concurrency))
        aim_below_patience(concurrency);
    concurrency->reference = concurrency->last;
    set_limit(concurrency, backlog_for_target(concurrency, sample->patience));
    extend_limit(concurrency, sample);
}

void concurrency_copy_limit(struct concurrency *concurrency, unsigned limit, nanos base_latency,
                            nanos now)
{
    *concurrency = (struct concurrency){
        .limit = limit,
        .expires_at = now + MAX(MIN_LIFETIME, 4 * base_latency),
        .base_latency = (double)base_latency,
    };
}

/* In a queue an answer overtakes only the few requests that are being served beside it. */
static bool is_in_order(struct answer_window window)
{
    return window.overtaken <= 1 + window.backlog / 6;
}

static void count_rises(struct concurrency *concurrency, unsigned backlog_now)
{
    struct answer_window last = concurrency->last;
    struct answer_window reference = concurrency->reference;
    double slowdown = last.latency / fmax(1, reference.latency);
    double growth = last.backlog / fmax(1, reference.backlog);
    bool has_risen = slowdown >= RISE && growth >= RISE;
    bool has_fallen = slowdown < (concurrency->rises == 0 ? 1 : 1 / RISE);
    /* In a queue the latency grows no faster than the backlog. Until the backend's slots are full,
     * it does not grow at all. */
    bool is_unrelated = has_risen ? slowdown > 2 * growth
                                  : slowdown > RISE * growth || growth > RISE * RISE * slowdown;

    concurrency->is_growing = backlog_now > GROWTH * concurrency->backlog_at_reference;
    if (has_fallen || is_unrelated) {
        concurrency->rises = 0;
        concurrency->base_latency = last.latency;
    } else if (!has_risen) {
        return;
    } else if (is_in_order(last)) {
        concurrency->rises++;
    }
    concurrency->reference = last;
    concurrency->backlog_at_reference = backlog_now;
}

/* Without a queue, answers keep their order only if they all take equally long. */
static void count_drift(struct concurrency *concurrency)
{
    struct answer_window last = concurrency->last;
    if (!is_all_late(concurrency) || last.overtaken > 1 + last.backlog / 100 ||
        concurrency->drift_latency == 0)
        concurrency->drift = 0;
    else if (last.latency >= concurrency->drift_latency * DRIFT_STEP)
        concurrency->drift = MAX(concurrency->drift, 0) + 1;
    else if (last.latency <= concurrency->drift_latency / DRIFT_STEP)
        concurrency->drift = MIN(concurrency->drift, 0) - 1;
    else
        return;
    concurrency->drift_latency = last.latency;
}

static bool is_far_behind(const struct concurrency *concurrency, unsigned backlog_now)
{
    return abs(concurrency->drift) >= DRIFT_STEPS && backlog_now >= 2 * MIN_BACKLOG &&
           concurrency->last.backlog >= MIN_BACKLOG &&
           concurrency->last.latency >= RISE * (double)concurrency->last_wait;
}

/* Whether a request that was sent now would wait for long, if the backend works through a queue. */
static bool expects_long_wait(const struct concurrency *concurrency,
                              const struct concurrency_sample *sample)
{
    struct answer_window last = concurrency->last;
    unsigned backlog_now = sample->backlog_now;
    return backlog_now >= MIN_BACKLOG && last.backlog > 0 &&
           last.latency * backlog_now / last.backlog - concurrency->base_latency >=
               (double)MIN(MIN_EXPECTED_WAIT, sample->patience / 2);
}

/* After a burst, or with clients that each wait for an answer, a queue does not grow. Such a queue
 * needs no limit. */
static bool has_growing_queue(const struct concurrency *concurrency,
                              const struct concurrency_sample *sample)
{
    return concurrency->rises >= sample->rises_needed && concurrency->is_growing &&
           is_in_order(concurrency->last) && concurrency->last.backlog >= MIN_BACKLOG_AT_SEND &&
           concurrency->last.latency >= MIN_LATENCY && expects_long_wait(concurrency, sample);
}

/* Whether requests that joined this backlog, and had this latency, were held up by a queue. */
static bool shows_queue(const struct concurrency *concurrency, double backlog, double latency,
                        nanos patience)
{
    return 2 * backlog >= concurrency->limit &&
           2 * latency >= concurrency->base_latency + (double)target_of(concurrency, patience);
}

/* If the latency is the same at a much smaller or a much larger backlog, then it is not due to a
 * queue. It becomes the new base, which lets the limit grow again. */
static void check_base_latency(struct concurrency *concurrency, nanos patience)
{
    struct answer_window last = concurrency->last;
    struct answer_window reference = concurrency->reference;
    bool is_smaller = last.backlog <= fmax(reference.backlog / (RISE * RISE), MIN_LIMIT);
    bool is_larger = last.backlog >= reference.backlog * RISE * RISE;
    bool is_level = is_smaller ? last.latency * LEVEL >= reference.latency
                               : is_larger && last.latency <= reference.latency * LEVEL;
    bool is_on_target = last.latency <= (double)target_of(concurrency, patience);

    if (is_all_late(concurrency)) {
        aim_below_patience(concurrency);
        if (is_smaller && is_level && concurrency->limit >= last.backlog)
            concurrency->expires_at = 0; /* no limit can make this backend quick enough */
    } else if (last.latency < concurrency->base_latency) {
        concurrency->base_latency = (concurrency->base_latency + last.latency) / 2;
    } else if (is_level && !is_on_target) {
        concurrency->base_latency = last.latency;
        concurrency->patience = 0;
    }
    if (is_on_target || is_smaller || is_larger || last.latency > reference.latency * LEVEL)
        concurrency->reference = last;
}

static void adjust_limit(struct concurrency *concurrency, nanos patience)
{
    struct answer_window last = concurrency->last;
    check_base_latency(concurrency, patience);
    if (!concurrency_is_confirmed(concurrency) && is_in_order(last) &&
        shows_queue(concurrency, last.backlog, last.latency, patience))
        concurrency->queued_windows++;

    double wanted = backlog_for_target(concurrency, patience);
    double limit = concurrency->limit;
    if (wanted > last.backlog)
        set_limit(concurrency, fmax(limit, ceil((limit + wanted) / 2)));
    else
        set_limit(concurrency, (limit + wanted) / 2);
}

/* Returns true if the sample completes a window. */
static bool add_to_window(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    struct answer_window *sums = &concurrency->sums;
    sums->backlog += sample->backlog_at_send;
    sums->latency += (double)MAX(1, sample->latency);
    sums->overtaken += sample->overtaken;
    sums->late += sample->is_late;
    if (++concurrency->samples < WINDOW_SAMPLES || sample->now < concurrency->window_ends_at)
        return false;

    double count = concurrency->samples;
    concurrency->last = (struct answer_window){sums->backlog / count, sums->latency / count,
                                               sums->overtaken / count, sums->late / count};
    *sums = (struct answer_window){0};
    concurrency->samples = 0;
    concurrency->window_ends_at = sample->now + WINDOW_TIME;
    return true;
}

static void follow_answer(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    if (shows_queue(concurrency, sample->backlog_at_send, (double)sample->latency,
                    sample->patience))
        extend_limit(concurrency, sample);
    /* A request that went past the limit came back in time, so those before it were no queue. */
    if (sample->backlog_at_send > concurrency->limit &&
        sample->latency <= target_of(concurrency, sample->patience))
        set_limit(concurrency, 2.0 * concurrency->limit);
    if (add_to_window(concurrency, sample))
        adjust_limit(concurrency, sample->patience);
}

void concurrency_record_answer(struct concurrency *concurrency,
                               const struct concurrency_sample *sample)
{
    concurrency->abandoned = 0;
    concurrency->answered_at = sample->now;
    if (concurrency->limit != 0) {
        follow_answer(concurrency, sample);
        return;
    }

    bool ends_window = add_to_window(concurrency, sample);
    if (ends_window) {
        count_rises(concurrency, sample->backlog_now);
        count_drift(concurrency);
    }
    if (sample->rises_needed == 0)
        return;
    /* What a limited peer no longer takes comes here, so there is no time to gather more evidence.
     */
    if ((ends_window && has_growing_queue(concurrency, sample)) ||
        (ends_window && is_far_behind(concurrency, sample->backlog_now)) ||
        (sample->has_queueing_peer && expects_long_wait(concurrency, sample)))
        begin_limit(concurrency, sample);
}

/* Clients with little patience give up before a queue is long enough to get a limit, and then there
 * may be no more answers to learn from. One rise fewer is enough if the order has been exact. */
static bool cuts_rise_short(const struct concurrency *concurrency,
                            const struct concurrency_sample *sample)
{
    unsigned rises = concurrency->rises + (concurrency->last.overtaken <= 0.5);
    return sample->rises_needed != 0 && rises >= sample->rises_needed &&
           sample->backlog_now > GROWTH * concurrency->backlog_at_reference &&
           sample->latency >= MIN_ABANDONED_WAIT &&
           sample->backlog_at_send >= concurrency->last.backlog &&
           sample->backlog_now >= MIN_BACKLOG &&
           sample->now - concurrency->answered_at <= sample->latency / 2;
}

void concurrency_record_abandonment(struct concurrency *concurrency,
                                    const struct concurrency_sample *sample)
{
    /* A client that waited for much more or less than the queue takes says nothing about it. */
    double waited = (double)sample->latency;
    nanos patience = sample->queued_for + sample->latency;
    bool is_near_latency =
        waited >= concurrency->last.latency && waited <= 3 * concurrency->last.latency;

    concurrency->last_wait = MAX(patience, concurrency->last_wait - concurrency->last_wait / 16);

    if (concurrency->limit == 0) {
        if (is_near_latency && cuts_rise_short(concurrency, sample) &&
            ++concurrency->abandoned >= ABANDONED_TO_LIMIT)
            begin_limit(concurrency, sample);
    } else if (is_near_latency && sample->backlog_now >= concurrency->limit) {
        concurrency->patience = patience;
        /* The answers that still come in time may all be to requests from the front of the backlog.
         */
        double wanted =
            sample->backlog_at_send * (double)target_of(concurrency, sample->patience) / waited;
        if (wanted < sample->backlog_at_send && wanted < concurrency->limit)
            set_limit(concurrency, (concurrency->limit + wanted) / 2);
        if (concurrency_is_confirmed(concurrency) &&
            sample->now - concurrency->answered_at < MAX_SILENCE)
            extend_limit(concurrency, sample);
    }
}
