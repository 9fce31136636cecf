/* A cache with no background work and no disk: its indexes, eviction, purges and file format. */
#include <stdio.h>

#include "cache/disk/object_file.h"
#include "cache/fill.h"
#include "http/h2/block.h"
#include "messages.h"

static struct registry caches;
static struct cache *cache;

static void resize(size_t size)
{
    cache_configure(cache, &(struct cache_config){.size = size, .max_object = size / 8});
}

static void open_cache(size_t size)
{
    caches_init(&caches);
    cache = cache_hold(&caches, "test", 1);
    cache->secret = 1;
    resize(size);
}

static void close_cache(void)
{
    cache_stop(cache);
    ck_assert_uint_eq(cache->budget.used, cache->overhead);
    ck_assert_uint_eq(cache->small_queue_bytes, 0);
    record_release(&cache->record);
    registry_free(&caches);
}

struct name {
    char string[32];
};

static struct name name_of(const char *stem, unsigned number)
{
    struct name name;
    snprintf(name.string, sizeof name.string, "%s%u", stem, number);
    return name;
}

static struct object *create(const char *key, uint64_t source, const char *tags)
{
    struct text fields = {0};
    http_block_add(&fields, slice_of("Cache-Tag"), slice_of(tags));
    struct object_draft draft = {
        cache_hash(cache, slice_of(key)),
        source,
        200,
        {.lifetime = 60},
        .texts = {[TEXT_KEY] = slice_of(key), [TEXT_FIELDS] = text_slice(&fields)}};
    struct object *object = object_create(&cache->budget, &draft);
    text_free(&fields);
    return object;
}

/* The object is the caller's to release. */
static struct object *put(const char *key, uint64_t source, const char *tags, size_t size)
{
    struct object *object = create(key, source, tags);
    object->body = cache_create_body(cache, size);
    object->body->length = size;
    shard_store(cache, object);
    return object;
}

static struct lookup look_up(const char *key, bool may_fetch)
{
    static const struct http_head request;
    struct query query = {slice_of(key), cache_hash(cache, slice_of(key)), .request = &request,
                          .directives = directives_parse(&request, "none"), .may_fetch = may_fetch};
    return cache_look_up(cache, &query, NULL);
}

static bool is_hit(const char *key)
{
    struct object *object = look_up(key, false).object;
    bool is_there = object != NULL;
    object_release(object);
    return is_there;
}

static size_t run_purge(struct selector selector, bool only_marks)
{
    struct purge purge = {cache, {&selector, 1}, .is_soft = only_marks};
    purge_run(&purge);
    return purge.count;
}

TEST(a_bloom_filter_forgets_nothing_and_is_seldom_wrong)
{
    struct bloom bloom = {0};
    ck_assert(bloom_resize(&bloom, 1000));
    size_t count = bloom_capacity(&bloom);
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        bloom_add(&bloom, i);
    for (size_t i = 0; i < count; i++) {
        HOLDS(bloom_has(&bloom, i));
        wrong += bloom_has(&bloom, count + i);
    }
    ck_assert_uint_lt(wrong, count / 50);
    bloom_clear(&bloom);
    ck_assert(!bloom_has(&bloom, 0));
    bloom_free(&bloom);
}

/* Enough that a purge of one of the three tags takes several turns in each shard. */
#define MODEL_SIZE 18000

static struct entry {
    struct object *object;
    bool is_listed;
    bool is_marked;
} model[MODEL_SIZE];

/* Two sources share each key. */
static void put_entry(unsigned number)
{
    object_release(model[number].object);
    model[number] = (struct entry){
        put(name_of("/", number / 2).string, number % 2, name_of("all t", number % 3).string, 0),
        true, false};
}

static bool model_selects(const struct selector *selector, unsigned number)
{
    struct name key = name_of("/", number / 2);
    if (selector->kind == SELECT_TAG)
        return slice_is(selector->text, "all") ||
               slice_is(selector->text, name_of("t", number % 3).string);
    return selector->kind == SELECT_URL
               ? slice_is(selector->text, key.string)
               : slice_starts_with(slice_of(key.string), selector->text.data);
}

static void purge_both(struct selector selector, bool only_marks)
{
    size_t count = run_purge(selector, only_marks);
    for (unsigned i = 0; i < MODEL_SIZE; i++) {
        struct entry *entry = &model[i];
        if (entry->is_listed && !(only_marks && entry->is_marked) && model_selects(&selector, i)) {
            entry->is_listed = only_marks;
            entry->is_marked |= only_marks;
            count--;
        }
        HOLDS(entry->object->is_stored == entry->is_listed);
        HOLDS(entry->object->is_marked_stale == entry->is_marked);
    }
    HOLDS(count == 0);
}

/* Every listed object is reached by its hash and in order, and no other is. */
static void check_index(struct cache_shard *shard)
{
    size_t count = 0;
    struct name last = {""};
    for (struct object *object = shard->index.first[0]; object; object = object->next[0]) {
        struct name key;
        snprintf(key.string, sizeof key.string, "%.*s", SLICE_ARGS(object_text(object, TEXT_KEY)));
        int order = strcmp(last.string, key.string);
        HOLDS(order <= 0 && object->is_stored && shard_find_variant(cache, object) == object);
        HOLDS(order == 0 || index_seek(&shard->index, slice_of(key.string)) == object);
        last = key;
        count++;
    }
    HOLDS(count == shard->count);
}

static void fill_model(void)
{
    for (unsigned i = 0; i < MODEL_SIZE; i++)
        put_entry(i);
}

static void drop_model(void)
{
    for (unsigned i = 0; i < MODEL_SIZE; i++) {
        object_release(model[i].object);
        model[i].object = NULL;
    }
}

TEST_TIMES(purges_agree_with_a_naive_model, 2)
{
    static const struct selector selectors[] = {
        {SELECT_TAG, SLICE("t0")},    {SELECT_TAG, SLICE("t1")},     {SELECT_TAG, SLICE("all")},
        {SELECT_TAG, SLICE("none")},  {SELECT_URL, SLICE("/12")},    {SELECT_URL, SLICE("/")},
        {SELECT_PREFIX, SLICE("/1")}, {SELECT_PREFIX, SLICE("/77")}, {SELECT_PREFIX, SLICE("")}};
    struct random random = {_i};
    open_cache(16 << 20);
    fill_model();
    purge_both(selectors[0], _i);
    for (int round = 0; round < 16; round++) {
        for (int i = 0; i < MODEL_SIZE / 4; i++)
            put_entry(random_below(&random, MODEL_SIZE));
        resize((size_t)16 << (20 + random_below(&random, 3)));
        purge_both(ONE_OF(&random, selectors), random_below(&random, 2));
        check_index(&cache->shards[round]);
    }
    drop_model();
    close_cache();
}

static void *keep_resizing(void *is_over)
{
    for (unsigned i = 0; !*(atomic_bool *)is_over; i++)
        resize((size_t)16 << (20 + i % 2));
    return NULL;
}

TEST(a_purge_misses_nothing_while_a_reload_resizes_the_index)
{
    open_cache(16 << 20);
    for (int round = 0; round < 6; round++) {
        atomic_bool is_over = false;
        pthread_t thread;
        fill_model();
        ck_assert_int_eq(pthread_create(&thread, NULL, keep_resizing, &is_over), 0);
        size_t count = run_purge((struct selector){SELECT_TAG, SLICE("all")}, false);
        is_over = true;
        pthread_join(thread, NULL);
        ck_assert_uint_eq(count, MODEL_SIZE);
    }
    drop_model();
    close_cache();
}

TEST(size_is_a_bound_and_a_scan_spares_what_was_used)
{
    struct random random = {1};
    open_cache(1 << 20);
    for (unsigned i = 0; i < 100; i++) {
        object_release(put(name_of("/used/", i).string, 0, "", 2000));
        HOLDS(is_hit(name_of("/used/", i).string));
    }
    for (unsigned i = 0; i < 5000; i++) {
        object_release(put(name_of("/scan/", i).string, 0, "", random_below(&random, 8000)));
        HOLDS(cache->budget.used <= cache->size);
    }
    for (unsigned i = 0; i < 100; i++)
        HOLDS(is_hit(name_of("/used/", i).string));
    close_cache();
}

TEST(a_body_that_is_still_being_sent_keeps_its_space)
{
    open_cache(1 << 20);
    struct object *object = put("/", 0, "", 600000);
    ck_assert_ptr_null(cache_create_body(cache, 600000));
    object_release(object);
    ck_assert(cache_make_space(cache, 600000));
    close_cache();
}

TEST(one_key_holds_only_so_many_objects)
{
    open_cache(1 << 20);
    for (unsigned source = 0; source < 100; source++)
        object_release(put("/", source, "", 1));
    ck_assert_uint_eq(cache_object_count(cache), 32);
    cache_invalidate(cache, slice_of("/"));
    ck_assert_uint_eq(cache_object_count(cache), 0);
    close_cache();
}

TEST(an_earlier_answer_that_ends_later_does_not_replace_a_newer_one)
{
    open_cache(1 << 20);
    struct fill *fills[2];
    for (int i = 0; i < 2; i++) {
        struct object *object = create("/", 0, "");
        fills[i] = look_up("/", true).fill;
        ck_assert(fill_begin(fills[i], object, 3, NULL));
        object_release(object);
    }
    fill_write(fills[1], slice_of("new"), true);
    fill_write(fills[0], slice_of("old"), true);
    struct object *stored = look_up("/", false).object;
    ASSERT_SLICE(body_slice(stored->body), "new");
    object_release(stored);
    close_cache();
}

/* A reader on another worker can have the last byte before the fill has stored the object. */
TEST(a_reader_that_has_every_byte_knows_the_body_that_will_be_stored)
{
    open_cache(1 << 20);
    struct object *object = create("/", 0, "");
    struct fill *fill = look_up("/", true).fill;
    ck_assert(fill_begin(fill, object, 3, NULL));
    struct cache_reader reader = {.fill = fill}; /* only polls, so it needs no wakeup */
    fill_write(fill, slice_of("al"), false);
    ck_assert_ptr_null(reader_status(&reader).whole);
    fill_write(fill, slice_of("l"), false);
    struct body *whole = reader_status(&reader).whole;
    fill_write(fill, slice_of(""), true);
    ck_assert_ptr_eq(whole, object->body);
    object_release(object);
    close_cache();
}

/* Existing disk caches hold files like this one, so every later version must read it. */
static const char version_1[] = "evenkeel-cache 1\n"
                                "\x08\x07\x06\x05\x04\x03\x02\x01"
                                "\x94\x01\x00\x00\x00\x00\x00\x00"
                                "\x00\x0a\x49\xbc\x81\xb9\xe1\x0a"
                                "\x3c\x00\x00\x00\x00\x00\x00\x00"
                                "\x05\x00\x00\x00\x00\x00\x00\x00"
                                "\x07\x00\x00\x00\x00\x00\x00\x00"
                                "\x01\x00\x00\x00\x00\x00\x00\x00"
                                "\x0a\x00\x00\x00\x00\x00\x00\x00"
                                "\x06\x00\x00\x00\x00\x00\x00\x00"
                                "\x04\x00\x00\x00\x00\x00\x00\x00"
                                "\x12\x00\x00\x00\x00\x00\x00\x00"
                                "http://a/b"
                                "x-kind"
                                "=1,\n"
                                "\x09\x00\x00\x00\x01\x00\x00\x00"
                                "Cache-Tagt"
                                "body"
                                "\xa2\x5a\xff\x57\x4e\x73\x2b\xfa";

TEST(a_file_of_version_1_is_read_and_written_back_as_version_2)
{
    struct slice file = BYTES(version_1);
    struct object_draft draft;
    struct slice body;
    ck_assert_uint_eq(object_file_read(file, &draft, &body), 1);
    ck_assert(draft.source == 0x0102030405060708 && draft.status == 404);
    struct freshness said = draft.freshness;
    ck_assert(said.born_at == 784111777 * SECOND && said.lifetime == 60 &&
              said.while_revalidating == 5 && said.if_error == 7 && said.may_be_stale);
    ASSERT_SLICE(draft.texts[TEXT_KEY], "http://a/b");
    ASSERT_SLICE(draft.texts[TEXT_VARY], "x-kind");
    ASSERT_SLICE(draft.texts[TEXT_VARIANT], "=1,\n");
    ASSERT_SLICE(body, "body");

    open_cache(1 << 20);
    struct object *object = object_create(&cache->budget, &draft);
    ck_assert(object_has_tag(object, tag_id(slice_of("t"))));
    object->body = cache_create_body(cache, body.length);
    memcpy(object->body->bytes, body.data, object->body->length = body.length);
    struct text again = {0};
    object_file_write_header(object, 0, 0, &again);
    uint64_t checksum = object_file_checksum(text_slice(&again), body);
    text_add(&again, body);
    text_add(&again, (struct slice){(char *)&checksum, sizeof checksum});
    ck_assert_uint_eq(object_file_read(text_slice(&again), &draft, &body), 2);
    size_t heading = strlen("evenkeel-cache 1\n");
    ck_assert_uint_eq(again.length, file.length);
    ck_assert_mem_eq(again.data + heading, file.data + heading,
                     file.length - heading - sizeof checksum);
    text_free(&again);
    object_release(object);
    close_cache();
}

TEST(no_file_that_is_cut_or_has_a_bit_flipped_is_read)
{
    char copy[sizeof version_1 - 1];
    struct object_draft draft;
    struct slice body;
    for (size_t bit = 0; bit < 8 * sizeof copy; bit++) {
        memcpy(copy, version_1, sizeof copy);
        HOLDS(!object_file_read((struct slice){copy, bit / 8}, &draft, &body));
        copy[bit / 8] = (char)(copy[bit / 8] ^ 1 << bit % 8);
        HOLDS(!object_file_read((struct slice){copy, sizeof copy}, &draft, &body));
    }
}
