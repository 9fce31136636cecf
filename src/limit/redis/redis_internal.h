/* Functions shared by redis_client.c and redis_call.c, on the client's worker. */
#pragma once

#include "limit/redis/redis_client.h"
#include "limit/redis/redis_events.h"

/* Whether a call may be sent. It connects again if Redis had closed the connection. */
bool redis_is_ready(struct redis_client *redis);

/* Marks Redis down, closes the connection and schedules a reconnect. */
void redis_fail(struct redis_client *redis, const char *reason);

/* Sends `failed_call` again, and refunds it if it is charged. False without memory. */
bool redis_retry_failed_call(struct redis_client *redis,
                             void (*on_result)(void *redis, const struct redis_result *));

/* Whether the reply is from the connection in use, and no error. An error ends the connection. */
bool redis_check_reply(struct redisAsyncContext *context, const struct redisReply *reply);

#define SCRIPT_REPLY_LENGTH 4

/* Like redis_check_reply, for the script's reply. Anything but its four integers ends the
 * connection. */
bool redis_read_numbers(struct redisAsyncContext *context, const struct redisReply *reply,
                        int64_t numbers[SCRIPT_REPLY_LENGTH]);

/* Both need an open connection. redis_reload_script is called after a NOSCRIPT error. */
void redis_reload_script(struct redis_client *redis);
bool redis_delete(struct redis_client *redis, const char *key);

/* Sets the client's timer to the deadline of the oldest pending call. */
void redis_update_timer(struct redis_client *redis);
