/* The keys that encrypt session tickets. Each key is used for an hour, and erased once its last
 * ticket has expired, so that a compromise of the daemon exposes no older session. Any thread may
 * call these. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/clock.h"

#define TICKET_LIFETIME (2 * HOUR)
#define TICKET_KEY_ROTATION HOUR

struct ticket_key {
    unsigned char name[16];
    unsigned char cipher_key[32];
    unsigned char mac_key[32];
    nanos encrypts_until; /* 0 for no key */
};

struct ticket_keys {
    pthread_mutex_t lock;
    struct ticket_key keys[TICKET_LIFETIME / TICKET_KEY_ROTATION + 1]; /* newest first */
};

/* Each function copies a key to `key`, or returns false if there is none. */
bool ticket_key_current(struct ticket_keys *keyring, nanos now, struct ticket_key *key);
bool ticket_key_find(struct ticket_keys *keyring, const unsigned char name[16], nanos now,
                     struct ticket_key *key);
