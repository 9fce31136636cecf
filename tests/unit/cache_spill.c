/* What slow readers may cost a cache. The test runs the spill's work itself, in place of the
 * maintenance thread. */
#include <stdio.h>
#include <sys/stat.h>

#include "cache/fill.h"
#include "messages.h"

#define SIZE (8 << 20)
#define LARGE (1 << 20)
#define PIECE 50000

static struct registry caches;
static struct cache *cache;
static struct loop worker;

static void open_cache(uint64_t max_spill)
{
    caches_init(&caches);
    cache = cache_hold(&caches, "test", 1);
    cache->secret = 1;
    ck_assert(loop_init(&cache->maintenance) && loop_init(&worker));
    cache_configure(
        cache, &(struct cache_config){.size = SIZE, .max_object = LARGE, .max_spill = max_spill});
}

static void run_spill(void)
{
    uint64_t before;
    do {
        before = cache->spill.end;
        cache->spill.wakeup.on_wakeup(&cache->spill.wakeup);
    } while (cache->spill.end != before);
}

static void close_cache(void)
{
    cache_stop(cache);
    run_spill();
    ck_assert_uint_eq(cache->budget.used, cache->overhead);
    ck_assert_uint_eq(cache->budget.filling + cache->budget.detached, 0);
    ck_assert_int_eq(cache->spill.fd, -1);
    record_release(&cache->record);
    registry_free(&caches);
    loop_finish(&worker);
}

static struct object *create(unsigned number)
{
    char key[16];
    snprintf(key, sizeof key, "/%u", number);
    struct object_draft draft = {cache_hash(cache, slice_of(key)), .status = 200,
                                 .freshness.lifetime = 60, .texts[TEXT_KEY] = slice_of(key)};
    return object_create(&cache->budget, &draft);
}

/* Returns a stored object for the caller to release, or NULL if there was no space. */
static struct object *put(unsigned number, size_t size)
{
    struct body *body = cache_create_body(cache, size);
    if (!body)
        return NULL;
    memset(body->bytes, 'x', body->length = size);
    struct object *object = create(number);
    object->body = body;
    HOLDS(shard_store(cache, object));
    return object;
}

static bool is_in_memory(struct body *body)
{
    bool is_pinned = body_pin(body);
    if (is_pinned)
        body_unpin(body);
    return is_pinned;
}

TEST(the_oldest_detached_bodies_are_spilled_until_the_rest_take_an_eighth)
{
    open_cache(1 << 30);
    struct object *objects[4];
    for (unsigned i = 0; i < 4; i++)
        objects[i] = put(i, SIZE / 20);
    for (unsigned i = 0; i < 3; i++)
        cache_drop(cache, objects[i]);
    run_spill();
    for (unsigned i = 0; i < 4; i++) {
        ck_assert_int_eq(is_in_memory(objects[i]->body), i > 0);
        object_release(objects[i]);
    }
    close_cache();
}

TEST(a_pin_holds_a_spilled_body_in_memory)
{
    open_cache(1 << 30);
    struct object *object = put(0, 2 * LARGE);
    ck_assert(body_pin(object->body));
    cache_drop(cache, object);
    run_spill();
    ck_assert(object->body->extent && object->body->bytes[0] == 'x');
    ck_assert_uint_gt(cache->budget.used, 2 * LARGE);
    body_unpin(object->body);
    ck_assert_uint_lt(cache->budget.used, LARGE);
    object_release(object);
    close_cache();
}

TEST(a_renewed_body_is_not_detached_and_a_detached_one_is_never_stored_again)
{
    open_cache(1 << 30);
    struct object *objects[] = {put(0, LARGE), create(0), create(0)};
    ck_assert_ptr_nonnull(objects[0]);
    objects[1]->body = body_retain(objects[0]->body);
    objects[2]->body = body_retain(objects[0]->body);
    ck_assert(shard_store(cache, objects[1]));
    ck_assert_uint_eq(cache->budget.detached, 0);
    cache_drop(cache, objects[1]);
    ck_assert(!shard_store(cache, objects[2]));
    for (unsigned i = 0; i < 3; i++)
        object_release(objects[i]);
    close_cache();
}

TEST_TIMES(a_compressed_copy_is_spilled_once_its_object_has_gone, 2)
{
    static const char packed[LARGE + 1];
    open_cache(1 << 30);
    struct object *object = put(0, 100);
    bool is_dropped_first = _i;
    if (is_dropped_first)
        cache_drop(cache, object);
    cache_store_compressed(cache, object->body, CODING_ZSTD, (struct slice){packed, sizeof packed});
    struct body *copy = body_retain(body_copy(object->body, CODING_ZSTD)->body);
    object_release(object);
    cache_invalidate(cache, slice_of("/0"));
    run_spill();
    ck_assert(!is_in_memory(copy));
    body_release(copy);
    close_cache();
}

TEST(a_freed_extent_makes_room_in_a_full_file)
{
    open_cache(2 * LARGE);
    struct object *objects[4];
    for (unsigned i = 0; i < 4; i++)
        cache_drop(cache, objects[i] = put(i, LARGE));
    run_spill();
    ck_assert(!is_in_memory(objects[1]->body) && is_in_memory(objects[2]->body));
    object_release(objects[0]);
    run_spill();
    ck_assert(!is_in_memory(objects[2]->body));
    struct stat file;
    ck_assert_int_eq(fstat(cache->spill.fd, &file), 0);
    ck_assert_int_lt(file.st_blocks * 512, 2 * LARGE + LARGE / 2);
    for (unsigned i = 1; i < 4; i++)
        object_release(objects[i]);
    close_cache();
}

/* Every large object keeps a reader. The second run has no spill file. */
TEST_TIMES(stalled_readers_do_not_cost_the_objects_in_use, 2)
{
    bool has_file = _i == 0;
    open_cache(has_file ? 1 << 30 : 0);
    struct object *hot[20];
    struct object *stalled[100];
    unsigned stored = 0;
    for (unsigned i = 0; i < LENGTH_OF(hot); i++)
        hot[i] = put(1000 + i, 30000);
    for (unsigned i = 0; i < LENGTH_OF(stalled); i++) {
        for (unsigned j = 0; j < LENGTH_OF(hot); j++)
            hot[j]->uses = 3;
        stalled[i] = put(i, LARGE / 2);
        stored += stalled[i] != NULL;
        run_spill();
        HOLDS(cache->budget.used <= SIZE);
    }
    ck_assert_int_eq(stored > LENGTH_OF(stalled) / 2, has_file);
    for (unsigned i = 0; i < LENGTH_OF(hot); i++) {
        HOLDS(hot[i]->is_stored);
        object_release(hot[i]);
    }
    for (unsigned i = 0; i < LENGTH_OF(stalled); i++)
        object_release(stalled[i]);
    close_cache();
}

static struct fill *fill;
static struct cache_reader readers[2];
static struct wakeup writer;

/* Begins a response with no length that will not be stored. No loop runs, so no wakeup arrives. */
static void begin_shared_fill(void)
{
    static const struct http_head request;
    struct query query = {slice_of("/0"), cache_hash(cache, slice_of("/0")), .request = &request,
                          .may_fetch = true, .may_wait = true};
    wakeup_init(&writer, &worker, NULL);
    for (unsigned i = 0; i < 2; i++)
        wakeup_init(&readers[i].wakeup, &worker, NULL);
    fill = cache_look_up(cache, &query, NULL).fill;
    cache_look_up(cache, &query, &readers[1]);
    struct object *object = create(0);
    ck_assert(fill_begin(fill, object, UINT64_MAX, &readers[0]));
    object_release(object);
    fill_pass(fill);
    fill_set_wakeup(fill, &writer);
}

static void end_shared_fill(void)
{
    fill_abort(fill, FILL_ABANDONED);
    wakeup_cancel(&writer);
    for (unsigned i = 0; i < 2; i++)
        reader_close(&readers[i]);
}

/* Returns how much was written before the fill was congested. `quick` may be NULL. */
static size_t write_until_congested(struct cache_reader *quick, bool spills)
{
    static const char piece[PIECE];
    size_t written = 0;
    for (; !fill_needs(fill).is_congested; written += PIECE) {
        HOLDS(written < 4 * SIZE && cache->budget.used < SIZE / 3);
        fill_write(fill, (struct slice){piece, PIECE}, false);
        for (enum fill_state state; quick && reader_read(quick, PIECE, &state).length > 0;)
            continue;
        if (spills)
            run_spill();
    }
    return written;
}

TEST(a_fetch_goes_at_its_quickest_readers_pace_up_to_half_of_the_file)
{
    open_cache(2 * SIZE);
    begin_shared_fill();
    size_t unread = write_until_congested(NULL, true);
    ck_assert_uint_lt(unread, 400000);
    for (enum fill_state state; reader_read(&readers[0], PIECE, &state).length > 0;)
        continue;
    size_t lag = unread + write_until_congested(&readers[0], true);
    ck_assert_uint_eq(lag / PIECE, (SIZE + SIZE / 4) / PIECE + 1);
    end_shared_fill();
    close_cache();
}

TEST(a_fetch_that_outruns_the_disk_is_woken_when_the_disk_catches_up)
{
    open_cache(1 << 30);
    begin_shared_fill();
    write_until_congested(&readers[0], false);
    wakeup_cancel(&writer);
    run_spill();
    ck_assert(writer.is_pending && !fill_needs(fill).is_congested);
    end_shared_fill();
    close_cache();
}

TEST(a_stalled_reader_of_a_distant_range_counts_as_behind)
{
    open_cache(0);
    begin_shared_fill();
    readers[1].position = 1 << 30;
    ck_assert_uint_lt(write_until_congested(&readers[0], true), SIZE / 3);
    end_shared_fill();
    close_cache();
}
