/* One worker's connection to the Redis that holds the shared limits. Only that worker may use it.
 * The client connects, detects failures and reconnects by itself. While Redis is down, every call
 * fails at once. */
#pragma once

#include "io/timer.h"
#include "limit/limit.h"

#define REFUSAL_CACHE_SIZE 16384

/* The state of Redis, shared by all workers. */
struct redis_health {
    atomic_uint workers_down;
    _Atomic uint64_t outages;
    atomic_uint kinds_logged; /* a bit for each kind of failure in this outage */
};

struct redis_result {
    nanos wait; /* 0 if the limit was charged */
    struct quota quota;
    int64_t time; /* the time of the charge by Redis's clock, which a refund needs */
};

struct redis_call;

struct redis_client {
    struct loop *loop;
    struct redis_health *health;
    struct redis_config config; /* its strings are in `arena` */
    struct arena arena;
    struct redisAsyncContext *context;
    atomic_uint pending_deletes; /* that Redis has not answered; any thread may read this */
    nanos connected_at;
    bool is_verified; /* Redis has run the script on this connection */
    bool was_closed;  /* the connection closed while Redis was up, so the next call reconnects */
    bool is_down;
    struct text failed_call; /* the arguments of the call whose failure marked Redis down */
    char digest[41];         /* of the script, once Redis has it */
    struct list calls;       /* oldest first */
    struct timer timer;
    struct cached_refusal {
        uint64_t tag;
        nanos until;
        nanos expires_at; /* kept short, since another client may refund or reset the key */
    } * refusals;         /* REFUSAL_CACHE_SIZE entries, which keep a flood away from Redis */
};

/* `redis` must be zeroed. */
void redis_client_init(struct redis_client *redis, struct loop *loop, struct redis_health *health);

/* Applies settings, and keeps the connection if none that affects it has changed. A NULL `config`
 * turns Redis off. Any host name in `config` must already have been looked up. */
void redis_client_configure(struct redis_client *redis, const struct redis_config *config);

/* How much longer Redis's last refusal of this key holds, or 0. */
nanos redis_cached_wait(const struct redis_client *redis, const struct limit *limit,
                        struct slice key);

/* Returns NULL if Redis is down. Otherwise `on_result` is called later, with NULL if the call
 * failed. */
struct redis_call *redis_charge(struct redis_client *redis, const struct limit *limit,
                                struct slice key, nanos lateness,
                                void (*on_result)(void *owner, const struct redis_result *),
                                void *owner);

/* Cancels the callback. With `wants_refund`, a charge that succeeds is refunded. Accepts NULL. */
void redis_call_cancel(struct redis_call *call, bool wants_refund);

void redis_refund(struct redis_client *redis, const struct limit *limit, struct slice key,
                  int64_t time);

/* Asks Redis to delete the key's meter; see `pending_deletes`. Returns false if Redis is down. */
bool redis_reset(struct redis_client *redis, const struct limit *limit, struct slice key);

extern const char redis_script[];
