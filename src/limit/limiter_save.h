/* Reads the accounts of a limiter out, so that they can be saved. Any thread may call these while
 * workers use the limiter: a lock is held for only a few accounts at a time. */
#pragma once

#include "limit/limiter.h"

/* The functions are called under a lock. */
struct account_visitor {
    /* Called for a changed account before its uses, which replace those that were saved. */
    void (*on_change)(uint64_t fingerprint, void *context);

    /* Called for each use that still counts, with the arguments of limiter_charge. */
    void (*on_use)(uint64_t fingerprint, double amount, nanos at, void *context);
    void *context;
};

/* Visits the uses of every account. */
void limiter_each_use(struct limiter *limiter, nanos now, const struct account_visitor *visitor);

/* One thread at a time may call the next three functions. limiter_save_all visits the uses of every
 * account, and makes the limiter track which accounts change afterwards. */
void limiter_save_all(struct limiter *limiter, nanos now, const struct account_visitor *visitor);

/* False if limiter_save_changes would miss something, so that limiter_save_all is needed. */
bool limiter_tracks_changes(struct limiter *limiter);

/* Visits the accounts that were charged, refunded or reset since they were last saved. */
void limiter_save_changes(struct limiter *limiter, nanos now,
                          const struct account_visitor *visitor);
