/* A bounded table that holds, for each key, a meter, a count of work in flight and a queue. Any
 * thread may call it, and the counts are exact across threads.
 *
 * An account is dropped only when it is the same as a new one. While the table is full of accounts
 * in use, new keys share one overflow account. So a flood of keys neither resets other keys nor
 * escapes the limit. */
#pragma once

#include "base/list.h"
#include "limit/meter/meter.h"
#include "limit/offenders.h"

#define LIMITER_SHARDS 32

/* When a queued request wakes late, up to this much of the delay is credited to the requests behind
 * it. */
#define MAX_LATENESS (20 * MILLISECOND)

struct limiter;

struct limiter_settings {
    const struct meter_kind *kind; /* NULL if only work in flight is limited */
    struct meter_params params;
    size_t max_keys;
    unsigned max_in_flight; /* for one key; 0 for no limit */
    unsigned max_waiting;   /* in all queues together */
};

/* One request or connection, from its first try until it is allowed or refused. Set `fingerprint`,
 * `key`, `since` and `deadline`, and `wake` if it may queue. Zero the other fields. */
struct limit_request {
    uint64_t fingerprint;
    struct slice key;
    nanos since;
    nanos deadline;
    bool is_metered_in_redis;
    bool wants_quota;
    /* Asks the owner to try again; called on any thread, under a shard's lock. */
    void (*wake)(struct limit_request *request);

    bool is_queued;         /* only the owner's calls change this */
    struct list queue_link; /* in the queue of its key */
    struct list head_link;  /* in the shard's `queue_heads` while it is first in its queue */
};

enum limiter_outcome {
    LIMITER_ALLOWED,
    LIMITER_QUEUED, /* try again after `wait`, or when woken */
    LIMITER_REFUSED,
};

struct quota {
    uint64_t remaining;
    nanos reset; /* the time until more quota is available */
};

struct limiter_verdict {
    enum limiter_outcome outcome;
    nanos wait;
    bool is_in_flight; /* the caller must call limiter_release when the work ends */
    bool overflowed;   /* the request's fingerprint was changed to that of the overflow account */
    struct quota quota;
};

/* Call limiter_configure before using the limiter. */
struct limiter *limiter_create(void);

/* Keeps the limiter alive until one more call of limiter_free. */
struct limiter *limiter_hold(struct limiter *limiter);
void limiter_free(struct limiter *limiter);

/* Applies new settings. Every key keeps what it has used. Returns whether the meters' settings
 * changed. */
bool limiter_configure(struct limiter *limiter, const struct limiter_settings *settings, nanos now);

/* A queued request stays in its queue, whatever the verdict, until limiter_leave. */
struct limiter_verdict limiter_try(struct limiter *limiter, struct limit_request *request,
                                   nanos now);

/* Queues or refuses a request that passed limiter_try, but that Redis then told to wait. */
struct limiter_verdict limiter_defer(struct limiter *limiter, struct limit_request *request,
                                     nanos wait, nanos now);
void limiter_leave(struct limiter *limiter, struct limit_request *request);

/* The wait that the key's meter would impose now. Nothing is charged. */
nanos limiter_wait(struct limiter *limiter, uint64_t fingerprint, nanos now);

void limiter_charge(struct limiter *limiter, uint64_t fingerprint, double amount, nanos at);
void limiter_refund(struct limiter *limiter, uint64_t fingerprint, nanos charged_at);

/* Ends one unit of work in flight, and wakes the head of the key's queue unless `except` is in that
 * queue. */
void limiter_release(struct limiter *limiter, uint64_t fingerprint,
                     const struct limit_request *except);

/* Clears the key's meter. Returns false if the key had used nothing. */
bool limiter_reset(struct limiter *limiter, uint64_t fingerprint, nanos now);

/* These load saved accounts, before the limiter has traffic. limiter_restore_empty drops every
 * account. limiter_restore_account clears one account, and adds it even to a full table, because
 * the accounts that fill the table may have expired. limiter_restore_finish drops expired accounts
 * if the table is overfull. */
void limiter_restore_empty(struct limiter *limiter);
void limiter_restore_account(struct limiter *limiter, uint64_t fingerprint);
void limiter_restore_finish(struct limiter *limiter, nanos now);

/* Lists the most refused keys, in descending order, and returns their number. */
size_t limiter_offenders(struct limiter *limiter, struct offender out[LIMITER_SHARDS * OFFENDERS]);

size_t limiter_key_count(const struct limiter *limiter);
size_t limiter_waiting(const struct limiter *limiter);
