#include "base/random.h"
#include "fastcgi/record.h"
#include "fastcgi/script.h"
#include "unit.h"
#include "upstream/pool/accept_queue.h"

static struct slice php = SLICE(".php");
static struct slice wp_admin = SLICE("/wp-admin");
static const struct fastcgi_config site = {
    .script = SLICE("/index.php"),
    .index = SLICE("index.php"),
    .extensions = {&php, 1},
    .folders = {&wp_admin, 1},
    .path_info = true,
};

static bool holds_text(struct slice text, const char *part)
{
    return memmem(text.data, text.length, part, strlen(part));
}

TEST(no_path_runs_a_hidden_or_foreign_file_or_climbs)
{
    static const char *const parts[] = {"/",     "/",    "/",     ".",   "..",  "a",
                                        "u.jpg", ".php", "x.php", "%2e", "%2f", "%25",
                                        "%00",   "%0a",  "%5c",   "%",   "2F",  "wp-admin"};
    struct random random = {1};
    unsigned named = 0;
    for (int i = 0; i < 50000; i++) {
        struct arena arena = {0};
        struct slice path = slice_of("/");
        for (unsigned count = random_below(&random, 9); count > 0; count--)
            path =
                ARENA_JOIN(&arena, path, slice_of(parts[random_below(&random, LENGTH_OF(parts))]));
        struct fastcgi_script script = fastcgi_find_script(&site, path, &arena);
        if (script.status == SCRIPT_NAMED || script.status == SCRIPT_DEFAULT) {
            struct slice whole = ARENA_JOIN(&arena, script.name, script.path_info, slice_of("/"));
            HOLDS(slice_equal(slice_from(script.name, script.name.length - php.length), php));
            HOLDS(!holds_text(script.name, "/.") && !holds_text(script.name, ".jpg/"));
            HOLDS(!holds_text(script.name, ".php/") && !holds_text(script.name, "\\"));
            HOLDS(!holds_text(whole, "/../") && slice_length_before(whole, "\n") == whole.length);
        }
        named += script.status == SCRIPT_NAMED;
        arena_free(&arena);
    }
    ck_assert_uint_gt(named, 1000);
}

TEST(a_variable_never_spans_two_records)
{
    static const char value[FASTCGI_MAX_CONTENT];
    struct fastcgi_writer writer = {0};
    fastcgi_write_begin(&writer, false);
    fastcgi_write_param(&writer, slice_of("A"), (struct slice){value, 127});
    fastcgi_write_param(&writer, slice_of("B"), (struct slice){value, sizeof value - 6});
    fastcgi_end_params(&writer);

    static const size_t lengths[] = {8, 130, FASTCGI_MAX_CONTENT, 0};
    size_t offset = 0;
    for (size_t i = 0; i < LENGTH_OF(lengths); i++) {
        const uint8_t *header = (const uint8_t *)writer.out.data + offset;
        ck_assert_uint_eq(header[4] << 8 | header[5], lengths[i]);
        offset += FASTCGI_HEADER_SIZE + lengths[i];
    }
    ck_assert_uint_eq(offset, writer.out.length);
    ck_assert(!writer.is_too_large);
    fastcgi_write_param(&writer, slice_of("C"), (struct slice){value, sizeof value - 5});
    ck_assert(writer.is_too_large);
    text_free(&writer.out);
}

TEST(a_request_id_is_never_zero)
{
    struct fastcgi_writer writer = {.id = UINT16_MAX};
    fastcgi_write_begin(&writer, true);
    ck_assert_uint_eq(writer.id, 1);
    text_free(&writer.out);
}

TEST(connections_are_kept_only_at_a_high_rate)
{
    struct accept_queue queue = {0};
    nanos now = SECOND;
    for (int i = 0; i < 1000; i++)
        HOLDS(!accept_queue_count_request(&queue, now += 6 * MILLISECOND));
    for (int i = 0; i < 1000; i++)
        HOLDS(accept_queue_count_request(&queue, now += MILLISECOND) || i < 30);
    ck_assert(!accept_queue_count_request(&queue, now + SECOND));
}

static struct queue_place join_and_leave(struct accept_queue *queue)
{
    struct queue_place place = accept_queue_join(queue, 0);
    accept_queue_leave(queue, &place);
    return place;
}

static bool is_kept_at(struct accept_queue *queue, struct queue_place *place, int milliseconds)
{
    nanos now = milliseconds * MILLISECOND;
    return accept_queue_allows_reuse(queue, place, now - MILLISECOND, now);
}

TEST(one_connection_is_closed_for_each_that_waits)
{
    struct accept_queue queue = {0};
    struct queue_place first = join_and_leave(&queue);
    struct queue_place second = join_and_leave(&queue);
    accept_queue_join(&queue, 0);
    ck_assert(is_kept_at(&queue, &first, 1) && is_kept_at(&queue, &second, 1));
    for (int now = 2; now <= 10; now++)
        ck_assert(is_kept_at(&queue, &first, now));
    ck_assert(is_kept_at(&queue, &second, 10));
    ck_assert(!is_kept_at(&queue, &first, 11));
    ck_assert(is_kept_at(&queue, &second, 60));

    accept_queue_join(&queue, 0);
    ck_assert(!accept_queue_allows_idling(&queue, 0));
    ck_assert(accept_queue_allows_idling(&queue, 0));
}

TEST(a_slow_script_is_not_taken_to_wait_once_a_later_connection_is_answered)
{
    struct accept_queue queue = {0};
    struct queue_place kept = join_and_leave(&queue);
    accept_queue_join(&queue, 0);
    ck_assert(is_kept_at(&queue, &kept, 1));
    join_and_leave(&queue);
    ck_assert(is_kept_at(&queue, &kept, 60));
}

TEST(no_connection_holds_a_process_for_long)
{
    struct accept_queue queue = {0};
    struct queue_place place = join_and_leave(&queue);
    ck_assert(is_kept_at(&queue, &place, 499));
    ck_assert(!is_kept_at(&queue, &place, 500));
    ck_assert(!accept_queue_allows_reuse(&queue, &place, 0, 100 * MILLISECOND));
    ck_assert(!accept_queue_allows_idling(&queue, 50 * MILLISECOND));
}

TEST(a_stall_stops_reuse_for_ten_minutes)
{
    struct accept_queue queue = {0};
    struct queue_place place = join_and_leave(&queue);
    accept_queue_pause_reuse(&queue, 0);
    ck_assert(!is_kept_at(&queue, &place, 1));
    for (nanos now = 599 * SECOND; now < 601 * SECOND; now += MILLISECOND)
        HOLDS(accept_queue_count_request(&queue, now) == (now >= 600 * SECOND));
}
