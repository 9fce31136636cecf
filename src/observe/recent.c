#include "observe/recent.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "observe/grid.h"

/* The sample covers the window in progress and the one before. */
#define WINDOW (30 * SECOND)

static struct recent_window *window_at(struct recent *recent, nanos now)
{
    struct recent_window *window = &recent->windows[now / WINDOW % 2];
    if (now >= window->ends_at) {
        window->ends_at = now - now % WINDOW + WINDOW;
        window->reservoir = (struct reservoir){.capacity = RECENT_SIZE};
        window->top = (struct top){window->scores, .capacity = RECENT_SIZE};
    }
    return window;
}

struct recent_slots recent_offer(struct recent *recent, nanos duration, nanos now,
                                 struct random *random)
{
    struct recent_window *window = window_at(recent, now);
    double u = fraction_of(random_next(random));
    double weight = (double)MAX(duration, MICROSECOND);
    size_t uniform = reservoir_offer(&window->reservoir, random);
    size_t slow = top_might_take(&window->top, u, weight)
                      ? top_offer(&window->top, weighted_score(u, weight))
                      : NO_SLOT;
    return (struct recent_slots){uniform == NO_SLOT ? NULL : &window->uniform[uniform],
                                 slow == NO_SLOT ? NULL : &window->slow[slow]};
}

static void copy_text(char *to, size_t size, struct slice text)
{
    snprintf(to, size, "%.*s", (int)text.length, text.length > 0 ? text.data : "");
}

#define COPY_TEXT(array, text) copy_text(array, sizeof(array), text)

void recent_fill(struct recent_slots slots, const struct log_entry *entry)
{
    struct request_sample *sample = slots.uniform ? slots.uniform : slots.slow;
    struct slice target = entry->target.length > 0 ? entry->target : slice_of("");
    struct slice path = slice_split(&target, '?');
    sample->numbers = entry->numbers;
    COPY_TEXT(sample->listener, entry->listener);
    COPY_TEXT(sample->method, entry->method);
    COPY_TEXT(sample->host, entry->host);
    COPY_TEXT(sample->path, slice_split(&path, ';')); /* ;jsessionid= is a credential */
    COPY_TEXT(sample->backend, entry->backend);
    COPY_TEXT(sample->reason, entry->reason);
    if (slots.uniform && slots.slow)
        *slots.slow = *sample;
}

static struct recent_window *window_in(struct recent *copies, size_t index)
{
    return &copies[index / 2].windows[index % 2];
}

static void merge_uniform(struct recent *copies, struct reservoir *sources, size_t count,
                          struct request_samples *out)
{
    struct random random = {random_seed()};
    struct reservoir_draw draw;
    while (out->count < RECENT_SIZE && reservoirs_draw(sources, count, &random, &draw)) {
        struct request_sample *items = window_in(copies, draw.source)->uniform;
        out->items[out->count++] = items[draw.slot];
        items[draw.slot] = items[sources[draw.source].held];
    }
}

static void merge_slow(struct recent *copies, const struct reservoir *sources, size_t count,
                       struct request_samples *out)
{
    struct scored scores[RECENT_SIZE];
    struct top top = {scores, .capacity = RECENT_SIZE};
    for (size_t source = 0; source < count; source++) {
        const struct recent_window *window = window_in(copies, source);
        for (size_t i = 0; i < sources[source].held; i++) {
            size_t slot = top_offer(&top, window->scores[i].score);
            if (slot != NO_SLOT)
                out->items[slot] = window->slow[window->scores[i].slot];
        }
    }
    out->count = top.count;
}

static int compare_samples(const void *left, const void *right, void *by_duration)
{
    const struct log_entry_numbers *a = &((const struct request_sample *)left)->numbers;
    const struct log_entry_numbers *b = &((const struct request_sample *)right)->numbers;
    nanos difference =
        *(bool *)by_duration ? a->until_end - b->until_end : a->started_at - b->started_at;
    return (difference < 0) - (difference > 0);
}

bool recent_merge(struct recent *copies, size_t count, bool by_duration, nanos now,
                  struct request_samples *out)
{
    struct reservoir *sources = calloc(2 * count, sizeof *sources);
    if (!sources)
        return false;
    out->count = out->out_of = 0;
    for (size_t i = 0; i < 2 * count; i++) {
        if (now < window_in(copies, i)->ends_at + WINDOW)
            sources[i] = window_in(copies, i)->reservoir;
        out->out_of += sources[i].seen;
    }
    if (by_duration)
        merge_slow(copies, sources, 2 * count, out);
    else
        merge_uniform(copies, sources, 2 * count, out);
    qsort_r(out->items, out->count, sizeof out->items[0], compare_samples, &by_duration);
    free(sources);
    return true;
}

static const char *or_dash(const char *text)
{
    return text[0] ? text : "-";
}

void request_samples_as_table(const struct request_samples *samples, nanos now, struct text *out)
{
    text_printf(out, "%zu of %" PRIu64 " recent requests\n", samples->count, samples->out_of);
    if (samples->count == 0)
        return;
    struct grid grid = {.alignment = "rrrlllllll"};
    grid_add(&grid, "AGO\tMS\tSTATUS\tENDING\tCLIENT\tLISTENER\tBACKEND\tMETHOD\tHOST\tPATH");
    ARRAY_EACH (each, *samples) {
        const struct log_entry_numbers *numbers = &each->numbers;
        grid_add(&grid, "%.0fs\t%.1f\t%u\t%s\t%s", to_seconds(now - numbers->started_at),
                 to_seconds(numbers->until_end) * 1e3, numbers->status, each->reason,
                 ip_is_known(&numbers->client) ? ip_format(&numbers->client).string : "-");
        const char *texts[] = {each->listener, each->backend, each->method, each->host, each->path};
        for (size_t i = 0; i < LENGTH_OF(texts); i++)
            grid_add_text(&grid, or_dash(texts[i]));
    }
    grid_finish(&grid, out);
}

void request_samples_as_json(const struct request_samples *samples, nanos now, struct text *out)
{
    struct json_writer json = {.out = out};
    json_open(&json, NULL, '{');
    json_put_count(&json, "out_of", samples->out_of);
    json_open(&json, "requests", '[');
    ARRAY_EACH (each, *samples) {
        const struct log_entry_numbers *numbers = &each->numbers;
        json_open(&json, NULL, '{');
        json_put_thousandths(&json, "age_seconds", MAX(0, now - numbers->started_at) / MILLISECOND);
        json_put_string(&json, "client",
                        ip_is_known(&numbers->client) ? ip_format(&numbers->client).string : NULL);
        json_put_string(&json, "listener", each->listener);
        json_put_string(&json, "method", each->method);
        json_put_string(&json, "host", each->host);
        json_put_string(&json, "path", each->path);
        json_put_string(&json, "backend", each->backend[0] ? each->backend : NULL);
        json_put_count(&json, "status", numbers->status);
        json_put_string(&json, "reason", each->reason);
        json_put_thousandths(&json, "total_ms", numbers->until_end / MICROSECOND);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
    text_add_string(out, "\n");
}
