/* A bounded table with a meter, a count of work in flight and a line for each key, exact across
 * threads.
 *
 * Only an account that equals a new one is ever forgotten. While the table is full of accounts in
 * use, new keys share a single one: a flood neither resets anyone nor goes free. */
#pragma once

#include "base/list.h"
#include "limit/meter/meter.h"
#include "limit/offenders.h"

#define LIMITER_SHARDS 32

/* The most of a late wake-up that is made good to those behind. */
#define MAX_LATENESS (20 * MILLISECOND)

struct limiter;

struct limiter_settings {
    const struct meter_kind *kind; /* NULL if only work in flight is limited */
    struct meter_params params;
    size_t max_keys;
    unsigned max_in_flight; /* for one key; 0 for any number */
    unsigned max_waiting;   /* in all lines together */
};

/* One arrival, from its first try until it is settled. Set `fingerprint`, `key`, `since` and
 * `deadline`, and for one that may wait, `wake`; zero the rest. */
struct limit_request {
    uint64_t fingerprint;
    struct slice key;
    nanos since;
    nanos deadline;
    bool is_metered_in_redis;
    bool wants_quota;
    void (*wake)(struct limit_request *request); /* try again; called on any thread, under a lock */

    bool is_queued;         /* only the owner's calls change this */
    struct list queue_link; /* with the others of its key */
    struct list head_link;  /* with the first of every other key, while it is first itself */
};

enum limiter_outcome {
    LIMITER_ALLOWED,
    LIMITER_QUEUED, /* try again after `wait`, or when woken */
    LIMITER_REFUSED,
};

struct quota {
    uint64_t remaining;
    nanos reset; /* until there is more */
};

struct limiter_verdict {
    enum limiter_outcome outcome;
    nanos wait;
    bool is_in_flight; /* it passed, and must be released */
    bool overflowed;   /* judged by the shared account, whose fingerprint the petition now has */
    struct quota quota;
};

/* The limiter must be tuned before use. */
struct limiter *limiter_create(void);

/* Keeps the limiter alive until one more call of limiter_free. */
struct limiter *limiter_hold(struct limiter *limiter);
void limiter_free(struct limiter *limiter);

/* Every key keeps what it has used. Returns whether the meters had to change. */
bool limiter_configure(struct limiter *limiter, const struct limiter_settings *settings, nanos now);

/* Whatever the verdict, a petition that is in line stays there until it leaves. */
struct limiter_verdict limiter_try(struct limiter *limiter, struct limit_request *request,
                                   nanos now);

/* For one that passed here, and that the meter elsewhere then told to wait. */
struct limiter_verdict limiter_defer(struct limiter *limiter, struct limit_request *request,
                                     nanos wait, nanos now);
void limiter_leave(struct limiter *limiter, struct limit_request *request);

/* What the key's meter would ask for now. */
nanos limiter_wait(struct limiter *limiter, uint64_t fingerprint, nanos now);

void limiter_charge(struct limiter *limiter, uint64_t fingerprint, double amount, nanos at);
void limiter_refund(struct limiter *limiter, uint64_t fingerprint, nanos charged_at);

/* Wakes the first in line, unless that is `except`. */
void limiter_release(struct limiter *limiter, uint64_t fingerprint,
                     const struct limit_request *except);

/* False if the key had used nothing. */
bool limiter_reset(struct limiter *limiter, uint64_t fingerprint, nanos now);

/* These three read saved accounts back, before the limiter has traffic. The first drops every
 * account. The second empties one account, and adds it even to a full table, because the accounts
 * that fill the table may have expired since. The third drops those if the table is overfull. */
void limiter_restore_empty(struct limiter *limiter);
void limiter_restore_account(struct limiter *limiter, uint64_t fingerprint);
void limiter_restore_finish(struct limiter *limiter, nanos now);

/* Most refused first. Returns how many there are. */
size_t limiter_offenders(struct limiter *limiter, struct offender out[LIMITER_SHARDS * OFFENDERS]);

size_t limiter_key_count(const struct limiter *limiter);
size_t limiter_waiting(const struct limiter *limiter);
