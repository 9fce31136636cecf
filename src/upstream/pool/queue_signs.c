#include "upstream/pool/queue_signs.h"

#include <math.h>
#include <stdlib.h>

#include "base/macros.h"

/* A rise is a growth of both the latency and the backlog by this factor. */
#define RISE 1.3
#define MIN_RISES 2

/* A backlog counts as growing if it has grown by this factor since the last rise. */
#define GROWTH 1.1

/* In a surge the pool is sent this many times what it finishes, plus a margin for chance. */
#define SURGE 1.6
#define SURGE_DEVIATIONS 1

/* A drift is this many steps in one direction, each by this factor. */
#define DRIFT_STEP 1.05
#define DRIFT_STEPS 4

/* How much a rise in this window counts for. In a queue an answer overtakes only the few requests
 * that are being served beside it. A server that shares its CPU among all its requests keeps the
 * order less well, but so does one whose requests merely differ. */
static double weight_of(struct answer_window window)
{
    if (window.overtaken <= 1 + window.backlog / 6)
        return 1;
    return window.overtaken <= 1 + window.backlog / 2.5 ? 0.25 : 0;
}

static void count_rises(struct queue_signs *signs, struct answer_window window, struct load_now now)
{
    double slowdown = window.latency / fmax(1, signs->reference.latency);
    double growth = window.backlog / fmax(1, signs->reference.backlog);
    bool has_risen = slowdown >= RISE && growth >= RISE;
    bool has_fallen = slowdown < (signs->rises == 0 ? 1 : 1 / RISE);
    /* In a queue the latency grows no faster than the backlog. Until the backend's slots are full,
     * it does not grow at all. */
    bool is_unrelated = has_risen ? slowdown > 2 * growth
                                  : slowdown > RISE * growth || growth > RISE * RISE * slowdown;

    signs->is_growing = now.backlog > GROWTH * signs->backlog_at_reference;
    if (has_fallen || is_unrelated) {
        signs->rises = 0;
        signs->base_latency = window.latency;
    } else if (!has_risen) {
        return;
    } else {
        signs->rises += weight_of(window);
    }
    signs->reference = window;
    signs->backlog_at_reference = now.backlog;
}

/* Without a queue, answers keep their order only if they all take equally long. */
static void count_drift(struct queue_signs *signs, struct answer_window window, bool is_all_late)
{
    if (!is_all_late || window.overtaken > 1 + window.backlog / 100 || signs->drift_latency == 0)
        signs->drift = 0;
    else if (window.latency >= signs->drift_latency * DRIFT_STEP)
        signs->drift = MAX(signs->drift, 0) + 1;
    else if (window.latency <= signs->drift_latency / DRIFT_STEP)
        signs->drift = MIN(signs->drift, 0) - 1;
    else
        return;
    signs->drift_latency = window.latency;
}

void queue_signs_add(struct queue_signs *signs, struct answer_window window, struct load_now now,
                     bool is_all_late)
{
    count_rises(signs, window, now);
    if (signs->rises == 0)
        signs->before_rises = now;
    count_drift(signs, window, is_all_late);
}

bool queue_signs_show_growth(const struct queue_signs *signs, struct answer_window latest)
{
    return signs->rises >= MIN_RISES && signs->is_growing && weight_of(latest) > 0;
}

/* One rise fewer is enough if the order has been exact. */
bool queue_signs_suggest_growth(const struct queue_signs *signs, struct answer_window latest,
                                unsigned backlog)
{
    return signs->rises + (latest.overtaken <= 0.5) >= MIN_RISES &&
           backlog > GROWTH * signs->backlog_at_reference;
}

bool queue_signs_show_surge(const struct queue_signs *signs, struct load_now now)
{
    double picks = (double)(int64_t)(now.pool_picks - signs->before_rises.pool_picks);
    double releases = (double)(int64_t)(now.pool_releases - signs->before_rises.pool_releases);
    return signs->rises >= MIN_RISES &&
           picks > SURGE * releases + SURGE_DEVIATIONS * sqrt(fmax(0, picks));
}

bool queue_signs_show_drift(const struct queue_signs *signs)
{
    return abs(signs->drift) >= DRIFT_STEPS;
}
