/* The connection to Redis: making it, proving it and giving it up. */
#include <fcntl.h>

#include "base/log.h"
#include "io/socket.h"
#include "limit/redis/ledger_parts.h"
#include "limit/redis/redis_errors.h"

#define TIME_BETWEEN_CONNECTS (250 * MILLISECOND)
#define LEAST_TIME_TO_CONNECT SECOND

static void connect_to_redis(struct ledger *ledger);

/* Each kind of failure is logged once in an outage, by whichever worker meets it first. */
static void set_down(struct ledger *ledger, const char *why)
{
    struct ledger_health *health = ledger->health;
    struct redis_error error = redis_error_of(why);
    bool is_outage = !ledger->is_down && health->workers_without++ == 0;
    bool is_new_kind = !(atomic_fetch_or(&health->kinds_logged, error.kind) & error.kind);
    ledger->is_down = true;
    health->outages += is_outage;
    if (is_outage || is_new_kind)
        log_event(LOG_ERROR, "Redis at %s is %s: %.*s%s%s; shared limits follow on_redis_failure",
                  ledger->config.address.text, is_outage ? "down" : "still down",
                  SLICE_ARGS(error.text), error.advice[0] ? "; " : "", error.advice);
}

/* Returns whether that ends an outage. */
static bool set_up(struct ledger *ledger)
{
    bool ends_outage = ledger->is_down && --ledger->health->workers_without == 0;
    ledger->is_down = false;
    if (ends_outage)
        ledger->health->kinds_logged = 0;
    return ends_outage;
}

/* Each open call is answered with NULL: at once, or as hiredis's callback returns. With
 * `may_reconnect`, those calls are sent again on a new connection. */
static void hang_up(struct ledger *ledger, bool may_reconnect)
{
    struct redisAsyncContext *context = ledger->context;
    ledger->context = NULL;
    ledger->was_closed = may_reconnect;
    if (context)
        redisAsyncFree(context);
}

void ledger_fail(struct ledger *ledger, const char *why)
{
    set_down(ledger, why);
    hang_up(ledger, false);
    timer_start(&ledger->timer, TIME_BETWEEN_CONNECTS);
}

/* Redis closes idle connections, and so does what lies on the way to it. So the loss of one that
 * worked is an outage only if the next fails too. hiredis frees the context itself after this. */
static void on_lost(const struct redisAsyncContext *context, int status UNUSED)
{
    struct ledger *ledger = context->data;
    if (ledger->context != context)
        return;
    ledger->context = NULL;
    ledger->was_closed = ledger->is_proven && !ledger->is_down &&
                         (context->err == REDIS_ERR_EOF || context->err == REDIS_ERR_IO);
    if (ledger->was_closed)
        timer_start(&ledger->timer,
                    MAX(0, ledger->connected_at + TIME_BETWEEN_CONNECTS - loop_now(ledger->loop)));
    else
        ledger_fail(ledger, context->errstr && context->errstr[0] ? context->errstr
                                                                  : "the connection closed");
}

bool ledger_is_ready(struct ledger *ledger)
{
    if (ledger->was_closed)
        connect_to_redis(ledger);
    return ledger->context && !ledger->is_down;
}

static void on_connect(const struct redisAsyncContext *context, int status)
{
    if (status != REDIS_OK)
        on_lost(context, status);
}

static void on_surplus(struct redisAsyncContext *context)
{
    ledger_fail(context->data, "it sent a reply that was not asked for");
}

bool ledger_accepts(struct redisAsyncContext *context, const struct redisReply *reply)
{
    struct ledger *ledger = context->data;
    if (!reply)
        on_lost(context, REDIS_ERR);
    else if (ledger->context == context && reply->type == REDIS_REPLY_ERROR)
        ledger_fail(ledger, reply->str);
    else if (ledger->context == context && redis_has_surplus(context))
        on_surplus(context);
    return ledger->context == context;
}

bool ledger_read_numbers(struct redisAsyncContext *context, const struct redisReply *reply,
                         int64_t numbers[LEDGER_NUMBERS])
{
    if (!ledger_accepts(context, reply))
        return false;
    bool is_sound = reply->type == REDIS_REPLY_ARRAY && reply->elements == LEDGER_NUMBERS;
    for (size_t i = 0; is_sound && i < LEDGER_NUMBERS; i++) {
        is_sound = reply->element[i]->type == REDIS_REPLY_INTEGER;
        numbers[i] = MAX(0, MIN(reply->element[i]->integer, INT64_MAX / MICROSECOND / 2));
    }
    if (!is_sound)
        ledger_fail(context->data,
                    "its reply is not the script's; check that redis.address is a Redis");
    return is_sound;
}

static void on_plain_reply(struct redisAsyncContext *context, void *reply, void *unused UNUSED)
{
    ledger_accepts(context, reply);
}

static void on_script_loaded(struct redisAsyncContext *context, void *argument, void *unused UNUSED)
{
    struct ledger *ledger = context->data;
    const struct redisReply *reply = argument;
    if (ledger_accepts(context, reply) && reply->type == REDIS_REPLY_STRING)
        snprintf(ledger->digest, sizeof ledger->digest, "%s", reply->str);
}

void ledger_load_script_again(struct ledger *ledger)
{
    if (ledger->digest[0] != '\0')
        redisAsyncCommand(ledger->context, on_script_loaded, NULL, "SCRIPT LOAD %s", ledger_script);
    ledger->digest[0] = '\0';
}

bool ledger_delete(struct ledger *ledger, const char *key)
{
    return redisAsyncCommand(ledger->context, on_plain_reply, NULL, "DEL %s", key) == REDIS_OK;
}

static void note_recovery(struct ledger *ledger)
{
    text_free(&ledger->failed_call);
    if (set_up(ledger))
        log_event(LOG_INFO, "Redis at %s is up: it answers again", ledger->config.address.text);
    ledger_watch_oldest_call(ledger);
}

static void on_timely(struct redisAsyncContext *context, void *reply, void *unused UNUSED)
{
    if (ledger_accepts(context, reply))
        note_recovery(context->data);
}

static void on_repeated(void *ledger, const struct ledger_answer *answer)
{
    if (answer)
        note_recovery(ledger);
}

/* One that was down must also show that it is quick enough, and that it can do what it failed at.
 * Otherwise a slow one would flap, and so would one that serves only some keys or commands. */
static void on_proven(struct redisAsyncContext *context, void *reply, void *unused UNUSED)
{
    struct ledger *ledger = context->data;
    int64_t numbers[LEDGER_NUMBERS];
    if (!ledger_read_numbers(context, reply, numbers))
        return;
    ledger->is_proven = true;
    if (!ledger->is_down)
        ledger_watch_oldest_call(ledger);
    else if (ledger->failed_call.length > 0
                 ? ledger_repeat_failed_call(ledger, on_repeated)
                 : redisAsyncCommand(context, on_timely, NULL, "EVAL %s 0", "return 1") == REDIS_OK)
        timer_start(&ledger->timer, ledger->config.timeout);
}

/* A write proves it, since a replica or a full Redis would answer a PING. */
static bool greet(struct ledger *ledger)
{
    struct redisAsyncContext *context = ledger->context;
    const struct redis_config *config = &ledger->config;
    int status = REDIS_OK;
    if (config->password && config->user)
        status |= redisAsyncCommand(context, on_plain_reply, NULL, "AUTH %s %s", config->user,
                                    config->password);
    else if (config->password)
        status |= redisAsyncCommand(context, on_plain_reply, NULL, "AUTH %s", config->password);
    if (config->database != 0)
        status |= redisAsyncCommand(context, on_plain_reply, NULL, "SELECT %u", config->database);
    status |= redisAsyncCommand(context, on_script_loaded, NULL, "SCRIPT LOAD %s", ledger_script);
    status |= redisAsyncCommand(context, on_proven, NULL,
                                "EVAL %s 1 %s1:probe fixed_window 1000000 1000000 1 1 0 0",
                                ledger_script, config->prefix);
    return status == REDIS_OK;
}

static void connect_to_redis(struct ledger *ledger)
{
    const struct address *address = &ledger->config.address.address;
    struct ip ip = ip_of(address);
    struct redisAsyncContext *context = ledger->context =
        address_is_unix(address)
            ? redisAsyncConnectUnix(address->local.sun_path)
            : redisAsyncConnect(ip_format(&ip).string, (int)address_port(address));
    ledger->digest[0] = '\0';
    ledger->connected_at = loop_now(ledger->loop);
    ledger->is_proven = ledger->was_closed = false;
    if (context) {
        context->data = ledger;
        (void)fcntl(context->c.fd, F_SETFD, FD_CLOEXEC); /* it has none if it failed to connect */
        /* So that a firewall does not forget an idle connection. It fails on a Unix socket. */
        (void)socket_keep_alive(context->c.fd);
    }
    if (!context || context->err != 0 || !redis_attach(context, ledger->loop, on_surplus) ||
        redisAsyncSetConnectCallback(context, on_connect) != REDIS_OK ||
        redisAsyncSetDisconnectCallback(context, on_lost) != REDIS_OK || !greet(ledger))
        ledger_fail(ledger, context && context->err != 0 ? context->errstr : "out of memory");
    else
        timer_start(&ledger->timer, MAX(ledger->config.timeout, LEAST_TIME_TO_CONNECT));
}

static void on_timer(struct timer *timer)
{
    struct ledger *ledger = CONTAINER_OF(timer, struct ledger, timer);
    if (ledger->context)
        ledger_fail(ledger, "no answer came within redis.timeout");
    else
        connect_to_redis(ledger);
}

void ledger_init(struct ledger *ledger, struct loop *loop, struct ledger_health *health)
{
    ledger->loop = loop;
    ledger->health = health;
    list_init(&ledger->calls);
    timer_init(&ledger->timer, loop, on_timer);
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* All but the address that its name has. */
static bool has_same_settings(const struct redis_config *a, const struct redis_config *b)
{
    return a->address.text &&
           (b->address.host ? same_text(a->address.text, b->address.text)
                            : address_equal(&a->address.address, &b->address.address)) &&
           a->database == b->database && same_text(a->user, b->user) &&
           same_text(a->password, b->password) && same_text(a->prefix, b->prefix);
}

static void keep_config(struct ledger *ledger, const struct redis_config *config)
{
    ledger->config = *config;
    ledger->config.address.host = ledger->config.unresolved = NULL; /* they are a generation's */
    const char **texts[] = {&ledger->config.address.text, &ledger->config.user,
                            &ledger->config.password, &ledger->config.prefix};
    for (size_t i = 0; i < LENGTH_OF(texts); i++)
        *texts[i] = *texts[i] ? ARENA_JOIN(&ledger->arena, slice_of(*texts[i])).data : NULL;
    ledger->refusals = arena_allocate(&ledger->arena, LEDGER_MEMORY, sizeof *ledger->refusals);
}

/* Goes to the address that its name has now. A Redis that is down stays so until it is proven. */
static void move_to(struct ledger *ledger, const struct redis_config *config)
{
    ledger->config.address.address = config->address.address;
    if (config->unresolved) {
        ledger_fail(ledger, config->unresolved);
        timer_stop(&ledger->timer);
        return;
    }
    hang_up(ledger, true);
    if (ledger->was_closed)
        connect_to_redis(ledger);
}

void ledger_configure(struct ledger *ledger, const struct redis_config *config)
{
    if (config && has_same_settings(&ledger->config, config) && !ledger->arena.failed) {
        if (ledger->config.limits_id != config->limits_id)
            text_free(&ledger->failed_call); /* its limit may be gone */
        ledger->config.limits_id = config->limits_id;
        ledger->config.timeout = config->timeout;
        if (config->unresolved ||
            !address_equal(&ledger->config.address.address, &config->address.address))
            move_to(ledger, config);
        return;
    }
    hang_up(ledger, false);
    timer_stop(&ledger->timer);
    set_up(ledger);
    text_free(&ledger->failed_call);
    arena_free(&ledger->arena);
    ledger->arena = (struct arena){0};
    ledger->config = (struct redis_config){0};
    ledger->refusals = NULL;
    if (!config)
        return;
    keep_config(ledger, config);
    if (ledger->arena.failed)
        set_down(ledger, "out of memory");
    else
        move_to(ledger, config);
}
