/* A line has one series: its count in the interval in progress, and then in each of the others,
 * the oldest first. */
#include "daemon/runtime/state_history.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "daemon/runtime/state.h"

static void write_listener(const struct listener *listener, bool is_tcp, struct text *out)
{
    const struct history_point *points = listener->history.points;
    uint64_t counts[LISTENER_COUNTER_COUNT];
    counters_read(&listener->counters, LISTENER_COUNTER_COUNT, counts);
    for (size_t series = 0; series < HISTORY_SERIES_COUNT; series++) {
        text_add_string(out, "history");
        words_add(out, listener->record.name);
        text_printf(out, " %s %" PRIu64 " ", history_series_names[series],
                    history_gain(&listener->history, series, is_tcp, counts));
        for (size_t i = 0; i < HISTORY_LENGTH; i++)
            text_printf(out, "%" PRIu64 ",", points[i].counts[series]);
        text_add_string(out, "\n");
    }
    text_add_string(out, "history_p99");
    words_add(out, listener->record.name);
    text_add_string(out, " ");
    for (size_t i = 0; i < HISTORY_LENGTH; i++)
        text_printf(out, "%.17g,", points[i].has_p99 ? points[i].p99_seconds : NAN);
    text_add_string(out, "\n");
}

void state_write_history(const struct runtime *runtime, struct text *out)
{
    ARRAY_EACH (frontend, runtime->current->frontends)
        write_listener(frontend->listener, frontend->config->mode == MODE_TCP, out);
}

static struct listener_history *find_history(const struct runtime *runtime, const char *name)
{
    struct listener *listener = table_get(&runtime->listeners.by_name, slice_of(name));
    return listener ? &listener->history : NULL;
}

static void restore_series(const struct words *words, void *runtime)
{
    struct listener_history *history = find_history(runtime, words->items[0]);
    for (size_t series = 0; history && series < HISTORY_SERIES_COUNT; series++) {
        if (strcmp(history_series_names[series], words->items[1]) != 0)
            continue;
        history->inherited[series] = strtoull(words->items[2], NULL, 10);
        struct slice rest = slice_of(words->items[3]);
        for (size_t i = 0; i < HISTORY_LENGTH && rest.length > 0; i++)
            history->points[i].counts[series] = strtoull(slice_split(&rest, ',').data, NULL, 10);
    }
}

static void restore_p99(const struct words *words, void *runtime)
{
    struct listener_history *history = find_history(runtime, words->items[0]);
    struct slice rest = slice_of(words->items[1]);
    for (size_t i = 0; history && i < HISTORY_LENGTH && rest.length > 0; i++) {
        history->points[i].p99_seconds = strtod(slice_split(&rest, ',').data, NULL);
        history->points[i].has_p99 = isfinite(history->points[i].p99_seconds);
    }
}

void state_restore_history(const struct runtime *runtime, struct slice state)
{
    state_each(state, "history LISTENER SERIES CURRENT COUNTS", restore_series, (void *)runtime);
    state_each(state, "history_p99 LISTENER SECONDS", restore_p99, (void *)runtime);
}
