#include "io/tls/tickets.h"

#include <openssl/rand.h>
#include <string.h>

#include "base/macros.h"

static void erase_expired(struct ticket_keys *ring, nanos now)
{
    for (size_t i = 0; i < LENGTH_OF(ring->keys); i++) {
        if (now >= ring->keys[i].encrypts_until + TICKET_LIFETIME)
            ring->keys[i] = (struct ticket_key){0};
    }
}

bool ticket_key_current(struct ticket_keys *ring, nanos now, struct ticket_key *key)
{
    pthread_mutex_lock(&ring->lock);
    erase_expired(ring, now);
    if (now >= ring->keys[0].encrypts_until && RAND_priv_bytes((void *)key, sizeof *key) == 1) {
        key->encrypts_until = now + TICKET_KEY_ROTATION;
        memmove(ring->keys + 1, ring->keys, sizeof ring->keys - sizeof *key);
        ring->keys[0] = *key;
    }
    *key = ring->keys[0];
    pthread_mutex_unlock(&ring->lock);
    return now < key->encrypts_until;
}

bool ticket_key_find(struct ticket_keys *ring, const unsigned char name[16], nanos now,
                     struct ticket_key *key)
{
    key->encrypts_until = 0;
    pthread_mutex_lock(&ring->lock);
    erase_expired(ring, now);
    for (size_t i = 0; i < LENGTH_OF(ring->keys) && key->encrypts_until == 0; i++) {
        if (memcmp(ring->keys[i].name, name, sizeof key->name) == 0)
            *key = ring->keys[i];
    }
    pthread_mutex_unlock(&ring->lock);
    return key->encrypts_until != 0;
}
