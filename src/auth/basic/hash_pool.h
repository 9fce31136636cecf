/* The threads that verify passwords, and their queue, which all `auth` entries share. The threads
 * have a low priority, are started as they are needed, and end after a while without work. Only a
 * waiter's own worker may call these. */
#pragma once

#include "auth/basic/credentials.h"
#include "base/address.h"
#include "io/wakeup.h"

/* A request that waits to hear whether its password is right. */
struct hash_waiter {
    struct wakeup done;          /* the owner initialises this */
    enum password_result result; /* valid once `done` is delivered */
    struct hash_job *job;        /* this and `link` are the pool's, under its lock */
    struct list link;
};

/* Has the credentials verified, unless the same ones already wait or are being hashed. A right
 * password is noted in `users`. If the queue has no room, or loses it to a client that has less of
 * the queue, the result is PASSWORD_UNCHECKED. `workers` is how many the daemon has. */
void hash_pool_submit(struct hash_waiter *waiter, struct users *users,
                      const struct credentials *credentials, const struct ip *client,
                      unsigned workers);

/* Must follow every submission. Work that has not begun is dropped with its last waiter. */
void hash_pool_leave(struct hash_waiter *waiter);
