/* A keyring has the newest good keys from one JWKS or one key file, and keeps them up to date on
 * the control loop. Generations share it for as long as the source of the keys stays the same. */
#pragma once

#include "config/auth_config.h"
#include "io/wakeup.h"
#include "jose/key_set.h"

struct upstream_context;

/* These six are for the control thread, or a task while the control loop stands still. */

/* Returns a keyring with one reference, or NULL. */
struct keyring *keyring_create(const struct jwt_config *config);
struct keyring *keyring_retain(struct keyring *keyring);
void keyring_release(struct keyring *keyring);

/* Starts the updates, or moves them to a new configuration, for which a JWKS is fetched anew.
 * `auth` must last until the next call of either function. A keyring that has stopped keeps its
 * keys. */
void keyring_run(struct keyring *keyring, const struct auth_config *auth, struct loop *control,
                 struct upstream_context *worker);
void keyring_stop(struct keyring *keyring);

/* Gives a running keyring the JWKS that the old process of an upgrade had. It serves until a fetch
 * succeeds. */
void keyring_inherit(struct keyring *keyring, struct slice jwks);

/* Any thread may call the rest. */

/* The serial of the keys, or 0 if there are none yet. This takes no lock. */
uint64_t keyring_serial(const struct keyring *keyring);

/* Returns a reference to the keys, or NULL. */
struct key_set *keyring_keys(struct keyring *keyring);

struct keyring_waiter {
    struct list link;
    struct wakeup wakeup;
};

enum key_search {
    KEYS_ARE_COMING,  /* the waiter will be woken, and should then try again */
    KEYS_ARE_CURRENT, /* the key does not exist, as far as is known */
    KEYS_ARE_UNAVAILABLE,
};

/* For a token that the keys with this serial do not know. Joins the fetch that is under way, or
 * starts one if the last that a token caused is some seconds ago. The waiter must not be waiting.
 */
enum key_search keyring_search(struct keyring *keyring, uint64_t serial,
                               struct keyring_waiter *waiter, nanos now);

/* For the waiter's own thread. It is then not woken. */
void keyring_cancel_wait(struct keyring *keyring, struct keyring_waiter *waiter);
