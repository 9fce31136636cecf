#include "jose/key_set.h"

#include <stdlib.h>

struct key_set *key_set_create(struct slice source)
{
    static _Atomic uint64_t last_serial;
    struct key_set *set = calloc(1, sizeof *set);
    if (!set)
        return NULL;
    set->refs = 1;
    set->serial = ++last_serial;
    set->source = digest_of(source);
    if (ARENA_ARRAY(&set->arena, set->keys, MAX_KEYS))
        return set;
    key_set_release(set);
    return NULL;
}

const char *key_set_add(struct key_set *set, struct jws_key key)
{
    const char *fault = set->arena.failed             ? "it does not fit in memory"
                        : set->keys.count == MAX_KEYS ? "it has over 100 keys"
                                                      : jws_key_weakness(&key);
    if (!fault)
        set->keys.items[set->keys.count++] = key;
    return fault;
}

static void free_key(void *key)
{
    EVP_PKEY_free(key);
}

EVP_PKEY *key_set_adopt(struct key_set *set, EVP_PKEY *key)
{
    return key ? arena_adopt(&set->arena, key, free_key) : NULL;
}

struct key_set *key_set_retain(struct key_set *set)
{
    if (set)
        set->refs++;
    return set;
}

void key_set_release(struct key_set *set)
{
    if (!set || --set->refs > 0)
        return;
    arena_free(&set->arena);
    free(set);
}
