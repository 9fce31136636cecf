#include "io/tls/tickets.h"

#include <openssl/rand.h>
#include <string.h>

#include "base/macros.h"

static void erase_expired(struct ticket_keys *keyring, nanos now)
{
    for (size_t i = 0; i < LENGTH_OF(keyring->keys); i++) {
        if (now >= keyring->keys[i].encrypts_until + TICKET_LIFETIME)
            keyring->keys[i] = (struct ticket_key){0};
    }
}

bool ticket_key_current(struct ticket_keys *keyring, nanos now, struct ticket_key *key)
{
    pthread_mutex_lock(&keyring->lock);
    erase_expired(keyring, now);
    if (now >= keyring->keys[0].encrypts_until && RAND_priv_bytes((void *)key, sizeof *key) == 1) {
        key->encrypts_until = now + TICKET_KEY_ROTATION;
        memmove(keyring->keys + 1, keyring->keys, sizeof keyring->keys - sizeof *key);
        keyring->keys[0] = *key;
    }
    *key = keyring->keys[0];
    pthread_mutex_unlock(&keyring->lock);
    return now < key->encrypts_until;
}

bool ticket_key_find(struct ticket_keys *keyring, const unsigned char name[16], nanos now,
                     struct ticket_key *key)
{
    key->encrypts_until = 0;
    pthread_mutex_lock(&keyring->lock);
    erase_expired(keyring, now);
    for (size_t i = 0; i < LENGTH_OF(keyring->keys) && key->encrypts_until == 0; i++) {
        if (memcmp(keyring->keys[i].name, name, sizeof key->name) == 0)
            *key = keyring->keys[i];
    }
    pthread_mutex_unlock(&keyring->lock);
    return key->encrypts_until != 0;
}
