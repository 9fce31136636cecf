/* Computes rates from two successive answers to `stats json`. An unknown number is NAN. Only the
 * main thread calls these functions. */
#pragma once

#include <jansson.h>

#include "base/units.h"

#define TREND_LENGTH 10

/* Gives each listener, route, backend and limit in `stats` the members
 *   rates: each of its numbers, its classes of status, and "failed", as growth per second
 *   trend: its last few rates of traffic, oldest first
 *   p99:   its latency over the interval
 *   hits:  the share of its cache's lookups that hit, over the interval
 * A route that has failed lately also gets `top_failure`, one of `failures`.
 * Each pool gets only `rates`, of the clients shed at each priority. `before` may be NULL. */
void rates_derive(json_t *stats, const json_t *before);

/* An iterator over a JSON object's members. After the last member, `value` is NULL. */
struct watch_entry {
    const char *name;
    json_t *value;
    json_t *object;
    void *iterator;
};

struct watch_entry first_entry(json_t *object);
void next_entry(struct watch_entry *entry);

/* Returns "" if there is no such string. */
const char *string_at(const json_t *object, const char *key);
double number_at(const json_t *object, const char *key);
double rate_of(const json_t *subject, const char *counter);
double trend_total(const json_t *subject);

/* The rate that a trend shows: of picks, of arrivals at a limit, of requests, or of connections. */
double traffic_of(const json_t *subject);

struct duration_text rounded_age(double seconds);
