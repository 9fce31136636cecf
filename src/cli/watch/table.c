#include "cli/watch/table.h"

#include <math.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "cli/watch/faults.h"
#include "cli/watch/rates.h"
#include "observe/grid.h"
#include "observe/snapshot.h"

#define MIN_NAME_WIDTH 16

/* One row of a table: a listener, a route, a failure, a backend or a limit. */
struct row {
    const struct watch_view *view;
    const char *name;
    const json_t *subject;
    double pool_traffic;
    int urgency; /* 0 when all is well */
    size_t position;
    const char *listener; /* of a route */
};

struct column {
    const char *heading;
    char alignment;
    size_t min_width; /* a narrower terminal leaves this column out */
    void (*add)(struct grid *grid, const struct row *row, const char *key);
    const char *key;
};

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

/* A route may have a long name, which must not push its figures off the screen. */
static void add_short_name(struct grid *grid, const struct row *row, struct text *name)
{
    size_t width = MAX(MIN_NAME_WIDTH, row->view->columns / 4);
    if (utf8_count(text_slice(name)) > width) {
        text_truncate(name,
                      name->length - utf8_skip(text_slice(name), width - strlen("...")).length);
        text_add_string(name, "...");
    }
    add_name(grid, &(struct row){.name = text_string(name), .urgency = row->urgency}, NULL);
    text_free(name);
}

static void add_route_name(struct grid *grid, const struct row *row, const char *key UNUSED)
{
    struct text name = {0};
    text_printf(&name, "%s/%s", row->listener, row->name);
    add_short_name(grid, row, &name);
}

static void add_place(struct grid *grid, const struct row *row, const char *key UNUSED)
{
    struct text name = {0};
    failure_add_place(row->subject, &name);
    add_short_name(grid, row, &name);
}

/* Without a key, the row itself is the failure. */
static void add_cause(struct grid *grid, const struct row *row, const char *key)
{
    const json_t *failure = key ? json_object_get(row->subject, key) : row->subject;
    if (failure)
        failure_add_cause(failure, &grid->cells);
    grid_add_text(grid, "");
}

static void add_backend(struct grid *grid, const struct row *row, const char *key)
{
    text_add_printable(&grid->cells, slice_of(string_at(row->subject, "pool")));
    text_add_string(&grid->cells, *string_at(row->subject, key) ? "/" : "");
    grid_add_text(grid, string_at(row->subject, key));
}

static void add_traffic(struct grid *grid, const struct row *row, const char *key UNUSED)
{
    add_amount(grid, traffic_of(row->subject));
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
    grid_add(grid, "%s", rounded_age(number_at(row->subject, key)).string);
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

/* A daemon of an older version gives only the streak. */
static bool is_failing(const json_t *backend)
{
    return json_is_true(json_object_get(backend, "failing")) ||
           number_at(backend, "failure_streak") > 0;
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
    bool is_well = is_up && !is_failing(row->subject) && !is_stalled(row->subject) &&
                   !is_limited(row->subject);
    double since_failure = number_at(row->subject, "last_failure_seconds");
    if (is_up && is_failing(row->subject))
        text_add_string(&grid->cells, "(failing) ");
    else if (is_well && since_failure >= 0)
        text_printf(&grid->cells, "last failure %s ago: ", rounded_age(since_failure).string);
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

static const struct column failure_columns[] = {
    {"  FAILURES", 'l', 0, add_place, NULL},
    {"1M", 'r', 0, add_number, "last_minute"},
    {"5M", 'r', 70, add_number, "count"},
    {"AGO", 'r', 70, add_age, "last_seconds"},
    {"CAUSE", 'l', 0, add_cause, NULL},
    {"BACKEND", 'l', 0, add_backend, "backend"},
    {0},
};

static const struct column route_columns[] = {
    {"  ROUTE", 'l', 0, add_route_name, NULL},
    {"REQ/S", 'r', 0, add_traffic, NULL},
    {"4XX/S", 'r', 60, add_rate, "4xx"},
    {"5XX/S", 'r', 0, add_rate, "5xx"},
    {"P99", 'r', 70, add_latency, "p99"},
    {"HITS", 'r', 80, add_percent, "hits"},
    {"TREND", 'l', 110, add_trend, "trend"},
    {"TOP CAUSE", 'l', 0, add_cause, "top_failure"},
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

static int urgency_of_failure(const json_t *failure)
{
    return number_at(failure, "last_minute") > 0 ? (int)fault_of(failure) : 0;
}

int urgency_of(const json_t *subject)
{
    const char *state = string_at(subject, "state");
    int of_failure = urgency_of_failure(json_object_get(subject, "top_failure"));
    if (strcmp(state, "down") == 0)
        return 3;
    if (rate_of(subject, "failures") > 0 || rate_of(subject, "failed") > 0 || is_failing(subject) ||
        is_stalled(subject))
        return 2;
    if (of_failure > 0)
        return of_failure;
    if (json_object_get(subject, "admitted"))
        return rate_of(subject, "rejected") > 0;
    return (*state && strcmp(state, "up") != 0) || *string_at(subject, "override") ||
           is_limited(subject);
}

static int by_position(const struct row *a, const struct row *b)
{
    return COMPARE(a->position, b->position);
}

static int by_urgency(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return a->urgency != b->urgency ? b->urgency - a->urgency : by_position(a, b);
}

static int by_rank(const json_t *failure, const json_t *other)
{
    return failure_outranks(other, failure) - failure_outranks(failure, other);
}

static int by_failure(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    int order = by_rank(a->subject, b->subject);
    return order != 0 ? order : by_position(a, b);
}

/* Routes in trouble are in the order of their failures, and the others in that of their traffic. */
static int by_trouble_and_traffic(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    const json_t *failure = json_object_get(a->subject, "top_failure");
    const json_t *other = json_object_get(b->subject, "top_failure");
    int order = b->urgency - a->urgency;
    if (order == 0 && a->urgency > 0)
        order = failure && other ? by_rank(failure, other) : !failure - !other;
    if (order == 0)
        order = (trend_total(a->subject) < trend_total(b->subject)) -
                (trend_total(a->subject) > trend_total(b->subject));
    return order != 0 ? order : by_position(a, b);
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

/* `omitted` is the number of rows that the daemon has left out. */
static void put_rows(const struct watch_view *view, const struct column *columns,
                     const struct row *rows, size_t count, size_t omitted, struct text *out)
{
    size_t shown = omitted == 0 && count - 1 <= view->max_rows ? count : MIN(count, view->max_rows);
    put_grid(view, columns, rows, shown, out);
    size_t in_trouble = 0;
    for (size_t i = shown; i < count; i++)
        in_trouble += rows[i].urgency > 0;
    if (in_trouble > 0)
        text_printf(out, "! and %zu more, %zu in trouble\n", count + omitted - shown, in_trouble);
    else if (shown < count + omitted)
        text_printf(out, "  and %zu more\n", count + omitted - shown);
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
        rows[count] = (struct row){view, it.name, it.value, 0, urgency_of(it.value), count, NULL};
        traffic += trend_total(rows[count++].subject);
    }
    for (size_t i = 0; i < count; i++)
        rows[i].pool_traffic = traffic;
    qsort(rows, count, sizeof *rows, by_urgency);
    put_rows(view, columns, rows, count, 0, out);
    free(rows);
}

void table_of_listeners(const struct watch_view *view, json_t *subjects, struct text *out)
{
    put_table(view, listener_columns, subjects, out);
}

void table_of_backends(const struct watch_view *view, json_t *subjects, struct text *out)
{
    put_table(view, backend_columns, subjects, out);
}

void table_of_limits(const struct watch_view *view, json_t *subjects, struct text *out)
{
    put_table(view, limit_columns, subjects, out);
}

void table_of_failures(const struct watch_view *view, struct text *out)
{
    const json_t *failures = json_object_get(view->stats, "failures");
    size_t count = json_array_size(failures);
    struct row *rows = count > 0 ? calloc(count, sizeof *rows) : NULL;
    if (!rows)
        return;
    for (size_t i = 0; i < count; i++) {
        const json_t *failure = json_array_get(failures, i);
        rows[i] = (struct row){view, .subject = failure, .urgency = urgency_of_failure(failure),
                               .position = i};
    }
    qsort(rows, count, sizeof *rows, by_failure);
    view_add_gap(view, out);
    put_rows(view, failure_columns, rows, count, 0, out);
    free(rows);
}

/* A row without an id is a sum, which has no rate. A listener without routes has only NO_ROUTE,
 * which would repeat the listener's own row. */
static bool is_shown(struct watch_entry route)
{
    if (strcmp(route.name, NO_ROUTE) != 0)
        return number_at(route.value, "id") > 0;
    return json_object_size(route.object) > 1 &&
           (number_at(route.value, "requests") > 0 || number_at(route.value, "connections") > 0);
}

void table_of_routes(const struct watch_view *view, struct text *out)
{
    json_t *listeners = json_object_get(view->stats, "listeners");
    size_t most = 0;
    size_t omitted = 0;
    for (struct watch_entry it = first_entry(listeners); it.value; next_entry(&it)) {
        most += json_object_size(json_object_get(it.value, "routes"));
        omitted += (size_t)fmax(0, number_at(it.value, "routes_omitted"));
    }
    struct row *rows = calloc(most + 1, sizeof *rows);
    if (!rows)
        return;
    size_t count = 0;
    for (struct watch_entry listener = first_entry(listeners); listener.value;
         next_entry(&listener)) {
        for (struct watch_entry it = first_entry(json_object_get(listener.value, "routes"));
             it.value; next_entry(&it)) {
            rows[count] = (struct row){view,  it.name,      it.value, 0, urgency_of(it.value),
                                       count, listener.name};
            count += is_shown(it);
        }
    }
    qsort(rows, count, sizeof *rows, by_trouble_and_traffic);
    if (count > 0) {
        view_add_gap(view, out);
        put_rows(view, route_columns, rows, count, omitted, out);
    }
    free(rows);
}
