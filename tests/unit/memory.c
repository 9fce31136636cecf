#include <pthread.h>
#include <sched.h>

#include "base/arena.h"
#include "base/random.h"
#include "base/ring.h"
#include "unit.h"

TEST(a_ring_shows_a_record_only_once_it_is_published)
{
    struct ring ring;
    ck_assert(ring_init(&ring, 64));
    void *record = ring_reserve(&ring, 1);
    ck_assert_ptr_null(ring_next(&ring));
    ring_publish(&ring);
    ck_assert_ptr_eq(ring_next(&ring), record);
    ck_assert_ptr_null(ring_next(&ring));
    ring_free(&ring);
}

TEST(a_full_ring_has_space_again_only_after_a_release)
{
    struct ring ring;
    ck_assert(ring_init(&ring, 64));
    while (ring_reserve(&ring, 24))
        ring_publish(&ring);
    ck_assert_ptr_nonnull(ring_next(&ring));
    ck_assert_ptr_null(ring_reserve(&ring, 24));
    ring_release(&ring);
    ck_assert_ptr_nonnull(ring_reserve(&ring, 24));
    ring_free(&ring);
}

#define RECORDS 20000

static void *write_records(void *ring)
{
    struct random random = {1};
    for (int i = 0; i < RECORDS; i++) {
        size_t length = random_below(&random, 500);
        void *record;
        while (!(record = ring_reserve(ring, length)))
            sched_yield();
        memset(record, i, length);
        ring_publish(ring);
    }
    return NULL;
}

static bool is_filled_with(const unsigned char *bytes, size_t length, unsigned char byte)
{
    return length == 0 || (bytes[0] == byte && memcmp(bytes, bytes + 1, length - 1) == 0);
}

TEST(records_cross_a_ring_between_threads_whole_and_in_order)
{
    struct ring ring;
    pthread_t writer;
    ck_assert(ring_init(&ring, 1 << 16));
    ck_assert_int_eq(pthread_create(&writer, NULL, write_records, &ring), 0);
    struct random random = {1};
    for (int i = 0; i < RECORDS; i++) {
        const void *record;
        while (!(record = ring_next(&ring))) {
            ring_release(&ring);
            sched_yield();
        }
        HOLDS(is_filled_with(record, random_below(&random, 500), i));
    }
    pthread_join(writer, NULL);
    ck_assert(ring_is_empty(&ring));
    ring_free(&ring);
}

TEST(an_arena_gives_aligned_zeroed_memory_that_never_overlaps)
{
    alignas(max_align_t) char storage[100];
    memset(storage, 1, sizeof storage);
    struct arena arena = arena_over(storage, sizeof storage);
    struct random random = {1};
    unsigned char *rooms[250];
    size_t sizes[LENGTH_OF(rooms)];
    for (size_t i = 0; i < LENGTH_OF(rooms); i++) {
        sizes[i] = random_below(&random, 2U << i % 14);
        rooms[i] = arena_allocate(&arena, sizes[i], 1);
        HOLDS((uintptr_t)rooms[i] % alignof(max_align_t) == 0);
        HOLDS(is_filled_with(rooms[i], sizes[i], 0));
        memset(rooms[i], (int)i + 1, sizes[i]);
    }
    ck_assert_ptr_eq(rooms[0], storage);
    for (size_t i = 0; i < LENGTH_OF(rooms); i++)
        HOLDS(is_filled_with(rooms[i], sizes[i], i + 1));
    arena_free(&arena);
}

static char released[4];

static void note_release(void *name)
{
    released[strlen(released)] = *(char *)name;
}

TEST(an_arena_releases_what_it_adopted_once_and_newest_first)
{
    struct arena arena = {0};
    arena_adopt(&arena, arena_copy(&arena, slice_of("a")), note_release);
    arena_adopt(&arena, arena_copy(&arena, slice_of("b")), note_release);
    arena_free(&arena);
    arena_free(&arena);
    ck_assert_str_eq(released, "ba");
}

TEST(adopting_nothing_fails_an_arena)
{
    struct arena arena = {0};
    ck_assert_ptr_null(arena_adopt(&arena, NULL, note_release));
    ck_assert(arena.failed);
}
