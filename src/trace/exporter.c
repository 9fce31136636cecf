#include "trace/exporter.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

#include "base/events.h"
#include "observe/entry_queue.h"
#include "trace/otlp.h"
#include "trace/post.h"

#define RING_SIZE (2 << 20)
#define MAX_BATCH_SIZE (1 << 20)
#define MAX_BATCH_AGE SECOND
#define GATHER_INTERVAL (50 * MILLISECOND)
#define MAX_TRIES 3
#define FIRST_RETRY_DELAY (500 * MILLISECOND)
#define OVERFLOW_MEMORY (10 * SECOND)
#define STOP_TIMEOUT_SECONDS 2

/* A batch gathers spans, and is then sent until the collector takes it or it is dropped. */
struct batch {
    struct text spans;
    size_t span_count;
    nanos begun_at;
    struct text request; /* empty while it gathers */
    unsigned tries;
};

struct exporter {
    entry_queue queue;
    _Atomic uint64_t exported;
    _Atomic uint64_t dropped;
    atomic_bool has_overflowed; /* since the last batch ended */
    sem_t flushed;
    struct loop loop;

    /* Used only by the exporter's thread. */
    const struct collector *collector; /* its generation is held; NULL while tracing is off */
    bool is_flushing;                  /* the collector is let go once the queue is empty */
    bool is_stopping;
    bool is_failing;
    nanos behind_until; /* so that a queue that is full now and then is reported once */
    size_t address_index;
    size_t next_ring;
    struct batch batch;
    struct text masked_target;
    struct timer timer;
    struct post post;
};

void exporter_push(struct exporter *exporter, unsigned worker, const struct log_entry *entry)
{
    if (entry_queue_push(&exporter->queue, worker, entry))
        return;
    exporter->dropped += otlp_span_count(entry);
    exporter->has_overflowed = true;
}

static bool is_full(const struct batch *batch)
{
    return batch->spans.length >= MAX_BATCH_SIZE || batch->spans.failed;
}

/* Each batch starts with another worker, so that a busy one cannot keep the rest out. */
static void gather(struct exporter *exporter)
{
    struct batch *batch = &exporter->batch;
    nanos wall_clock_offset = clock_wall() - clock_now();
    if (batch->span_count == 0)
        batch->begun_at = loop_now(&exporter->loop);
    for (size_t i = 0; i < exporter->queue.count && !is_full(batch); i++) {
        struct ring *ring = &exporter->queue.items[exporter->next_ring++ % exporter->queue.count];
        for (struct log_entry entry; !is_full(batch) && entry_queue_next(ring, &entry);) {
            entry.target =
                url_mask(entry.target, exporter->collector->hidden_names, &exporter->masked_target);
            otlp_add_spans(&batch->spans, &entry, wall_clock_offset);
            batch->span_count += otlp_span_count(&entry);
        }
        ring_release(ring);
    }
}

/* Says when spans begin to be dropped, and when that is over. `problem` is empty if none were. */
static void report(struct exporter *exporter, struct slice problem)
{
    struct slice authority = exporter->collector->config->otlp.authority;
    if (problem.length > 0 && !exporter->is_failing)
        log_event(LOG_WARNING, ABOUT(EVENT_TRACING, NULL),
                  "dropping spans for the collector at %.*s: %.*s", SLICE_ARGS(authority),
                  SLICE_ARGS(problem));
    else if (problem.length == 0 && exporter->is_failing)
        log_event(LOG_INFO, ABOUT(EVENT_TRACING, NULL), "the collector at %.*s takes spans again",
                  SLICE_ARGS(authority));
    exporter->is_failing = problem.length > 0;
}

static void end_batch(struct exporter *exporter, uint64_t dropped, struct slice problem)
{
    struct batch *batch = &exporter->batch;
    nanos now = loop_now(&exporter->loop);
    if (atomic_exchange(&exporter->has_overflowed, false) && problem.length == 0)
        exporter->behind_until = now + OVERFLOW_MEMORY;
    if (problem.length == 0 && now < exporter->behind_until)
        problem = slice_of("they come faster than it takes them; lower tracing.sample");
    report(exporter, problem);
    exporter->dropped += dropped;
    exporter->exported += batch->span_count - dropped;
    text_free(&batch->spans);
    text_free(&batch->request);
    *batch = (struct batch){0};
    timer_start(&exporter->timer, 0);
}

/* These are the cases that OTLP names. A collector that is only slow would get the spans twice. */
static bool is_worth_retrying(const struct post *post)
{
    if (post->status == 0)
        return !post->is_overdue;
    return post->status == 429 || (post->status >= 502 && post->status <= 504);
}

static void on_post_end(struct post *post)
{
    struct exporter *exporter = CONTAINER_OF(post, struct exporter, post);
    struct batch *batch = &exporter->batch;
    bool is_accepted = post->status / 100 == 2;
    exporter->address_index += !is_accepted;
    if (is_worth_retrying(post) && batch->tries < MAX_TRIES) {
        nanos delay = MAX(post->retry_after, FIRST_RETRY_DELAY << (batch->tries - 1));
        timer_start(&exporter->timer, exporter->is_flushing ? 0 : delay);
        return;
    }

    struct text problem = {0};
    uint64_t dropped = batch->span_count;
    if (is_accepted) {
        struct otlp_rejection rejection = otlp_read_response(text_slice(&post->response));
        dropped = MIN(dropped, rejection.spans);
        if (dropped > 0)
            text_printf(&problem, "it rejected some: %.*s", SLICE_ARGS(rejection.message));
    } else if (post->status != 0) {
        text_printf(&problem, "it answered with status %u", post->status);
    } else {
        text_add_string(&problem, post->error);
    }
    end_batch(exporter, dropped, text_slice(&problem));
    text_free(&problem);
}

static void send_batch(struct exporter *exporter)
{
    struct batch *batch = &exporter->batch;
    if (batch->tries++ == 0)
        otlp_make_request(&batch->request, exporter->collector->config->service_name,
                          text_slice(&batch->spans));
    if (batch->spans.failed || batch->request.failed)
        end_batch(exporter, batch->span_count, slice_of("out of memory"));
    else
        post_start(&exporter->post, exporter->collector, exporter->address_index,
                   text_slice(&batch->request));
}

static void replace_collector(struct exporter *exporter, const struct collector *collector)
{
    if (collector)
        record_hold(collector->generation);
    if (exporter->collector)
        record_release(exporter->collector->generation);
    exporter->collector = collector;
}

static void on_timer(struct timer *timer)
{
    struct exporter *exporter = CONTAINER_OF(timer, struct exporter, timer);
    struct batch *batch = &exporter->batch;
    if (exporter->collector && batch->tries == 0)
        gather(exporter);
    bool is_due = batch->tries > 0 || is_full(batch) || exporter->is_flushing ||
                  loop_now(&exporter->loop) - batch->begun_at >= MAX_BATCH_AGE;
    if (exporter->collector && batch->span_count > 0 && is_due) {
        send_batch(exporter);
    } else if (!exporter->is_flushing) {
        timer_start(timer, GATHER_INTERVAL);
    } else {
        replace_collector(exporter, NULL);
        if (exporter->is_stopping)
            sem_post(&exporter->flushed);
    }
}

struct change_of_collector {
    struct exporter *exporter;
    const struct collector *collector;
    bool is_last;
};

static void change_collector(void *argument)
{
    const struct change_of_collector *change = argument;
    struct exporter *exporter = change->exporter;
    exporter->is_flushing = !change->collector;
    exporter->is_stopping = change->is_last;
    if (change->collector)
        replace_collector(exporter, change->collector);
    bool awaits_retry = exporter->batch.tries > 0 && !exporter->is_flushing;
    if (!post_is_under_way(&exporter->post) && !awaits_retry)
        timer_start(&exporter->timer, 0);
}

void exporter_set_collector(struct exporter *exporter, const struct collector *collector)
{
    loop_call(&exporter->loop, change_collector,
              &(struct change_of_collector){exporter, collector, false});
}

static void destroy(struct exporter *exporter)
{
    if (exporter->post.on_end)
        post_finish(&exporter->post);
    replace_collector(exporter, NULL);
    loop_finish(&exporter->loop);
    entry_queue_free(&exporter->queue);
    text_free(&exporter->batch.spans);
    text_free(&exporter->batch.request);
    text_free(&exporter->masked_target);
    sem_destroy(&exporter->flushed);
    free(exporter);
}

struct exporter *exporter_start(unsigned workers)
{
    struct exporter *exporter = calloc(1, sizeof *exporter);
    if (!exporter)
        return NULL;
    sem_init(&exporter->flushed, 0, 0);
    if (loop_init(&exporter->loop) && entry_queue_init(&exporter->queue, workers, RING_SIZE)) {
        timer_init(&exporter->timer, &exporter->loop, on_timer);
        post_init(&exporter->post, &exporter->loop, on_post_end);
        if (loop_start_thread(&exporter->loop, "tracing"))
            return exporter;
    }
    int error = errno;
    destroy(exporter);
    errno = error;
    return NULL;
}

void exporter_stop(struct exporter *exporter)
{
    if (!exporter)
        return;
    loop_call(&exporter->loop, change_collector,
              &(struct change_of_collector){exporter, NULL, true});
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += STOP_TIMEOUT_SECONDS;
    int result;
    do
        result = sem_timedwait(&exporter->flushed, &deadline);
    while (result != 0 && errno == EINTR);
    if (result != 0)
        log_warning("the collector is slow; the last spans may be lost");
    loop_stop_thread(&exporter->loop);
    destroy(exporter);
}

struct export_counts exporter_counts(const struct exporter *exporter)
{
    return exporter ? (struct export_counts){exporter->exported, exporter->dropped}
                    : (struct export_counts){0};
}
