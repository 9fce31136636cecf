#include "cli/watch/rates.h"

#include <math.h>

#include "cli/watch/faults.h"
#include "observe/histogram.h"
#include "observe/snapshot.h"

static struct watch_entry entry_at(json_t *object, void *iterator)
{
    return (struct watch_entry){json_object_iter_key(iterator), json_object_iter_value(iterator),
                                object, iterator};
}

struct watch_entry first_entry(json_t *object)
{
    return entry_at(object, json_object_iter(object));
}

void next_entry(struct watch_entry *entry)
{
    *entry = entry_at(entry->object, json_object_iter_next(entry->object, entry->iterator));
}

const char *string_at(const json_t *object, const char *key)
{
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}

struct duration_text rounded_age(double seconds)
{
    nanos span = seconds > 0 ? (nanos)fmin(seconds, 1e9) * SECOND : 0;
    nanos step = span >= DAY ? HOUR : span >= HOUR ? MINUTE : SECOND;
    return duration_format(span - span % step);
}

double number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

double rate_of(const json_t *subject, const char *counter)
{
    return number_at(json_object_get(subject, "rates"), counter);
}

double trend_total(const json_t *subject)
{
    const json_t *trend = json_object_get(subject, "trend");
    double total = 0;
    for (size_t i = 0; i < json_array_size(trend); i++)
        total += json_number_value(json_array_get(trend, i));
    return total;
}

/* Returns how much a counter grew, or NAN if it fell. A counter falls when its listener, backend or
 * limit was removed and added again. */
static double growth(const json_t *now, const json_t *before, const char *key)
{
    double difference = number_at(now, key) - number_at(before, key);
    return difference >= 0 ? difference : NAN;
}

static void put_number(json_t *object, const char *key, double number)
{
    if (isfinite(number))
        json_object_set_new(object, key, json_real(number));
}

static void put_rates(json_t *rates, json_t *now, const json_t *before, double seconds)
{
    for (struct watch_entry it = first_entry(now); it.value; next_entry(&it)) {
        if (json_is_number(it.value))
            put_number(rates, it.name, growth(now, before, it.name) / seconds);
    }
}

static const json_t *buckets_of(const json_t *subject)
{
    return json_object_get(json_object_get(subject, "latency_seconds"), "buckets");
}

static double recent_p99(const json_t *now, const json_t *before)
{
    struct histogram recent = {0};
    double below = 0;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        double count = growth(buckets_of(now), buckets_of(before), histogram_bounds[i].seconds);
        if (isnan(count) || count < below)
            return NAN;
        recent.cells[i] = (uint64_t)(count - below);
        below = count;
    }
    return histogram_quantile(&recent, 0.99);
}

double traffic_of(const json_t *subject)
{
    if (json_object_get(subject, "picks"))
        return rate_of(subject, "picks");
    if (json_object_get(subject, "admitted"))
        return rate_of(subject, "admitted") + rate_of(subject, "rejected");
    if (json_object_get(subject, "connections"))
        return rate_of(subject, "connections");
    bool is_tcp = json_object_get(subject, "accepted") && !(number_at(subject, "requests") > 0);
    return rate_of(subject, is_tcp ? "accepted" : "requests");
}

static double sum_of(const json_t *subject, const char *family, bool (*is_wanted)(const char *))
{
    double sum = 0;
    for (struct watch_entry it = first_entry(json_object_get(subject, family)); it.value;
         next_entry(&it))
        sum += !is_wanted || is_wanted(it.name) ? json_number_value(it.value) : 0;
    return sum;
}

static double growth_of_sum(const json_t *now, const json_t *before, const char *family,
                            bool (*is_wanted)(const char *))
{
    return sum_of(now, family, is_wanted) - sum_of(before, family, is_wanted);
}

/* Counts what failed by the fault of the proxy or a backend. One request may be in several of these
 * counters, so the largest stands for all. */
static double failed_since(const json_t *now, const json_t *before)
{
    double by_cause = growth_of_sum(now, before, "rejected_by_cause", is_server_cause) +
                      growth_of_sum(now, before, "aborted_by_cause", is_server_cause);
    double calls = growth_of_sum(now, before, "grpc_calls_by_status", is_server_grpc_status);
    return fmax(fmax(by_cause, calls),
                growth(json_object_get(now, "responses_by_class"),
                       json_object_get(before, "responses_by_class"), "5xx"));
}

static bool is_hit(const char *result)
{
    return strcmp(result, "hit") == 0 || strcmp(result, "stale") == 0 ||
           strcmp(result, "collapsed") == 0;
}

static void extend_trend(json_t *now, const json_t *before)
{
    json_t *trend = json_array();
    json_array_extend(trend, json_object_get(before, "trend"));
    json_array_append_new(trend, json_real(traffic_of(now)));
    if (json_array_size(trend) > TREND_LENGTH)
        json_array_remove(trend, 0);
    json_object_set_new(now, "trend", trend);
}

static void derive_each(json_t *subjects, const json_t *earlier, double seconds)
{
    for (struct watch_entry it = first_entry(subjects); it.value; next_entry(&it)) {
        const json_t *before = json_object_get(earlier, it.name);
        if (number_at(it.value, "id") > 0 && number_at(it.value, "id") != number_at(before, "id"))
            continue; /* the name has come to mean another route */
        json_t *rates = json_object();
        put_rates(rates, it.value, before, seconds);
        if (before) {
            put_number(rates, "failed", failed_since(it.value, before) / seconds);
            double lookups = growth_of_sum(it.value, before, "cache_by_result", NULL);
            if (lookups > 0)
                put_number(it.value, "hits",
                           growth_of_sum(it.value, before, "cache_by_result", is_hit) / lookups);
        }
        put_rates(rates, json_object_get(it.value, "responses_by_class"),
                  json_object_get(before, "responses_by_class"), seconds);
        json_object_set_new(it.value, "rates", rates);
        put_number(it.value, "p99", recent_p99(it.value, before));
        extend_trend(it.value, before);
    }
}

static json_t *routes_of(const json_t *stats, const char *listener)
{
    return json_object_get(json_object_get(json_object_get(stats, "listeners"), listener),
                           "routes");
}

static void find_top_failures(json_t *stats)
{
    const json_t *failures = json_object_get(stats, "failures");
    for (size_t i = 0; i < json_array_size(failures); i++) {
        json_t *failure = json_array_get(failures, i);
        const char *name = string_at(failure, "route");
        json_t *route = json_object_get(routes_of(stats, string_at(failure, "listener")),
                                        *name ? name : NO_ROUTE);
        if (route && failure_outranks(failure, json_object_get(route, "top_failure")))
            json_object_set(route, "top_failure", failure);
    }
}

void rates_derive(json_t *stats, const json_t *before)
{
    find_top_failures(stats);
    /* Answers from two processes cannot be compared: their uptimes are unrelated, and the new
     * process may have started counting from zero. */
    double seconds = growth(stats, before, "uptime_seconds");
    if (!(seconds > 0) || number_at(stats, "pid") != number_at(before, "pid"))
        return;
    derive_each(json_object_get(stats, "listeners"), json_object_get(before, "listeners"), seconds);
    for (struct watch_entry it = first_entry(json_object_get(stats, "listeners")); it.value;
         next_entry(&it))
        derive_each(routes_of(stats, it.name), routes_of(before, it.name), seconds);
    derive_each(json_object_get(stats, "limits"), json_object_get(before, "limits"), seconds);
    for (struct watch_entry it = first_entry(json_object_get(stats, "pools")); it.value;
         next_entry(&it)) {
        const json_t *earlier = json_object_get(json_object_get(before, "pools"), it.name);
        json_t *rates = json_object();
        put_rates(rates, json_object_get(it.value, "shed_by_priority"),
                  json_object_get(earlier, "shed_by_priority"), seconds);
        json_object_set_new(it.value, "rates", rates);
        derive_each(json_object_get(it.value, "backends"), json_object_get(earlier, "backends"),
                    seconds);
    }
}
