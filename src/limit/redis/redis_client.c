/* Connects to Redis, verifies that it works, and handles outages. */
#include <fcntl.h>

#include "base/events.h"
#include "io/socket.h"
#include "limit/redis/redis_errors.h"
#include "limit/redis/redis_internal.h"

#define RECONNECT_INTERVAL (250 * MILLISECOND)
#define MIN_CONNECT_TIMEOUT SECOND

static void connect_to_redis(struct redis_client *redis);

/* Each kind of failure is logged once in an outage, by whichever worker meets it first. */
static void mark_down(struct redis_client *redis, const char *reason)
{
    struct redis_health *health = redis->health;
    struct redis_error error = redis_error_of(reason);
    bool is_outage = !redis->is_down && health->workers_down++ == 0;
    bool is_new_kind = !(atomic_fetch_or(&health->kinds_logged, error.kind) & error.kind);
    redis->is_down = true;
    health->outages += is_outage;
    if (is_outage || is_new_kind)
        log_event(LOG_ERROR, ABOUT(EVENT_REDIS, redis->config.address.text),
                  "Redis at %s is %s: %.*s%s%s; shared limits follow on_redis_failure",
                  redis->config.address.text, is_outage ? "down" : "still down",
                  SLICE_ARGS(error.text), error.advice[0] ? "; " : "", error.advice);
}

/* Marks Redis up for this worker. Returns true if no other worker still has it down. */
static bool mark_up(struct redis_client *redis)
{
    bool ends_outage = redis->is_down && --redis->health->workers_down == 0;
    redis->is_down = false;
    if (ends_outage)
        redis->health->kinds_logged = 0;
    return ends_outage;
}

/* Each pending call gets a NULL reply, at once or when the current hiredis callback returns. With
 * `may_reconnect`, pending charges are sent again on a new connection. */
static void disconnect(struct redis_client *redis, bool may_reconnect)
{
    struct redisAsyncContext *context = redis->context;
    redis->context = NULL;
    redis->was_closed = may_reconnect;
    if (context)
        redisAsyncFree(context);
}

void redis_fail(struct redis_client *redis, const char *reason)
{
    mark_down(redis, reason);
    disconnect(redis, false);
    timer_start(&redis->timer, RECONNECT_INTERVAL);
}

/* Redis and firewalls close idle connections. So losing a connection that worked is an outage only
 * if the next connection fails too. hiredis frees the context after this callback. */
static void on_disconnect(const struct redisAsyncContext *context, int status UNUSED)
{
    struct redis_client *redis = context->data;
    if (redis->context != context)
        return;
    redis->context = NULL;
    redis->was_closed = redis->is_verified && !redis->is_down &&
                        (context->err == REDIS_ERR_EOF || context->err == REDIS_ERR_IO);
    if (redis->was_closed)
        timer_start(&redis->timer,
                    MAX(0, redis->connected_at + RECONNECT_INTERVAL - loop_now(redis->loop)));
    else
        redis_fail(redis, context->errstr && context->errstr[0] ? context->errstr
                                                                : "the connection closed");
}

bool redis_is_ready(struct redis_client *redis)
{
    if (redis->was_closed)
        connect_to_redis(redis);
    return redis->context && !redis->is_down;
}

static void on_connect(const struct redisAsyncContext *context, int status)
{
    if (status != REDIS_OK)
        on_disconnect(context, status);
}

static void on_extra_reply(struct redisAsyncContext *context)
{
    redis_fail(context->data, "it sent a reply that was not asked for");
}

bool redis_check_reply(struct redisAsyncContext *context, const struct redisReply *reply)
{
    struct redis_client *redis = context->data;
    if (!reply)
        on_disconnect(context, REDIS_ERR);
    else if (redis->context == context && reply->type == REDIS_REPLY_ERROR)
        redis_fail(redis, reply->str);
    else if (redis->context == context && redis_has_extra_reply(context))
        on_extra_reply(context);
    return redis->context == context;
}

bool redis_read_numbers(struct redisAsyncContext *context, const struct redisReply *reply,
                        int64_t numbers[SCRIPT_REPLY_LENGTH])
{
    if (!redis_check_reply(context, reply))
        return false;
    bool is_valid = reply->type == REDIS_REPLY_ARRAY && reply->elements == SCRIPT_REPLY_LENGTH;
    for (size_t i = 0; is_valid && i < SCRIPT_REPLY_LENGTH; i++) {
        is_valid = reply->element[i]->type == REDIS_REPLY_INTEGER;
        numbers[i] = MAX(0, MIN(reply->element[i]->integer, INT64_MAX / MICROSECOND / 2));
    }
    if (!is_valid)
        redis_fail(context->data,
                   "its reply is not the script's; check that redis.address is a Redis");
    return is_valid;
}

static void on_plain_reply(struct redisAsyncContext *context, void *reply, void *unused UNUSED)
{
    redis_check_reply(context, reply);
}

static void on_script_loaded(struct redisAsyncContext *context, void *argument, void *unused UNUSED)
{
    struct redis_client *redis = context->data;
    const struct redisReply *reply = argument;
    if (redis_check_reply(context, reply) && reply->type == REDIS_REPLY_STRING)
        snprintf(redis->digest, sizeof redis->digest, "%s", reply->str);
}

void redis_reload_script(struct redis_client *redis)
{
    if (redis->digest[0] != '\0')
        redisAsyncCommand(redis->context, on_script_loaded, NULL, "SCRIPT LOAD %s", redis_script);
    redis->digest[0] = '\0';
}

/* hiredis also calls this, with no reply, if the connection closes first. */
static void on_deleted(redisAsyncContext *context, void *reply, void *redis)
{
    ((struct redis_client *)redis)->pending_deletes--;
    on_plain_reply(context, reply, NULL);
}

bool redis_delete(struct redis_client *redis, const char *key)
{
    bool is_sent = redisAsyncCommand(redis->context, on_deleted, redis, "DEL %s", key) == REDIS_OK;
    redis->pending_deletes += is_sent;
    return is_sent;
}

static void handle_recovery(struct redis_client *redis)
{
    text_free(&redis->failed_call);
    if (mark_up(redis))
        log_event(LOG_INFO, ABOUT(EVENT_REDIS, redis->config.address.text),
                  "Redis at %s is up: it answers again", redis->config.address.text);
    redis_update_timer(redis);
}

static void on_latency_check(struct redisAsyncContext *context, void *reply, void *unused UNUSED)
{
    if (redis_check_reply(context, reply))
        handle_recovery(context->data);
}

static void on_retried(void *redis, const struct redis_result *result)
{
    if (result)
        handle_recovery(redis);
}

/* A Redis that was down must also answer within the timeout, and run the call that failed.
 * Otherwise a Redis that is slow, or serves only some keys or commands, would flap between up and
 * down. */
static void on_verified(struct redisAsyncContext *context, void *reply, void *unused UNUSED)
{
    struct redis_client *redis = context->data;
    int64_t numbers[SCRIPT_REPLY_LENGTH];
    if (!redis_read_numbers(context, reply, numbers))
        return;
    redis->is_verified = true;
    if (!redis->is_down)
        redis_update_timer(redis);
    else if (redis->failed_call.length > 0 ? redis_retry_failed_call(redis, on_retried)
                                           : redisAsyncCommand(context, on_latency_check, NULL,
                                                               "EVAL %s 0", "return 1") == REDIS_OK)
        timer_start(&redis->timer, redis->config.timeout);
}

/* The connection is verified with a write, since a replica or a full Redis would still answer a
 * PING. */
static bool send_setup_commands(struct redis_client *redis)
{
    struct redisAsyncContext *context = redis->context;
    const struct redis_config *config = &redis->config;
    int status = REDIS_OK;
    if (config->password && config->user)
        status |= redisAsyncCommand(context, on_plain_reply, NULL, "AUTH %s %s", config->user,
                                    config->password);
    else if (config->password)
        status |= redisAsyncCommand(context, on_plain_reply, NULL, "AUTH %s", config->password);
    if (config->database != 0)
        status |= redisAsyncCommand(context, on_plain_reply, NULL, "SELECT %u", config->database);
    status |= redisAsyncCommand(context, on_script_loaded, NULL, "SCRIPT LOAD %s", redis_script);
    status |= redisAsyncCommand(context, on_verified, NULL,
                                "EVAL %s 1 %s1:probe fixed_window 1000000 1000000 1 1 0 0",
                                redis_script, config->prefix);
    return status == REDIS_OK;
}

static void connect_to_redis(struct redis_client *redis)
{
    const struct address *address = &redis->config.address.address;
    struct ip ip = ip_of(address);
    struct redisAsyncContext *context = redis->context =
        address_is_unix(address)
            ? redisAsyncConnectUnix(address->local.sun_path)
            : redisAsyncConnect(ip_format(&ip).string, (int)address_port(address));
    redis->digest[0] = '\0';
    redis->connected_at = loop_now(redis->loop);
    redis->is_verified = redis->was_closed = false;
    if (context) {
        context->data = redis;
        (void)fcntl(context->c.fd, F_SETFD, FD_CLOEXEC); /* fails if the connect left no socket */
        /* Stops firewalls from dropping an idle connection. The call fails harmlessly on a Unix
         * socket. */
        (void)socket_keep_alive(context->c.fd);
    }
    if (!context || context->err != 0 || !redis_attach(context, redis->loop, on_extra_reply) ||
        redisAsyncSetConnectCallback(context, on_connect) != REDIS_OK ||
        redisAsyncSetDisconnectCallback(context, on_disconnect) != REDIS_OK ||
        !send_setup_commands(redis))
        redis_fail(redis, context && context->err != 0 ? context->errstr : "out of memory");
    else
        timer_start(&redis->timer, MAX(redis->config.timeout, MIN_CONNECT_TIMEOUT));
}

static void on_timer(struct timer *timer)
{
    struct redis_client *redis = CONTAINER_OF(timer, struct redis_client, timer);
    if (redis->context)
        redis_fail(redis, "no answer came within redis.timeout");
    else
        connect_to_redis(redis);
}

void redis_client_init(struct redis_client *redis, struct loop *loop, struct redis_health *health)
{
    redis->loop = loop;
    redis->health = health;
    list_init(&redis->calls);
    timer_init(&redis->timer, loop, on_timer);
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* Compares the settings that identify the connection, ignoring what a host name resolves to. */
static bool has_same_settings(const struct redis_config *a, const struct redis_config *b)
{
    return a->address.text &&
           (b->address.host ? same_text(a->address.text, b->address.text)
                            : address_equal(&a->address.address, &b->address.address)) &&
           a->database == b->database && same_text(a->user, b->user) &&
           same_text(a->password, b->password) && same_text(a->prefix, b->prefix);
}

static void copy_config(struct redis_client *redis, const struct redis_config *config)
{
    redis->config = *config;
    redis->config.address.host = redis->config.unresolved = NULL; /* owned by the generation */
    const char **texts[] = {&redis->config.address.text, &redis->config.user,
                            &redis->config.password, &redis->config.prefix};
    for (size_t i = 0; i < LENGTH_OF(texts); i++)
        *texts[i] = *texts[i] ? ARENA_JOIN(&redis->arena, slice_of(*texts[i])).data : NULL;
    redis->refusals = arena_allocate(&redis->arena, REFUSAL_CACHE_SIZE, sizeof *redis->refusals);
}

/* Connects to the newly resolved address. A Redis that is down stays down until it is verified. */
static void switch_address(struct redis_client *redis, const struct redis_config *config)
{
    redis->config.address.address = config->address.address;
    if (config->unresolved) {
        redis_fail(redis, config->unresolved);
        timer_stop(&redis->timer);
        return;
    }
    disconnect(redis, true);
    if (redis->was_closed)
        connect_to_redis(redis);
}

void redis_client_configure(struct redis_client *redis, const struct redis_config *config)
{
    if (config && has_same_settings(&redis->config, config) && !redis->arena.failed) {
        if (redis->config.limits_id != config->limits_id)
            text_free(&redis->failed_call); /* the call's limit may have been removed */
        redis->config.limits_id = config->limits_id;
        redis->config.timeout = config->timeout;
        if (config->unresolved ||
            !address_equal(&redis->config.address.address, &config->address.address))
            switch_address(redis, config);
        return;
    }
    disconnect(redis, false);
    timer_stop(&redis->timer);
    mark_up(redis);
    text_free(&redis->failed_call);
    arena_free(&redis->arena);
    redis->arena = (struct arena){0};
    redis->config = (struct redis_config){0};
    redis->refusals = NULL;
    if (!config)
        return;
    copy_config(redis, config);
    if (redis->arena.failed)
        mark_down(redis, "out of memory");
    else
        switch_address(redis, config);
}
