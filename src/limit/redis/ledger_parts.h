/* What ledger.c and ledger_call.c need of each other. */
#pragma once

#include "limit/redis/ledger.h"
#include "limit/redis/redis_events.h"

/* Whether a call may be sent. It connects again if Redis had closed the connection. */
bool ledger_is_ready(struct ledger *ledger);

/* Takes Redis for down, and ends the connection. */
void ledger_fail(struct ledger *ledger, const char *why);

/* Sends `failed_call` again, and refunds it if it is charged. False without memory. */
bool ledger_repeat_failed_call(struct ledger *ledger,
                               void (*on_answer)(void *ledger, const struct ledger_answer *));

/* Whether the reply is from the connection in use, and no error. An error ends the connection. */
bool ledger_accepts(struct redisAsyncContext *context, const struct redisReply *reply);

#define LEDGER_NUMBERS 4

/* Likewise, for a reply of the script: anything but its numbers ends the connection. */
bool ledger_read_numbers(struct redisAsyncContext *context, const struct redisReply *reply,
                         int64_t numbers[LEDGER_NUMBERS]);

/* These two need a connection. The first is for a Redis that has forgotten the script. */
void ledger_load_script_again(struct ledger *ledger);
bool ledger_delete(struct ledger *ledger, const char *key);

/* Sets the ledger's timer to the first deadline. */
void ledger_watch_oldest_call(struct ledger *ledger);
