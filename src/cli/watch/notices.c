#include "cli/watch/notices.h"

#include <math.h>

#include "base/log.h"
#include "cli/watch/faults.h"
#include "cli/watch/rates.h"
#include "cli/watch/screen.h"
#include "config/problem_line.h"

#define MIN_NOTICE_LINES 3
#define MIN_CLIENT_FAULTS_TO_WARN_OF 10

/* The warnings among a file's errors are left out, since they are not why it was refused. */
static void put_problem(const char *what, const char *name, const char *detail, struct text *out)
{
    for (struct slice lines = slice_of(detail); lines.length > 0;) {
        struct slice line = slice_split(&lines, '\n');
        if (problem_line_is_warning(line))
            continue;
        text_printf(out, "! %s", what);
        text_add_printable(out, slice_of(name));
        text_add_string(out, *name ? ": " : "");
        text_add_printable(out, line);
        text_add_string(out, "\n");
        what = "  ";
        name = "";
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
                    rounded_age(number_at(it.value, "shedding_seconds")).string);
        if (!isnan(rate_of(it.value, "normal")))
            text_printf(out, "; shed/s: %.0f low, %.0f normal, %.0f high", rate_of(it.value, "low"),
                        rate_of(it.value, "normal"), rate_of(it.value, "high"));
        text_add_string(out, "\n");
        put_wrapped(view, string_at(it.value, "shedding_reason"), out);
    }
}

static void put_certificates(const json_t *stats, bool are_expired, struct text *out)
{
    for (struct watch_entry it = first_entry(json_object_get(stats, "certificates")); it.value;
         next_entry(&it)) {
        double days = number_at(it.value, "days_left");
        if (!json_is_true(json_object_get(it.value, "expires_soon")) || (days < 0) != are_expired)
            continue;
        text_printf(out,
                    are_expired ? "! A certificate expired %s ago: "
                                : "! A certificate expires in %s: ",
                    rounded_age(fabs(days) * to_seconds(DAY)).string);
        text_add_printable(out, slice_of(it.name));
        text_add_string(out, "\n");
    }
}

static void put_failed_renewals(json_t *group, struct text *out)
{
    for (struct watch_entry it = first_entry(group); it.value; next_entry(&it))
        put_problem("Cannot renew ", it.name, string_at(it.value, "error"), out);
}

static void put_expired_crls(const json_t *stats, struct text *out)
{
    for (struct watch_entry it = first_entry(json_object_get(stats, "client_trust")); it.value;
         next_entry(&it)) {
        if (number_at(it.value, "days_left") <= 0)
            put_problem("", it.name, "has expired, so its authority's clients are refused", out);
    }
}

static void put_refused_upgrade(const json_t *stats, struct text *out)
{
    const json_t *events = json_object_get(stats, "events");
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (strcmp(string_at(event, "kind"), "upgrade") != 0)
            continue;
        const json_t *details = json_object_get(event, "details");
        struct text errors = {0};
        for (size_t j = 0; j < json_array_size(details); j++) {
            const char *line = json_string_value(json_array_get(details, j));
            text_printf(&errors, "%s\n", line ? line : "");
        }
        if (strcmp(string_at(event, "level"), "error") == 0)
            put_problem("The last upgrade was refused: ", "", text_string(&errors), out);
        text_free(&errors);
        return;
    }
}

static void put_problems(const json_t *stats, struct text *out)
{
    const json_t *reload = json_object_get(stats, "reload");
    put_problem("The last reload was refused: ", "", string_at(reload, "error"), out);
    put_problem("", "", string_at(reload, "needs_restart"), out);
    put_refused_upgrade(stats, out);
    if (json_is_false(json_object_get(json_object_get(stats, "redis"), "up")))
        put_problem("", "", "Redis is down, so shared limits follow on_redis_failure", out);
    for (struct watch_entry it = first_entry(json_object_get(stats, "dns")); it.value;
         next_entry(&it))
        put_problem("Cannot look up ", it.name, string_at(it.value, "error"), out);
}

static void put_daemon(const struct watch_view *view, struct text *out)
{
    const json_t *stats = view->stats;
    text_add_string(out, "evenkeel ");
    text_add_printable(out, slice_of(string_at(stats, "version")));
    text_printf(out, ", %s, process %.0f, generation %.0f, running for %s, at %s\n",
                json_is_true(json_object_get(stats, "ready")) ? "ready" : "not ready",
                number_at(stats, "pid"), number_at(stats, "generation"),
                rounded_age(number_at(stats, "uptime_seconds")).string,
                timestamp_of(view->seen_at).string);
}

/* What the headline is made from. The rates are those of all listeners, over the last interval. */
struct summary {
    double last_minute[FAULT_COUNT];
    const json_t *top_failure;
    double traffic;
    double failed;
    double client_errors;
    size_t backends_down;
};

static struct summary summarise(const json_t *stats)
{
    struct summary summary = {0};
    const json_t *failures = json_object_get(stats, "failures");
    for (size_t i = 0; i < json_array_size(failures); i++) {
        const json_t *failure = json_array_get(failures, i);
        summary.last_minute[fault_of(failure)] += fmax(0, number_at(failure, "last_minute"));
        if (failure_outranks(failure, summary.top_failure))
            summary.top_failure = failure;
    }
    for (struct watch_entry it = first_entry(json_object_get(stats, "listeners")); it.value;
         next_entry(&it)) {
        summary.traffic += fmax(0, fmax(traffic_of(it.value), rate_of(it.value, "responses")));
        summary.failed += fmax(0, rate_of(it.value, "failed"));
        summary.client_errors += fmax(0, rate_of(it.value, "4xx"));
    }
    for (struct watch_entry pool = first_entry(json_object_get(stats, "pools")); pool.value;
         next_entry(&pool)) {
        for (struct watch_entry it = first_entry(json_object_get(pool.value, "backends")); it.value;
             next_entry(&it))
            summary.backends_down += strcmp(string_at(it.value, "state"), "down") == 0;
    }
    return summary;
}

static void put_share(double part, double whole, struct text *out)
{
    double percent = 100 * part / fmax(part, whole);
    if (percent < 0.1)
        text_add_string(out, "under 0.1%");
    else
        text_printf(out, "%.*f%%", percent < 10, percent);
}

/* The stats of an older daemon have no `failures`, so only the rates can tell of them. */
static void put_verdict(const json_t *stats, const struct summary *summary, struct text *out)
{
    const double *counts = summary->last_minute;
    bool is_mostly_4xx = counts[FAULT_CLIENT] >= MIN_CLIENT_FAULTS_TO_WARN_OF &&
                         2 * summary->client_errors > summary->traffic;
    if (summary->failed > 0) {
        text_add_string(out, "! Failing: ");
        put_share(summary->failed, summary->traffic, out);
        text_add_string(out, " now");
        if (counts[FAULT_SERVER] > 0)
            text_printf(out, ", %.0f in the last minute", counts[FAULT_SERVER]);
    } else if (counts[FAULT_SERVER] > 0) {
        text_printf(out, "! %.0f failed in the last minute", counts[FAULT_SERVER]);
    } else if (counts[FAULT_LIMIT] > 0) {
        text_printf(out, "! Limits refused %.0f in the last minute", counts[FAULT_LIMIT]);
    } else if (is_mostly_4xx) {
        text_add_string(out, "! ");
        put_share(summary->client_errors, summary->traffic, out);
        text_add_string(out, " get a 4xx now");
    } else {
        text_add_string(out, summary->backends_down > 0 ? "! " : "");
        if (counts[FAULT_CLIENT] > 0)
            text_printf(out, "%.0f client error%s in the last minute", counts[FAULT_CLIENT],
                        counts[FAULT_CLIENT] == 1 ? "" : "s");
        else
            text_add_string(out, json_object_get(stats, "failures")
                                     ? "Nothing failed in the last minute"
                                     : "No failure is seen now");
    }
}

static void put_headline(const json_t *stats, struct text *out)
{
    struct summary summary = summarise(stats);
    put_verdict(stats, &summary, out);
    if (number_at(summary.top_failure, "last_minute") > 0) {
        text_add_string(out, "; top: ");
        failure_add_cause(summary.top_failure, out);
        text_add_string(out, " on ");
        failure_add_place(summary.top_failure, out);
    }
    if (summary.backends_down > 0)
        text_printf(out, "; %zu backend%s down", summary.backends_down,
                    summary.backends_down == 1 ? "" : "s");
    text_add_string(out, "\n");
}

void notices_render(const struct watch_view *view, struct text *out)
{
    put_daemon(view, out);
    put_headline(view->stats, out);

    struct text notices = {0};
    put_certificates(view->stats, true, &notices);
    put_expired_crls(view->stats, &notices);
    put_overloaded_pools(view, &notices);
    put_problems(view->stats, &notices);
    put_failed_renewals(json_object_get(view->stats, "certificates"), &notices);
    put_failed_renewals(json_object_get(view->stats, "client_trust"), &notices);
    put_certificates(view->stats, false, &notices);
    struct slice rest = text_slice(&notices);
    size_t count = screen_count_lines(rest);
    size_t most = MAX(MIN_NOTICE_LINES, view->max_rows);
    size_t shown = count - 1 <= most ? count : MIN(count, most);
    for (size_t i = 0; i < shown; i++) {
        text_add(out, slice_split(&rest, '\n'));
        text_add_string(out, "\n");
    }
    if (shown < count)
        text_printf(out, "! and %zu more lines\n", count - shown);
    text_free(&notices);
}
