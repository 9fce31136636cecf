/* One worker's connection to the Redis that keeps the shared limits. It connects, gives up and
 * returns by itself; while it is down, every call fails at once. */
#pragma once

#include "io/timer.h"
#include "limit/limit.h"

#define REFUSAL_CACHE_SIZE 16384

/* The whole daemon's. */
struct redis_health {
    atomic_uint workers_down;
    _Atomic uint64_t outages;
    atomic_uint kinds_logged; /* a bit for each kind of failure in this outage */
};

struct redis_result {
    nanos wait; /* 0 if it was charged */
    struct quota quota;
    int64_t time; /* Redis's, which a refund needs */
};

struct redis_call;

struct redis_client {
    struct loop *loop;
    struct redis_health *health;
    struct redis_config config; /* with its texts in `arena` */
    struct arena arena;
    struct redisAsyncContext *context;
    nanos connected_at;
    bool is_verified; /* Redis has run the script on this connection */
    bool was_closed;  /* by a Redis that is not known to be down, so the next call connects */
    bool is_down;
    struct text failed_call; /* the words of the call that took Redis down */
    char digest[41];         /* of the script, once Redis has it */
    struct list calls;       /* oldest first */
    struct timer timer;
    struct cached_refusal {
        uint64_t tag;
        nanos until;
        nanos expires_at; /* a refund or a reset elsewhere may have freed it */
    } * refusals;         /* LEDGER_MEMORY of the latest, so that a flood stays here */
};

/* `ledger` is zeroed. */
void redis_client_init(struct redis_client *redis, struct loop *loop, struct redis_health *health);

/* Keeps the connection if nothing that matters has changed. With NULL, Redis is not used. The
 * address of a host name is already in `config`. */
void redis_client_configure(struct redis_client *redis, const struct redis_config *config);

/* How much longer Redis's last refusal of this key holds, or 0. */
nanos redis_cached_wait(const struct redis_client *redis, const struct limit *limit,
                        struct slice key);

/* NULL if Redis is down. Otherwise `on_answer` is called later, with NULL if Redis failed. */
struct redis_call *redis_charge(struct redis_client *redis, const struct limit *limit,
                                struct slice key, nanos lateness,
                                void (*on_result)(void *owner, const struct redis_result *),
                                void *owner);

/* Its owner no longer wants the answer. Accepts NULL. */
void redis_call_cancel(struct redis_call *call, bool wants_refund);

void redis_refund(struct redis_client *redis, const struct limit *limit, struct slice key,
                  int64_t time);

/* False if Redis is down. */
bool redis_reset(struct redis_client *redis, const struct limit *limit, struct slice key);

extern const char redis_script[];
