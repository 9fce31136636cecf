#include "upstream/pool/concurrency.h"

#include <math.h>

#include "base/macros.h"

/* A window of answers ends when it has both this many and this length. */
#define WINDOW_SAMPLES 4
#define WINDOW_TIME (10 * MILLISECOND)

/* A rise is a growth of both the latency and the backlog by this factor. */
#define RISE 1.3
#define RISES_TO_LIMIT 2

/* A backlog counts as growing if it has grown by this factor since the last rise. */
#define GROWTH 1.1

/* A queue gets a limit only once it is at least this long, in each of these measures. */
#define MIN_BACKLOG 8
#define MIN_BACKLOG_AT_SEND 5
#define MIN_LATENCY (100 * MILLISECOND)
#define MIN_EXPECTED_WAIT (300 * MILLISECOND)

/* Clients that give up this many times in a row, after at least this long, stand in for a rise. */
#define ABANDONED_TO_LIMIT 4
#define MIN_ABANDONED_WAIT (20 * MILLISECOND)

/* The target leaves the backend a queue of this long, or of its base latency if that is longer, so
 * that no slot of it is ever idle. */
#define TARGET_WAIT (100 * MILLISECOND)

#define MIN_LIMIT 2
#define MAX_LIMIT 1000000
#define MIN_LIFETIME SECOND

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

static void extend_limit(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    concurrency->expires_at = sample->now + MAX(MIN_LIFETIME, 3 * sample->latency);
}

/* The backlog at which the latency would be on target, by Little's law. One window may at most
 * halve or double the backlog. */
static double backlog_for_target(const struct concurrency *concurrency, nanos patience)
{
    double factor = (double)target_of(concurrency, patience) / concurrency->last.latency;
    return concurrency->last.backlog * fmin(fmax(factor, 0.5), 2);
}

static void begin_limit(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    concurrency->reference = concurrency->last;
    set_limit(concurrency, backlog_for_target(concurrency, sample->patience));
    extend_limit(concurrency, sample);
}

static void set_reference(struct concurrency *concurrency, unsigned backlog_now)
{
    concurrency->reference = concurrency->last;
    concurrency->backlog_at_reference = backlog_now;
}

static void count_rises(struct concurrency *concurrency, unsigned backlog_now)
{
    struct load_point last = concurrency->last;
    struct load_point reference = concurrency->reference;
    double slowdown = last.latency / fmax(1, reference.latency);
    double growth = last.backlog / fmax(1, reference.backlog);

    /* In a queue, the latency cannot grow much faster than the backlog. */
    if (reference.latency > 0 && slowdown >= RISE && growth >= RISE && slowdown <= 2 * growth) {
        concurrency->rises++;
        set_reference(concurrency, backlog_now);
        return;
    }

    /* Until its slots are full, a backend's latency stays level as the backlog grows. */
    bool has_fallen = slowdown < (concurrency->rises == 0 ? 1 : 1 / RISE);
    if (has_fallen || slowdown > RISE * growth || growth > RISE * RISE * slowdown) {
        concurrency->rises = 0;
        concurrency->base_latency = last.latency;
        set_reference(concurrency, backlog_now);
    }
}

/* Whether a request that was sent now would wait for long, if the backend works through a queue. */
static bool expects_long_wait(const struct concurrency *concurrency, unsigned backlog_now)
{
    struct load_point last = concurrency->last;
    return backlog_now >= MIN_BACKLOG && last.backlog > 0 &&
           last.latency * backlog_now / last.backlog - concurrency->base_latency >=
               MIN_EXPECTED_WAIT;
}

/* After a burst, or with clients that each wait for an answer, the queue does not grow. Such a
 * queue needs no limit. */
static void look_for_queue(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    bool is_growing = sample->backlog_now > GROWTH * concurrency->backlog_at_reference;
    count_rises(concurrency, sample->backlog_now);
    if (is_growing && concurrency->rises >= RISES_TO_LIMIT &&
        concurrency->last.backlog >= MIN_BACKLOG_AT_SEND &&
        concurrency->last.latency >= MIN_LATENCY &&
        expects_long_wait(concurrency, sample->backlog_now))
        begin_limit(concurrency, sample);
}

/* If a much smaller backlog has not brought the latency down, then the latency is not due to a
 * queue. It becomes the new base, which lets the limit grow again. */
static void check_base_latency(struct concurrency *concurrency, nanos patience)
{
    struct load_point last = concurrency->last;
    struct load_point reference = concurrency->reference;
    bool is_smaller = last.backlog <= fmax(0.6 * reference.backlog, MIN_LIMIT);
    bool is_on_target = last.latency <= (double)target_of(concurrency, patience);

    if (last.latency < concurrency->base_latency)
        concurrency->base_latency = (concurrency->base_latency + last.latency) / 2;
    else if (!is_on_target && is_smaller && last.latency >= 0.85 * reference.latency)
        concurrency->base_latency = last.latency;

    if (is_on_target || is_smaller || last.latency > reference.latency)
        concurrency->reference = last;
}

static void adjust_limit(struct concurrency *concurrency, nanos patience)
{
    check_base_latency(concurrency, patience);
    double wanted = backlog_for_target(concurrency, patience);
    double limit = concurrency->limit;
    if (wanted > concurrency->last.backlog)
        set_limit(concurrency, fmax(limit, ceil((limit + wanted) / 2)));
    else
        set_limit(concurrency, (limit + wanted) / 2);
}

/* Returns true if the sample completes a window. */
static bool add_to_window(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    concurrency->sum.backlog += sample->backlog_at_send;
    concurrency->sum.latency += (double)MAX(1, sample->latency);
    if (++concurrency->samples < WINDOW_SAMPLES || sample->now < concurrency->window_ends_at)
        return false;

    concurrency->last = (struct load_point){concurrency->sum.backlog / concurrency->samples,
                                            concurrency->sum.latency / concurrency->samples};
    concurrency->sum = (struct load_point){0};
    concurrency->samples = 0;
    concurrency->window_ends_at = sample->now + WINDOW_TIME;
    return true;
}

static void follow_answer(struct concurrency *concurrency, const struct concurrency_sample *sample)
{
    nanos target = target_of(concurrency, sample->patience);
    if (2 * (double)sample->latency >= concurrency->base_latency + (double)target)
        extend_limit(concurrency, sample);
    /* A request that went past the limit came back in time, so those before it were no queue. */
    if (sample->backlog_at_send > concurrency->limit && sample->latency <= target)
        set_limit(concurrency, MIN(2 * concurrency->limit, 2 * sample->backlog_at_send));
}

void concurrency_record_answer(struct concurrency *concurrency,
                               const struct concurrency_sample *sample)
{
    concurrency->abandoned = 0;
    if (concurrency->limit != 0)
        follow_answer(concurrency, sample);
    bool ends_window = add_to_window(concurrency, sample);
    if (ends_window && concurrency->limit != 0)
        adjust_limit(concurrency, sample->patience);
    else if (ends_window)
        look_for_queue(concurrency, sample);

    /* What a limited peer no longer takes comes here, so there is no time to gather more evidence.
     */
    if (concurrency->limit == 0 && sample->has_queueing_peer &&
        expects_long_wait(concurrency, sample->backlog_now))
        begin_limit(concurrency, sample);
}

/* Clients with little patience give up before a queue is long enough to get a limit, and then there
 * may be no more answers to learn from. */
void concurrency_record_abandonment(struct concurrency *concurrency,
                                    const struct concurrency_sample *sample)
{
    double waited = (double)sample->latency;
    struct load_point last = concurrency->last;
    if (concurrency->limit == 0) {
        bool continues_rise = concurrency->rises > 0 && waited >= last.latency &&
                              waited <= 3 * last.latency && sample->backlog_at_send >= last.backlog;
        if (continues_rise && sample->latency >= MIN_ABANDONED_WAIT &&
            sample->backlog_now >= MIN_BACKLOG && ++concurrency->abandoned >= ABANDONED_TO_LIMIT)
            begin_limit(concurrency, sample);
    } else if (waited >= last.latency && waited <= 3 * last.latency) {
        concurrency->patience = sample->latency;
        extend_limit(concurrency, sample);
    }
}
