#include "base/hash.h"
#include "cache/fill_state.h"
#include "cache/key.h"

#define MOST_USES 3
#define SECONDS_OF_A_PASS 60

static struct pass_note *pass_note_for(struct cache_shard *shard, uint64_t hash)
{
    return &shard->passes[(hash >> 32) % PASSES_PER_SHARD];
}

void shard_note_pass(struct cache_shard *shard, uint64_t hash, bool is_unshared)
{
    struct pass_note *note = pass_note_for(shard, hash);
    if (is_unshared)
        *note = (struct pass_note){(uint32_t)hash, clock_boot() / SECOND + SECONDS_OF_A_PASS};
    else if (note->hash == (uint32_t)hash)
        note->until = 0;
}

/* The request's variant under one list of names, worked out once. */
struct variant {
    const struct http_head *request;
    struct slice names;
    struct text text;
};

static struct slice variant_under(struct variant *variant, struct slice names)
{
    if (!slice_equal(variant->names, names)) {
        variant->names = names;
        text_truncate(&variant->text, 0);
        vary_describe(names, variant->request, &variant->text);
    }
    return text_slice(&variant->text);
}

static bool suits(struct variant *variant, const struct object *object)
{
    struct slice names = object_text(object, TEXT_VARY);
    return names.length == 0 ||
           (slice_equal(variant_under(variant, names), object_text(object, TEXT_VARIANT)) &&
            !variant->text.failed);
}

static void find_object(struct cache_shard *shard, const struct query *query,
                        struct variant *variant, struct lookup *found)
{
    struct object *object = index_bucket(&shard->index, query->hash);
    for (; object; object = object->next_in_bucket) {
        if (!object_is_under(object, query->hash, query->key) || object->source != query->source)
            continue;
        if (suits(variant, object))
            break;
        found->has_other_variants = true;
    }
    if (!object)
        return;
    struct freshness freshness = object_freshness(object, query->now);
    object->uses = MIN(object->uses + 1, MOST_USES);
    found->object = object_hold(object);
    found->usability = policy_usability(&freshness, &query->directives, query->now);
}

/* An answer that has begun is as good as stored: it can go stale, and a client can refuse it. */
static bool will_serve(const struct fill *fill, const struct query *query)
{
    return !fill->object || policy_usability(&fill->object->freshness, &query->directives,
                                             query->now) != USE_ONCE_VALIDATED;
}

static struct fill *find_fill(struct cache_shard *shard, const struct query *query,
                              struct variant *variant, uint64_t expected)
{
    LIST_EACH (node, &shard->fills) {
        struct fill *fill = CONTAINER_OF(node, struct fill, link);
        if (fill->hash == query->hash && fill->is_joinable && fill->source == query->source &&
            slice_equal(fill_key(fill), query->key) && will_serve(fill, query) &&
            (fill->object ? suits(variant, fill->object) : fill->variant == expected))
            return fill;
    }
    return NULL;
}

static void join_or_lead(struct cache *cache, const struct query *query, struct variant *variant,
                         struct cache_reader *reader, struct lookup *found)
{
    struct cache_shard *shard = cache_shard(cache, query->hash);
    const struct pass_note *note = pass_note_for(shard, query->hash);
    found->was_unshared = note->hash == (uint32_t)query->hash && note->until > query->now / SECOND;
    uint64_t expected = hash_bytes(
        variant_under(variant, variant->names.length > 0 ? variant->names : query->vary));
    bool is_in_a_hurry = found->usability == USE_AND_REVALIDATE;
    bool collapses = is_in_a_hurry || (query->may_wait && !found->was_unshared);
    struct fill *fill = collapses ? find_fill(shard, query, variant, expected) : NULL;
    if (fill && !is_in_a_hurry)
        fill_join(fill, reader);
    if (fill || !query->may_fetch || !(found->fill = fill_create(cache, query)))
        return;
    found->fill->variant = expected;
    found->fill->is_joinable = collapses;
    found->fill->replaces = found->object != NULL;
}

struct lookup cache_look_up(struct cache *cache, const struct query *query,
                            struct cache_reader *reader)
{
    struct cache_shard *shard = cache_shard(cache, query->hash);
    struct lookup found = {.usability = USE_ONCE_VALIDATED};
    struct variant variant = {.request = query->request};
    pthread_mutex_lock(&shard->lock);
    find_object(shard, query, &variant, &found);
    if (found.usability != USE_AS_IS)
        join_or_lead(cache, query, &variant, reader, &found);
    pthread_mutex_unlock(&shard->lock);
    text_free(&variant.text);
    return found;
}
