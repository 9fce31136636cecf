#include "cli/watch/view.h"

#include <math.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/units.h"
#include "cli/watch/rates.h"
#include "observe/grid.h"

#define MAX_EVENTS 5

/* One row of a table: a listener, a backend or a limit. */
struct row {
    const struct watch_view *view;
    const char *name;
    const json_t *subject;
    double pool_traffic;
    int urgency; /* 0 when all is well */
    size_t position;
};

struct column {
    const char *heading;
    char alignment;
    size_t min_width; /* a narrower terminal leaves this column out */
    void (*add)(struct grid *grid, const struct row *row, const char *key);
    const char *key;
};

static const char *string_at(const json_t *object, const char *key)
{
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}

static struct duration_text rounded(double seconds)
{
    nanos span = seconds > 0 ? (nanos)fmin(seconds, 1e9) * SECOND : 0;
    nanos step = span >= DAY ? HOUR : span >= HOUR ? MINUTE : SECOND;
    return duration_format(span - span % step);
}

static void add_amount(struct grid *grid, double amount)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    size_t prefix = 0;
    for (; amount >= 999.5 && prefix + 1 < LENGTH_OF(prefixes); prefix++)
        amount /= 1000;
    if (isnan(amount))
        grid_add(grid, "-");
    else
        grid_add(grid, "%.3g%s", amount, prefixes[prefix]);
}

static void add_fraction(struct grid *grid, double fraction)
{
    if (isnan(fraction))
        grid_add(grid, "-");
    else
        grid_add(grid, "%.1f%%", 100 * fraction);
}

static void add_name(struct grid *grid, const struct row *row, const char *key UNUSED)
{
    text_add_string(&grid->cells, row->urgency > 0 ? "! " : "  ");
    grid_add_text(grid, row->name);
}

static void add_number(struct grid *grid, const struct row *row, const char *key)
{
    add_amount(grid, number_at(row->subject, key));
}

static void add_rate(struct grid *grid, const struct row *row, const char *key)
{
    add_amount(grid, rate_of(row->subject, key));
}

static void add_percent(struct grid *grid, const struct row *row, const char *key)
{
    add_fraction(grid, number_at(row->subject, key));
}

static void add_share(struct grid *grid, const struct row *row, const char *key UNUSED)
{
    add_fraction(grid, row->pool_traffic > 0 ? trend_total(row->subject) / row->pool_traffic : NAN);
}

static void add_age(struct grid *grid, const struct row *row, const char *key)
{
    grid_add(grid, "%s", rounded(number_at(row->subject, key)).string);
}

static void add_latency(struct grid *grid, const struct row *row, const char *key)
{
    double seconds = number_at(row->subject, key);
    if (isnan(seconds))
        grid_add(grid, "-");
    else
        grid_add(grid, "%.3g%s", seconds < 1 ? seconds * 1000 : seconds, seconds < 1 ? "ms" : "s");
}

static bool is_stalled(const json_t *backend)
{
    return json_is_true(json_object_get(backend, "stalled"));
}

static bool is_limited(const json_t *backend)
{
    return strcmp(string_at(backend, "state"), "up") == 0 &&
           number_at(backend, "concurrency_limit") > 0;
}

static void add_state(struct grid *grid, const struct row *row, const char *key)
{
    text_add_printable(&grid->cells, slice_of(string_at(row->subject, key)));
    grid_add_text(grid, is_stalled(row->subject)   ? " (stalled)"
                        : is_limited(row->subject) ? " (limited)"
                                                   : "");
}

static void add_remarks(struct grid *grid, const struct row *row, const char *key)
{
    if (json_is_true(json_object_get(row->subject, "backup")))
        text_add_string(&grid->cells, "(backup) ");
    if (*string_at(row->subject, "override"))
        text_add_string(&grid->cells, "(override) ");
    bool is_up = strcmp(string_at(row->subject, "state"), "up") == 0;
    bool is_failing = is_up && number_at(row->subject, "failure_streak") > 0;
    bool is_well = is_up && !is_failing && !is_stalled(row->subject) && !is_limited(row->subject);
    double since_failure = number_at(row->subject, "last_failure_seconds");
    if (is_failing)
        text_add_string(&grid->cells, "(failing) ");
    else if (is_well && since_failure >= 0)
        text_printf(&grid->cells, "last failure %s ago: ", rounded(since_failure).string);
    grid_add_text(grid, string_at(row->subject, is_well ? "last_failure" : key));
}

static void add_trend(struct grid *grid, const struct row *row, const char *key)
{
    static const char *const bars[2][8] = {{"_", ".", ":", "-", "=", "+", "*", "#"},
                                           {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};
    const json_t *trend = json_object_get(row->subject, key);
    double peak = 0;
    for (size_t i = 0; i < json_array_size(trend); i++)
        peak = fmax(peak, json_number_value(json_array_get(trend, i)));
    for (size_t i = 0; i < json_array_size(trend); i++) {
        double height = peak > 0 ? json_number_value(json_array_get(trend, i)) / peak : 0;
        text_add_string(&grid->cells, bars[row->view->has_unicode][lround(height * 7)]);
    }
    grid_add_text(grid, "");
}

static const struct column listener_columns[] = {
    {"  LISTENER", 'l', 0, add_name, NULL},
    {"ACTIVE", 'r', 0, add_number, "active"},
    {"CONN/S", 'r', 0, add_rate, "accepted"},
    {"REQ/S", 'r', 0, add_rate, "requests"},
    {"REJECTED/S", 'r', 60, add_rate, "rejected"},
    {"5XX/S", 'r', 60, add_rate, "5xx"},
    {"P99", 'r', 70, add_latency, "p99"},
    {"IN B/S", 'r', 100, add_rate, "bytes_in"},
    {"OUT B/S", 'r', 100, add_rate, "bytes_out"},
    {"TREND", 'l', 80, add_trend, "trend"},
    {0},
};

static const struct column backend_columns[] = {
    {"  BACKEND", 'l', 0, add_name, NULL},
    {"STATE", 'l', 0, add_state, "state"},
    {"FOR", 'r', 120, add_age, "state_seconds"},
    {"SHARE", 'r', 70, add_share, NULL},
    {"INTENDED", 'r', 70, add_percent, "intended_share"},
    {"ACTIVE", 'r', 100, add_number, "active"},
    {"PICKS/S", 'r', 0, add_rate, "picks"},
    {"FAILS/S", 'r', 90, add_rate, "failures"},
    {"P99", 'r', 100, add_latency, "p99"},
    {"LOAD", 'r', 120, add_number, "load"},
    {"TREND", 'l', 130, add_trend, "trend"},
    {"REASON", 'l', 0, add_remarks, "reason"},
    {0},
};

static const struct column limit_columns[] = {
    {"  LIMIT", 'l', 0, add_name, NULL},
    {"ADMITTED/S", 'r', 0, add_rate, "admitted"},
    {"REJECTED/S", 'r', 0, add_rate, "rejected"},
    {"WAITING", 'r', 60, add_number, "waiting"},
    {"KEYS", 'r', 60, add_number, "keys"},
    {"TREND", 'l', 80, add_trend, "trend"},
    {0},
};

static int urgency_of(const json_t *subject)
{
    const char *state = string_at(subject, "state");
    if (strcmp(state, "down") == 0)
        return 3;
    if (rate_of(subject, "failures") > 0 || rate_of(subject, "5xx") > 0 ||
        number_at(subject, "failure_streak") > 0 || is_stalled(subject))
        return 2;
    return (*state && strcmp(state, "up") != 0) || *string_at(subject, "override") ||
           is_limited(subject);
}

static int by_urgency(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return a->urgency != b->urgency ? b->urgency - a->urgency
                                    : (a->position > b->position) - (a->position < b->position);
}

static void put_grid(const struct watch_view *view, const struct column *all,
                     const struct row *rows, size_t count, struct text *out)
{
    const struct column *columns[GRID_MAX_COLUMNS];
    char alignment[GRID_MAX_COLUMNS + 1] = "";
    struct grid grid = {.alignment = alignment};
    size_t width = 0;
    for (; all->heading; all++) {
        if (all->min_width > view->columns)
            continue;
        alignment[width] = all->alignment;
        columns[width++] = all;
        grid_add_text(&grid, all->heading);
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < width; j++)
            columns[j]->add(&grid, &rows[i], columns[j]->key);
    }
    grid_finish(&grid, out);
}

static void put_table(const struct watch_view *view, const struct column *columns, json_t *subjects,
                      struct text *out)
{
    struct row *rows = calloc(json_object_size(subjects) + 1, sizeof *rows);
    if (!rows)
        return;
    size_t count = 0;
    double traffic = 0;
    for (struct watch_entry it = first_entry(subjects); it.value; next_entry(&it)) {
        rows[count] = (struct row){view, it.name, it.value, 0, urgency_of(it.value), count};
        traffic += trend_total(rows[count++].subject);
    }
    for (size_t i = 0; i < count; i++)
        rows[i].pool_traffic = traffic;
    qsort(rows, count, sizeof *rows, by_urgency);
    size_t shown = count - 1 <= view->max_rows ? count : MIN(count, view->max_rows);
    put_grid(view, columns, rows, shown, out);
    if (shown < count)
        text_printf(out, "  and %zu more\n", count - shown);
    free(rows);
}

static void put_pool(const struct watch_view *view, const char *name, const json_t *pool,
                     struct text *out)
{
    json_t *backends = json_object_get(pool, "backends");
    size_t up = 0;
    for (struct watch_entry it = first_entry(backends); it.value; next_entry(&it))
        up += strcmp(string_at(it.value, "state"), "up") == 0;
    bool is_shedding = json_is_true(json_object_get(pool, "shedding"));
    text_add_string(out, up == 0 || is_shedding ? "\n! pool " : "\npool ");
    text_add_printable(out, slice_of(name));
    text_add_string(out, ": ");
    text_add_printable(
        out, slice_of(*string_at(pool, "balance") ? string_at(pool, "balance") : "removed"));
    text_printf(out, ", %zu of %zu up, %.0f queued%s\n", up, json_object_size(backends),
                number_at(pool, "queued"), is_shedding ? ", overloaded" : "");
    put_table(view, backend_columns, backends, out);
}

static void put_problem(const char *what, const char *name, const char *detail, struct text *out)
{
    for (struct slice lines = slice_of(detail); lines.length > 0; what = "  ", name = "") {
        text_printf(out, "! %s", what);
        text_add_printable(out, slice_of(name));
        text_add_string(out, *name ? ": " : "");
        text_add_printable(out, slice_split(&lines, '\n'));
        text_add_string(out, "\n");
    }
}

/* Breaks a sentence at spaces, so that a narrow terminal does not cut off its end. */
static void put_wrapped(const struct watch_view *view, const char *sentence, struct text *out)
{
    static const char indent[] = "!  ";
    size_t width = 0;
    for (struct slice rest = slice_of(sentence); rest.length > 0;) {
        struct slice word = slice_split(&rest, ' ');
        if (width == 0 || width + 1 + word.length > view->columns) {
            text_printf(out, "%s%s", width > 0 ? "\n" : "", indent);
            width = strlen(indent);
        }
        text_add_string(out, " ");
        text_add_printable(out, word);
        width += 1 + word.length;
    }
    text_add_string(out, "\n");
}

static void put_overloaded_pools(const struct watch_view *view, struct text *out)
{
    for (struct watch_entry it = first_entry(json_object_get(view->stats, "pools")); it.value;
         next_entry(&it)) {
        if (!json_is_true(json_object_get(it.value, "shedding")))
            continue;
        text_add_string(out, "! Pool ");
        text_add_printable(out, slice_of(it.name));
        text_printf(out, " is overloaded, for %s",
                    rounded(number_at(it.value, "shedding_seconds")).string);
        if (!isnan(rate_of(it.value, "normal")))
            text_printf(out, "; shed/s: %.0f low, %.0f normal, %.0f high", rate_of(it.value, "low"),
                        rate_of(it.value, "normal"), rate_of(it.value, "high"));
        text_add_string(out, "\n");
        put_wrapped(view, string_at(it.value, "shedding_reason"), out);
    }
}

static void put_problems(const json_t *stats, struct text *out)
{
    const json_t *reload = json_object_get(stats, "reload");
    put_problem("The last reload was refused: ", "", string_at(reload, "error"), out);
    put_problem("", "", string_at(reload, "needs_restart"), out);
    if (json_is_false(json_object_get(json_object_get(stats, "redis"), "up")))
        put_problem("", "", "Redis is down, so shared limits follow on_redis_failure", out);
    for (struct watch_entry it = first_entry(json_object_get(stats, "dns")); it.value;
         next_entry(&it))
        put_problem("Cannot look up ", it.name, string_at(it.value, "error"), out);
}

static void put_events(const struct watch_view *view, struct text *out)
{
    const json_t *events = json_object_get(view->stats, "events");
    size_t count = MIN(json_array_size(events), MIN(view->max_rows, MAX_EVENTS));
    for (size_t i = 0; i < count; i++) {
        const json_t *event = json_array_get(events, i);
        text_add_string(out, i == 0 ? "\nRecent changes\n  " : "  ");
        text_add_printable(out, slice_of(string_at(event, "time")));
        text_add_string(out, "  ");
        text_add_printable(out, slice_of(string_at(event, "message")));
        text_add_string(out, "\n");
    }
}

static void put_daemon(const struct watch_view *view, struct text *out)
{
    const json_t *stats = view->stats;
    text_add_string(out, "evenkeel ");
    text_add_printable(out, slice_of(string_at(stats, "version")));
    text_printf(out, ", %s, process %.0f, generation %.0f, running for %s, at %s\n",
                json_is_true(json_object_get(stats, "ready")) ? "ready" : "not ready",
                number_at(stats, "pid"), number_at(stats, "generation"),
                rounded(number_at(stats, "uptime_seconds")).string,
                timestamp_of(view->seen_at).string);
}

void view_render(const struct watch_view *view, struct text *out)
{
    if (view->lost)
        text_printf(out, "! Lost contact with the daemon: %s; still trying\n", view->lost);
    if (!view->stats)
        return;
    put_daemon(view, out);
    put_overloaded_pools(view, out);
    put_problems(view->stats, out);
    text_add_string(out, "\n");
    put_table(view, listener_columns, json_object_get(view->stats, "listeners"), out);
    for (struct watch_entry it = first_entry(json_object_get(view->stats, "pools")); it.value;
         next_entry(&it))
        put_pool(view, it.name, it.value, out);
    json_t *limits = json_object_get(view->stats, "limits");
    if (json_object_size(limits) > 0) {
        text_add_string(out, "\n");
        put_table(view, limit_columns, limits, out);
    }
    put_events(view, out);
}
