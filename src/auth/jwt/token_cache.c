#include "auth/jwt/token_cache.h"

#include <stdlib.h>

#include "base/hash.h"

struct entry {
    struct list link;
    uint64_t hash;
    size_t size;
    struct verified_token verified;
    char text[];
};

static struct slice key_of(const uint64_t *hash)
{
    return (struct slice){(const char *)hash, sizeof *hash};
}

static void remove_entry(struct token_cache *cache, struct entry *entry)
{
    table_remove(&cache->by_hash, key_of(&entry->hash));
    list_remove(&entry->link);
    cache->size -= entry->size;
    free(entry);
}

void token_cache_init(struct token_cache *cache, uint64_t seed)
{
    *cache = (struct token_cache){.seed = seed};
    list_init(&cache->entries);
}

void token_cache_clear(struct token_cache *cache)
{
    LIST_EACH (node, &cache->entries)
        free(CONTAINER_OF(node, struct entry, link));
    table_free(&cache->by_hash);
    token_cache_init(cache, cache->seed);
}

/* Tokens are compared only if their hashes are equal, so the time taken tells nothing of them. */
const struct verified_token *token_cache_find(struct token_cache *cache, struct slice token)
{
    uint64_t hash = hash_seeded(token, cache->seed);
    struct entry *entry = table_get(&cache->by_hash, key_of(&hash));
    if (!entry || !slice_equal(entry->verified.token, token))
        return NULL;
    list_remove(&entry->link);
    list_append(&cache->entries, &entry->link);
    return &entry->verified;
}

static struct entry *copy_of(const struct verified_token *verified)
{
    struct verified_token copy = *verified;
    struct slice *texts[] = {&copy.token, &copy.identity.user, &copy.identity.claims,
                             &copy.identity.cache_key};
    size_t size = sizeof(struct entry);
    for (size_t i = 0; i < LENGTH_OF(texts); i++)
        size += texts[i]->length;
    struct entry *entry = malloc(size);
    if (!entry)
        return NULL;
    char *next = entry->text;
    for (size_t i = 0; i < LENGTH_OF(texts); i++) {
        texts[i]->data = memcpy(next, texts[i]->data, texts[i]->length);
        next += texts[i]->length;
    }
    entry->size = size;
    entry->verified = copy;
    return entry;
}

void token_cache_add(struct token_cache *cache, const struct verified_token *verified)
{
    struct entry *entry = copy_of(verified);
    if (!entry)
        return;
    entry->hash = hash_seeded(verified->token, cache->seed);
    struct entry *rival = table_get(&cache->by_hash, key_of(&entry->hash));
    if (rival)
        remove_entry(cache, rival);
    LIST_EACH (node, &cache->entries) {
        if (cache->size + entry->size <= TOKEN_CACHE_SIZE)
            break;
        remove_entry(cache, CONTAINER_OF(node, struct entry, link));
    }
    if (!table_put(&cache->by_hash, key_of(&entry->hash), entry)) {
        free(entry);
        return;
    }
    list_append(&cache->entries, &entry->link);
    cache->size += entry->size;
}
