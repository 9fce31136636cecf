/* Checks limits and the redis section, and fills in the defaults that depend on the algorithm. */
#include "config/schema/schema.h"
#include "config/verify/verify.h"

#define DEFAULT_MAX_WAIT (5 * SECOND)

static void verify_rate(struct reader *reader, struct limit_config *limit)
{
    static const char *const for_rates[] = {"algorithm", "burst", "shared", "headers"};
    const struct section *section = &limit->section;
    if (is_key_set(section, "rate") || is_misspelt_in(&limit_section, section->node, "rate"))
        return;
    if (!is_key_set(section, "max_in_flight")) {
        report_error(reader->problems, section->node->position,
                     "this limit has no 'rate'; add one, such as 100/s, or add max_in_flight");
        return;
    }
    for (size_t i = 0; i < LENGTH_OF(for_rates); i++)
        refuse_if_set(reader, section, for_rates[i],
                      "is about a rate, and this limit has none; add 'rate'");
}

void verify_limit(struct reader *reader, const struct config *config, struct limit_config *limit)
{
    const struct section *section = &limit->section;
    const struct node *algorithm = node_get(section->node, "algorithm");
    if (section->node->kind != NODE_MAP ||
        (algorithm && strcmp(algorithm->text, limit->algorithm->name) != 0))
        return; /* the limit or its algorithm is invalid, and has been reported */
    bool is_leaky = limit->algorithm->spaces_evenly;
    verify_rate(reader, limit);
    if (!limit->algorithm->has_burst)
        refuse_if_set(reader, section, "burst",
                      "belongs to the buckets; remove it, and set the count in 'rate'");
    if (!limit->algorithm->has_cells)
        refuse_if_set(reader, section, "cells",
                      "belongs to sliding_window; add 'algorithm: sliding_window'");
    if (limit->algorithm->max_count > 0 && limit->rate.count > limit->algorithm->max_count)
        refuse_if_set(reader, section, "rate",
                      "is too many times to keep for each key; use sliding_window");
    if (is_leaky && limit->on_excess == ON_EXCESS_REJECT)
        refuse_if_set(reader, section, "on_excess",
                      "cannot be reject, since a leaky bucket always queues; use token_bucket with "
                      "'burst: 1'");
    if (!is_leaky && limit->on_excess == ON_EXCESS_REJECT) {
        refuse_if_set(reader, section, "max_wait", "needs a queue; add 'on_excess: queue'");
        refuse_if_set(reader, section, "max_queue", "needs a queue; add 'on_excess: queue'");
    }
    if (!limit->shared)
        refuse_if_set(reader, section, "on_redis_failure",
                      "is for a shared limit; add 'shared: true'");
    else if (!config->redis.section.is_present)
        refuse_if_set(reader, section, "shared",
                      "counts in Redis; add 'redis: {address: 127.0.0.1:6379}'");

    limit->on_excess = is_leaky ? ON_EXCESS_QUEUE : limit->on_excess;
    limit->burst = limit->burst ? limit->burst : limit->rate.count;
    limit->max_wait = limit->max_wait ? limit->max_wait : is_leaky ? FOREVER : DEFAULT_MAX_WAIT;
    limit->is_key_hidden = limit->key.kind == KEY_QUERY && limit->key.name &&
                           parameter_is_hidden(slice_of(limit->key.name), config->access_log.hide);
    networks_normalise(&limit->exempt);
}

void verify_redis(struct reader *reader, const struct redis_config *redis)
{
    if (address_config_is_service(&redis->address))
        report_error(reader->problems, position_of(&redis->section, "address"),
                     "Redis cannot be found by an SRV name; write host:port");
    if (redis->user && !redis->password)
        report_error(reader->problems, position_of(&redis->section, "user"),
                     "a Redis user signs in with a password; add one");
}
