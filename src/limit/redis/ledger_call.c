/* Charging and refunding limits in Redis, and remembering what it refused. */
#include <stdlib.h>

#include "base/digest.h"
#include "base/hash.h"
#include "limit/limiter.h"
#include "limit/redis/ledger_parts.h"

#define LONGEST_TRUST SECOND
#define KEY_DIGITS 32
#define CALL_WORDS 11

struct ledger_call {
    struct list link;
    struct ledger *ledger;
    void (*on_answer)(void *owner, const struct ledger_answer *);
    void *owner;
    nanos deadline;
    uint64_t tag;
    nanos pause_per_refusal;
    nanos longest_pause;
    bool wants_refund;
    bool is_refund;
    bool was_resent;
    struct text words; /* the key and the script's arguments, each with its terminator */
};

void ledger_watch_oldest_call(struct ledger *ledger)
{
    nanos deadline = list_is_empty(&ledger->calls)
                         ? FOREVER
                         : CONTAINER_OF(ledger->calls.next, struct ledger_call, link)->deadline;
    timer_start(&ledger->timer, deadline == FOREVER ? FOREVER : deadline - loop_now(ledger->loop));
}

static uint64_t tag_of(const struct limit *limit, struct slice key)
{
    return hash_pair(limit_fingerprint(limit, key), limit->state->epoch);
}

nanos ledger_known_wait(const struct ledger *ledger, const struct limit *limit, struct slice key)
{
    uint64_t tag = tag_of(limit, key);
    const struct refusal *refusal =
        ledger->refusals && !ledger->is_down ? &ledger->refusals[tag % LEDGER_MEMORY] : NULL;
    return refusal && refusal->tag == tag && loop_now(ledger->loop) < refusal->trusted_until
               ? MAX(0, refusal->until - loop_now(ledger->loop))
               : 0;
}

/* At a high rate the next token is always near, so each refusal of a crowd adds a little pause. */
static void remember_refusal(struct ledger *ledger, const struct ledger_call *call, nanos wait)
{
    struct refusal *refusal = &ledger->refusals[call->tag % LEDGER_MEMORY];
    nanos due = loop_now(ledger->loop) + wait;
    nanos paused = refusal->tag == call->tag ? refusal->until + call->pause_per_refusal : 0;
    *refusal = (struct refusal){call->tag, MAX(due, MIN(paused, due + call->longest_pause)),
                                loop_now(ledger->loop) + LONGEST_TRUST};
}

static struct ledger_answer answer_of(const int64_t numbers[LEDGER_NUMBERS])
{
    return (struct ledger_answer){MIN(numbers[0] * MICROSECOND, MAX_METER_WAIT),
                                  {numbers[1], numbers[2] * MICROSECOND},
                                  numbers[3]};
}

static void free_call(struct ledger_call *call)
{
    text_free(&call->words);
    free(call);
}

static bool send_call(struct ledger_call *call);

static bool enqueue(struct ledger_call *call)
{
    struct ledger *ledger = call->ledger;
    call->deadline = loop_now(ledger->loop) + ledger->config.timeout;
    if (call->words.failed || !call->words.data || !send_call(call))
        return false;
    list_append(&ledger->calls, &call->link);
    ledger_watch_oldest_call(ledger);
    return true;
}

/* The last word, which is 0 for a take, becomes the time of the charge. */
static bool send_as_refund(struct ledger_call *call, int64_t time)
{
    call->wants_refund = false;
    call->is_refund = true;
    text_truncate(&call->words, call->words.length - 1);
    text_add_number(&call->words, time, 10, 0);
    return call->ledger->context && enqueue(call);
}

/* A call may cross the close of an idle connection. It is not known whether Redis ran it, so only a
 * charge is sent again: twice errs on the strict side. */
static bool resend(struct ledger_call *call)
{
    struct ledger *ledger = call->ledger;
    if (call->was_resent || !call->on_answer || !ledger_is_ready(ledger) || !send_call(call))
        return false;
    call->was_resent = true;
    ledger_watch_oldest_call(ledger);
    return true;
}

static void on_reply(struct redisAsyncContext *context, void *argument, void *owner)
{
    const struct redisReply *reply = argument;
    struct ledger_call *call = owner;
    struct ledger *ledger = call->ledger;
    bool was_connected = ledger->context == context;
    if (reply && reply->type == REDIS_REPLY_ERROR &&
        slice_starts_with(slice_of(reply->str), "NOSCRIPT") && was_connected) {
        ledger_load_script_again(ledger);
        if (send_call(call))
            return;
    }
    int64_t numbers[LEDGER_NUMBERS] = {0};
    bool is_answered = ledger_read_numbers(context, reply, numbers);
    if (!reply && resend(call))
        return;
    list_remove(&call->link);
    if (!reply && was_connected && call->was_resent)
        ledger_fail(ledger, "it closed two connections in a row without answering");
    bool may_be_cause = reply ? was_connected && !is_answered : call->was_resent;
    if (may_be_cause && ledger->is_down && !call->is_refund) {
        text_clear(&ledger->failed_call);
        text_add(&ledger->failed_call, text_slice(&call->words));
    }
    struct ledger_answer answer = answer_of(numbers);
    if (ledger->context == context)
        ledger_watch_oldest_call(ledger);
    if (is_answered && answer.wait > 0)
        remember_refusal(ledger, call, answer.wait);
    if (call->on_answer)
        call->on_answer(call->owner, is_answered ? &answer : NULL);
    if (!is_answered || answer.wait > 0 || !call->wants_refund ||
        !send_as_refund(call, answer.time))
        free_call(call);
}

static bool send_call(struct ledger_call *call)
{
    struct ledger *ledger = call->ledger;
    bool is_loaded = ledger->digest[0] != '\0';
    const char *words[CALL_WORDS] = {is_loaded ? "EVALSHA" : "EVAL",
                                     is_loaded ? ledger->digest : ledger_script, "1"};
    const char *next = call->words.data;
    for (size_t i = 3; i < CALL_WORDS; i++, next += strlen(next) + 1)
        words[i] = next;
    return redisAsyncCommandArgv(ledger->context, on_reply, call, CALL_WORDS, words, NULL) ==
           REDIS_OK;
}

/* The key is hashed, so that Redis holds no credential and no client can aim at another's. */
static void add_key(const struct ledger *ledger, const struct limit *limit, struct slice key,
                    struct text *out)
{
    text_printf(out, "%s1:%s:%s:", ledger->config.prefix, limit->config->section.name,
                limit->config->algorithm->name);
    struct digest digest = digest_of(key);
    for (size_t i = 0; i < KEY_DIGITS / 2; i++)
        text_add_number(out, digest.bytes[i], 16, 2);
}

static struct ledger_call *call_script(struct ledger *ledger, const struct limit *limit,
                                       struct slice key, nanos lateness, int64_t refund_time)
{
    const struct limit_config *config = limit->config;
    struct ledger_call *call = ledger_is_ready(ledger) ? calloc(1, sizeof *call) : NULL;
    if (!call)
        return NULL;
    const uint64_t numbers[] = {
        config->rate.count, MAX(1, config->rate.period / MICROSECOND), config->burst,
        config->cells,      MIN(lateness, MAX_LATENESS) / MICROSECOND, refund_time};
    add_key(ledger, limit, key, &call->words);
    text_add(&call->words, (struct slice){"", 1});
    text_add_string(&call->words, config->algorithm->name);
    for (size_t i = 0; i < LENGTH_OF(numbers); i++) {
        text_add(&call->words, (struct slice){"", 1});
        text_add_number(&call->words, numbers[i], 10, 0);
    }
    call->ledger = ledger;
    call->is_refund = refund_time != 0;
    if (enqueue(call))
        return call;
    free_call(call);
    return NULL;
}

bool ledger_repeat_failed_call(struct ledger *ledger,
                               void (*on_answer)(void *ledger, const struct ledger_answer *))
{
    struct ledger_call *call = malloc(sizeof *call);
    if (!call)
        return false;
    *call = (struct ledger_call){
        .ledger = ledger, .on_answer = on_answer, .owner = ledger, .wants_refund = true};
    text_add(&call->words, text_slice(&ledger->failed_call));
    if (enqueue(call))
        return true;
    free_call(call);
    return false;
}

struct ledger_call *ledger_take(struct ledger *ledger, const struct limit *limit, struct slice key,
                                nanos lateness,
                                void (*on_answer)(void *owner, const struct ledger_answer *),
                                void *owner)
{
    const struct limit_config *config = limit->config;
    struct ledger_call *call = call_script(ledger, limit, key, lateness, 0);
    if (!call)
        return NULL;
    nanos interval = config->rate.period / (nanos)config->rate.count;
    bool can_save_up = config->on_excess == ON_EXCESS_REJECT && config->burst > 1;
    call->on_answer = on_answer;
    call->owner = owner;
    call->tag = tag_of(limit, key);
    call->pause_per_refusal = MIN(interval, MILLISECOND);
    call->longest_pause =
        can_save_up ? (nanos)MIN((double)interval * (double)config->burst / 2,
                                 (double)MIN(config->rate.period / 100, 100 * MILLISECOND))
                    : 0;
    return call;
}

void ledger_forget(struct ledger_call *call, bool wants_refund)
{
    if (!call)
        return;
    call->on_answer = NULL;
    call->wants_refund = wants_refund;
}

void ledger_refund(struct ledger *ledger, const struct limit *limit, struct slice key, int64_t time)
{
    if (call_script(ledger, limit, key, 0, time))
        ledger->refusals[tag_of(limit, key) % LEDGER_MEMORY].trusted_until = 0;
}

bool ledger_reset(struct ledger *ledger, const struct limit *limit, struct slice key)
{
    struct text name = {0};
    bool is_up = ledger_is_ready(ledger);
    if (is_up)
        add_key(ledger, limit, key, &name);
    bool is_sent = is_up && !name.failed && ledger_delete(ledger, name.data);
    text_free(&name);
    return is_sent;
}
