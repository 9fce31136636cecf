/* The `limit` commands, which list the most refused keys and reset one key. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "daemon/admin/commands.h"
#include "observe/grid.h"

#define MAX_SHOWN 20

static const struct limit *find_limit(const struct daemon *daemon, const char *name,
                                      struct text *out)
{
    struct suggestion suggestion = {.typed = name};
    ARRAY_EACH (limit, daemon->runtime.current->limits) {
        if (strcmp(limit->config->section.name, name) == 0)
            return limit;
        suggestion_offer(&suggestion, limit->config->section.name);
    }
    admin_report_unknown("limit", &suggestion, out);
    return NULL;
}

bool show_offenders(void *daemon, const struct words *words, struct text *out)
{
    const struct limit *limit = find_limit(daemon, words->items[0], out);
    if (!limit)
        return false;
    struct offender offenders[LIMITER_SHARDS * OFFENDERS];
    size_t count = limiter_offenders(limit->state->limiter, offenders);
    struct grid grid = {.alignment = "rl"};
    grid_add(&grid, "REFUSED\tKEY");
    for (const struct offender *each = offenders; each < offenders + MIN(count, MAX_SHOWN);
         each++) {
        struct text key = {0};
        limit_format_key(limit, (struct slice){each->key, each->length}, each->fingerprint,
                         each->is_truncated, &key);
        grid_add(&grid, "%" PRIu64 "\t%s", each->refusals, text_string(&key));
        text_free(&key);
    }
    grid_finish(&grid, out);
    return true;
}

struct reset {
    struct daemon *daemon;
    struct worker *worker;
    const struct limit *limit;
    struct slice key;
    bool has_reached_redis;
    bool had_used;
};

static void reset_in_redis(void *argument)
{
    struct reset *reset = argument;
    reset->has_reached_redis =
        redis_reset(&reset->worker->context.admission.redis, reset->limit, reset->key);
}

/* Other workers have their own connections to Redis, so a request that follows the command could
 * otherwise reach Redis before the deletion does. */
static void await_redis(struct reset *reset)
{
    const struct redis_client *redis = &reset->worker->context.admission.redis;
    nanos timeout = MAX(SECOND, reset->daemon->runtime.current->config->redis.timeout);
    nanos deadline = deadline_after(clock_now(), timeout);
    while (redis->pending_deletes > 0 && clock_now() < deadline)
        task_yield(&reset->daemon->tasks);
    reset->has_reached_redis &= redis->pending_deletes == 0;
}

static void reset_one(struct reset *reset, struct slice key, uint64_t fingerprint)
{
    struct limit_state *state = reset->limit->state;
    reset->key = key;
    reset->had_used |= limiter_reset(state->limiter, fingerprint, limit_time(clock_now()));
    if (reset->limit->config->shared && key.length > 0) {
        loop_call(&reset->worker->loop, reset_in_redis, reset);
        await_redis(reset);
    }
    reset->key = slice_of("");
    state->epoch++;
}

static void reset_by_fingerprint(struct reset *reset, uint64_t fingerprint)
{
    struct offender offenders[LIMITER_SHARDS * OFFENDERS];
    struct slice key = slice_of("");
    for (size_t i = limiter_offenders(reset->limit->state->limiter, offenders); i-- > 0;) {
        if (offenders[i].fingerprint == fingerprint && !offenders[i].is_truncated)
            key = (struct slice){offenders[i].key, offenders[i].length};
    }
    reset_one(reset, key, fingerprint);
}

/* Text that parses as an address may be a key, or the address of a client that sent no key. Both
 * are reset. */
static void reset_by_text(struct reset *reset, struct slice text)
{
    struct arena arena = {0};
    struct address_key storage;
    struct network network;
    struct slice key = key_normalise(reset->limit->config->key.kind, text, &arena);
    reset_one(reset, key, limit_fingerprint(reset->limit, key));
    if (network_parse(text, &network)) {
        key = limit_key_for_address(&network.first, &storage);
        reset_one(reset, key, limit_fingerprint(reset->limit, key));
    }
    arena_free(&arena);
}

bool reset_key(void *context, const struct words *words, struct text *out)
{
    struct daemon *daemon = context;
    struct reset reset = {daemon, daemon->workers.items,
                          .limit = find_limit(daemon, words->items[0], out)};
    if (!reset.limit)
        return false;
    const char *key = words->items[1];
    if (key[0] == '#' && strlen(key) == 17 && strspn(key + 1, "0123456789abcdef") == 16)
        reset_by_fingerprint(&reset, strtoull(key + 1, NULL, 16));
    else
        reset_by_text(&reset, slice_of(key));
    log_info("limit %s: a key was reset", reset.limit->config->section.name);
    if (reset.limit->config->shared && !reset.has_reached_redis) {
        text_add_string(
            out, "reset here, but not in Redis; give the whole key, and check that Redis is up\n");
        return false;
    }
    text_add_string(out, reset.had_used || reset.has_reached_redis ? "reset\n"
                                                                   : "that key had used nothing\n");
    return true;
}
