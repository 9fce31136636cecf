/* Charges and refunds limits in Redis, and caches the refusals. */
#include <stdlib.h>

#include "base/digest.h"
#include "base/hash.h"
#include "limit/limiter.h"
#include "limit/redis/redis_internal.h"

#define REFUSAL_CACHE_TTL SECOND
#define KEY_DIGITS 32
#define CALL_ARG_COUNT 11

struct redis_call {
    struct list link;
    struct redis_client *redis;
    void (*on_result)(void *owner, const struct redis_result *);
    void *owner;
    nanos deadline;
    uint64_t tag;
    nanos pause_per_refusal;
    nanos max_pause;
    bool wants_refund;
    bool is_refund;
    bool was_resent;
    struct text args; /* the key and the script's arguments, each ending in NUL */
};

void redis_update_timer(struct redis_client *redis)
{
    nanos deadline = list_is_empty(&redis->calls)
                         ? FOREVER
                         : CONTAINER_OF(redis->calls.next, struct redis_call, link)->deadline;
    timer_start(&redis->timer, deadline == FOREVER ? FOREVER : deadline - loop_now(redis->loop));
}

static uint64_t tag_of(const struct limit *limit, struct slice key)
{
    return hash_pair(limit_fingerprint(limit, key), limit->state->epoch);
}

nanos redis_cached_wait(const struct redis_client *redis, const struct limit *limit,
                        struct slice key)
{
    uint64_t tag = tag_of(limit, key);
    const struct cached_refusal *refusal =
        redis->refusals && !redis->is_down ? &redis->refusals[tag % REFUSAL_CACHE_SIZE] : NULL;
    return refusal && refusal->tag == tag && loop_now(redis->loop) < refusal->expires_at
               ? MAX(0, refusal->until - loop_now(redis->loop))
               : 0;
}

/* Caches a refusal. At a high rate the next token is always near and the entry would expire at
 * once, so each repeated refusal extends it a little, up to `max_pause`. */
static void cache_refusal(struct redis_client *redis, const struct redis_call *call, nanos wait)
{
    struct cached_refusal *refusal = &redis->refusals[call->tag % REFUSAL_CACHE_SIZE];
    nanos due = loop_now(redis->loop) + wait;
    nanos paused = refusal->tag == call->tag ? refusal->until + call->pause_per_refusal : 0;
    *refusal = (struct cached_refusal){call->tag, MAX(due, MIN(paused, due + call->max_pause)),
                                       loop_now(redis->loop) + REFUSAL_CACHE_TTL};
}

static struct redis_result result_of(const int64_t numbers[SCRIPT_REPLY_LENGTH])
{
    return (struct redis_result){MIN(numbers[0] * MICROSECOND, MAX_METER_WAIT),
                                 {numbers[1], numbers[2] * MICROSECOND},
                                 numbers[3]};
}

static void free_call(struct redis_call *call)
{
    text_free(&call->args);
    free(call);
}

static bool send_call(struct redis_call *call);

static bool enqueue(struct redis_call *call)
{
    struct redis_client *redis = call->redis;
    call->deadline = loop_now(redis->loop) + redis->config.timeout;
    if (call->args.failed || !call->args.data || !send_call(call))
        return false;
    list_append(&redis->calls, &call->link);
    redis_update_timer(redis);
    return true;
}

/* Turns a charge into its refund, by changing the last argument from 0 to the time of the
 * charge. */
static bool send_as_refund(struct redis_call *call, int64_t time)
{
    call->wants_refund = false;
    call->is_refund = true;
    text_truncate(&call->args, call->args.length - 1);
    text_add_number(&call->args, time, 10, 0);
    return call->redis->context && enqueue(call);
}

/* Redis may close an idle connection just as a call is sent, and the call may or may not have run.
 * So only a charge is sent again: charging twice errs on the strict side, and refunding twice would
 * not. */
static bool resend(struct redis_call *call)
{
    struct redis_client *redis = call->redis;
    if (call->was_resent || !call->on_result || !redis_is_ready(redis) || !send_call(call))
        return false;
    call->was_resent = true;
    redis_update_timer(redis);
    return true;
}

static void on_reply(struct redisAsyncContext *context, void *argument, void *owner)
{
    const struct redisReply *reply = argument;
    struct redis_call *call = owner;
    struct redis_client *redis = call->redis;
    bool was_connected = redis->context == context;
    if (reply && reply->type == REDIS_REPLY_ERROR &&
        slice_starts_with(slice_of(reply->str), "NOSCRIPT") && was_connected) {
        redis_reload_script(redis);
        if (send_call(call))
            return;
    }
    int64_t numbers[SCRIPT_REPLY_LENGTH] = {0};
    bool is_answered = redis_read_numbers(context, reply, numbers);
    if (!reply && resend(call))
        return;
    list_remove(&call->link);
    if (!reply && was_connected && call->was_resent)
        redis_fail(redis, "it closed two connections in a row without answering");
    bool may_be_cause = reply ? was_connected && !is_answered : call->was_resent;
    if (may_be_cause && redis->is_down && !call->is_refund) {
        text_clear(&redis->failed_call);
        text_add(&redis->failed_call, text_slice(&call->args));
    }
    struct redis_result result = result_of(numbers);
    if (redis->context == context)
        redis_update_timer(redis);
    if (is_answered && result.wait > 0)
        cache_refusal(redis, call, result.wait);
    if (call->on_result)
        call->on_result(call->owner, is_answered ? &result : NULL);
    if (!is_answered || result.wait > 0 || !call->wants_refund ||
        !send_as_refund(call, result.time))
        free_call(call);
}

static bool send_call(struct redis_call *call)
{
    struct redis_client *redis = call->redis;
    bool is_loaded = redis->digest[0] != '\0';
    const char *args[CALL_ARG_COUNT] = {is_loaded ? "EVALSHA" : "EVAL",
                                        is_loaded ? redis->digest : redis_script, "1"};
    const char *next = call->args.data;
    for (size_t i = 3; i < CALL_ARG_COUNT; i++, next += strlen(next) + 1)
        args[i] = next;
    return redisAsyncCommandArgv(redis->context, on_reply, call, CALL_ARG_COUNT, args, NULL) ==
           REDIS_OK;
}

/* The key is hashed, so that Redis holds no credential and no client can collide with another's
 * key. */
static void add_key(const struct redis_client *redis, const struct limit *limit, struct slice key,
                    struct text *out)
{
    text_printf(out, "%s1:%s:%s:", redis->config.prefix, limit->config->section.name,
                limit->config->algorithm->name);
    struct digest digest = digest_of(key);
    for (size_t i = 0; i < KEY_DIGITS / 2; i++)
        text_add_number(out, digest.bytes[i], 16, 2);
}

static struct redis_call *call_script(struct redis_client *redis, const struct limit *limit,
                                      struct slice key, nanos lateness, int64_t refund_time)
{
    const struct limit_config *config = limit->config;
    struct redis_call *call = redis_is_ready(redis) ? calloc(1, sizeof *call) : NULL;
    if (!call)
        return NULL;
    const uint64_t numbers[] = {
        config->rate.count, MAX(1, config->rate.period / MICROSECOND), config->burst,
        config->cells,      MIN(lateness, MAX_LATENESS) / MICROSECOND, refund_time};
    add_key(redis, limit, key, &call->args);
    text_add(&call->args, (struct slice){"", 1});
    text_add_string(&call->args, config->algorithm->name);
    for (size_t i = 0; i < LENGTH_OF(numbers); i++) {
        text_add(&call->args, (struct slice){"", 1});
        text_add_number(&call->args, numbers[i], 10, 0);
    }
    call->redis = redis;
    call->is_refund = refund_time != 0;
    if (enqueue(call))
        return call;
    free_call(call);
    return NULL;
}

bool redis_retry_failed_call(struct redis_client *redis,
                             void (*on_result)(void *redis, const struct redis_result *))
{
    struct redis_call *call = malloc(sizeof *call);
    if (!call)
        return false;
    *call = (struct redis_call){
        .redis = redis, .on_result = on_result, .owner = redis, .wants_refund = true};
    text_add(&call->args, text_slice(&redis->failed_call));
    if (enqueue(call))
        return true;
    free_call(call);
    return false;
}

struct redis_call *redis_charge(struct redis_client *redis, const struct limit *limit,
                                struct slice key, nanos lateness,
                                void (*on_result)(void *owner, const struct redis_result *),
                                void *owner)
{
    const struct limit_config *config = limit->config;
    struct redis_call *call = call_script(redis, limit, key, lateness, 0);
    if (!call)
        return NULL;
    nanos interval = config->rate.period / (nanos)config->rate.count;
    bool can_save_up = config->on_excess == ON_EXCESS_REJECT && config->burst > 1;
    call->on_result = on_result;
    call->owner = owner;
    call->tag = tag_of(limit, key);
    call->pause_per_refusal = MIN(interval, MILLISECOND);
    call->max_pause = can_save_up
                          ? (nanos)MIN((double)interval * (double)config->burst / 2,
                                       (double)MIN(config->rate.period / 100, 100 * MILLISECOND))
                          : 0;
    return call;
}

void redis_call_cancel(struct redis_call *call, bool wants_refund)
{
    if (!call)
        return;
    call->on_result = NULL;
    call->wants_refund = wants_refund;
}

void redis_refund(struct redis_client *redis, const struct limit *limit, struct slice key,
                  int64_t time)
{
    if (call_script(redis, limit, key, 0, time))
        redis->refusals[tag_of(limit, key) % REFUSAL_CACHE_SIZE].expires_at = 0;
}

bool redis_reset(struct redis_client *redis, const struct limit *limit, struct slice key)
{
    struct text name = {0};
    bool is_up = redis_is_ready(redis);
    if (is_up)
        add_key(redis, limit, key, &name);
    bool is_sent = is_up && !name.failed && redis_delete(redis, name.data);
    text_free(&name);
    return is_sent;
}
