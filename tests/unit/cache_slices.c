/* Slices in a cache with no disk and no background work: how a response is cut up, and what counts
 * as one version. */
#include "cache/slice_writer.h"
#include "messages.h"

#define SLICE_SIZE 1000
#define SLICE_COUNT 20
#define LENGTH (SLICE_COUNT * SLICE_SIZE - 123)

static const struct slicing slicing = {LENGTH, SLICE_SIZE, .version = 5};
static struct registry caches;
static struct cache *cache;
static struct loop worker;
static struct wakeup readers_moved;
static char body[LENGTH];

static void open_cache(void)
{
    caches_init(&caches);
    cache = cache_hold(&caches, "test", 1);
    cache_configure(cache, &(struct cache_config){.size = 1 << 20, .max_object = 100});
    ck_assert(loop_init(&worker));
    wakeup_init(&readers_moved, &worker, NULL);
    struct random random = {1};
    for (size_t i = 0; i < sizeof body; i++)
        body[i] = (char)random_next(&random);
}

static void close_cache(void)
{
    wakeup_cancel(&readers_moved);
    cache_stop(cache);
    ck_assert_uint_eq(cache->budget.used, cache->overhead);
    record_release(&cache->record);
    registry_free(&caches);
    loop_finish(&worker);
}

/* Begins a response that has the bytes `sent`, for the slice of this index. */
static struct slice_writer begin(uint64_t index, struct byte_range sent)
{
    struct slice_key key;
    struct query query = slicing_query(cache, &slicing, index * SLICE_SIZE, &key);
    struct slice_writer writer = {cache, slicing, &readers_moved, cache_open_fill(cache, &query),
                                  .wanted = slicing_slice_at(&slicing, index * SLICE_SIZE)};
    slice_writer_begin(&writer, sent);
    return writer;
}

static void write_up_to(struct slice_writer *writer, uint64_t end, struct random *random)
{
    for (uint64_t at = writer->to_come.start, size; at < end; at += size) {
        size = 1 + random_below(random, 3 * SLICE_SIZE);
        size = MIN(size, end - at);
        slice_writer_write(writer, (struct slice){body + at, size});
    }
}

/* Returns a bit for each slice that is stored, and checks its bytes. */
static uint32_t stored_slices(void)
{
    uint32_t stored = 0;
    for (uint64_t i = 0; i < SLICE_COUNT; i++) {
        struct slice_key key;
        struct query query = slicing_query(cache, &slicing, i * SLICE_SIZE, &key);
        query.may_fetch = query.may_wait = false;
        struct object *slice = cache_look_up(cache, &query, NULL).object;
        struct byte_range range = slicing_slice_at(&slicing, i * SLICE_SIZE);
        HOLDS(!slice || slice_equal(body_slice(slice->body),
                                    slice_between(body + range.start, body + range.end)));
        stored |= (uint32_t)(slice != NULL) << i;
        object_release(slice);
    }
    return stored;
}

TEST_TIMES(only_whole_slices_are_stored_wherever_a_response_starts_and_breaks_off, 30)
{
    struct random random = {_i};
    open_cache();
    uint64_t first = random_below(&random, SLICE_COUNT - 1);
    uint64_t start = random_below(&random, first * SLICE_SIZE + 1);
    uint64_t cut_at = _i % 3 == 0 ? LENGTH : start + random_below(&random, LENGTH - start);
    struct slice_writer writer = begin(first, (struct byte_range){start, LENGTH});
    write_up_to(&writer, cut_at, &random);
    slice_writer_abort(&writer, FILL_FAILED);

    uint32_t expected = 0;
    for (uint64_t i = first; i < SLICE_COUNT; i++)
        expected |= (uint32_t)(slicing_slice_at(&slicing, i * SLICE_SIZE).end <= cut_at) << i;
    ck_assert_uint_eq(stored_slices(), expected);
    close_cache();
}

TEST_TIMES(a_stored_slice_ends_a_response_unless_the_origin_serves_no_ranges, 2)
{
    struct random random = {1};
    open_cache();
    struct slice_writer third = begin(2, (struct byte_range){2 * SLICE_SIZE, 3 * SLICE_SIZE});
    write_up_to(&third, 3 * SLICE_SIZE, &random);
    ck_assert_int_eq(slice_writer_need(&third), WRITER_NEEDS_NOTHING);
    ck_assert_uint_eq(slicing_first_present(cache, &slicing, (struct byte_range){0, LENGTH}),
                      2 * SLICE_SIZE);

    struct slice_writer whole = begin(0, (struct byte_range){0, LENGTH});
    whole.skips_stored_slices = _i;
    write_up_to(&whole, LENGTH, &random);
    ck_assert_uint_eq(stored_slices(), _i ? (1 << SLICE_COUNT) - 1 : 7);
    ck_assert_int_eq(slicing_is_stored(cache, &slicing, (struct byte_range){0, LENGTH}), _i);
    close_cache();
}

TEST(the_next_slice_is_fetched_only_once_a_reader_joins_it)
{
    struct random random = {1};
    open_cache();
    struct slice_writer writer = begin(0, (struct byte_range){0, LENGTH});
    write_up_to(&writer, SLICE_SIZE + 1, &random);
    ck_assert_int_eq(slice_writer_need(&writer), WRITER_AWAITS_READER);

    struct cache_reader reader = {0};
    struct slice_key key;
    struct query query = slicing_query(cache, &slicing, SLICE_SIZE, &key);
    wakeup_init(&reader.wakeup, &worker, NULL);
    ck_assert(!cache_look_up(cache, &query, &reader).fill && reader.fill == writer.fill);
    ck_assert(readers_moved.is_pending);
    ck_assert_int_eq(slice_writer_need(&writer), WRITER_NEEDS_MORE);
    reader_close(&reader);
    ck_assert_int_eq(slice_writer_need(&writer), WRITER_NEEDS_MORE);
    slice_writer_abort(&writer, FILL_ABANDONED);
    close_cache();
}

TEST(a_response_that_lacks_part_of_the_slice_stores_nothing)
{
    open_cache();
    ck_assert(!begin(1, (struct byte_range){SLICE_SIZE + 1, LENGTH}).fill);
    ck_assert(!begin(1, (struct byte_range){SLICE_SIZE, 2 * SLICE_SIZE - 1}).fill);
    ck_assert(!begin(1, (struct byte_range){0, SLICE_SIZE}).fill);
    ck_assert_uint_eq(stored_slices(), 0);
    close_cache();
}

#define OK "HTTP/1.1 200 OK\r\nDate: Tue, 01 Jan 2030 00:00:10 GMT\r\n"
#define EARLY "Last-Modified: Tue, 01 Jan 2030 00:00:01 GMT\r\n"
#define LATER "Last-Modified: Tue, 01 Jan 2030 00:00:09 GMT\r\n"
#define JUST_NOW "Last-Modified: Tue, 01 Jan 2030 00:00:10 GMT\r\n"

static const struct {
    const char *head;
    bool can_be_sliced;
} validators[] = {
    {OK "ETag: \"a\"\r\n\r\n", true},
    {OK LATER "\r\n", true},
    {OK "ETag: W/\"a\"\r\n" LATER "\r\n", true},
    {OK "ETag: W/\"a\"\r\n\r\n", false},
    {OK JUST_NOW "\r\n", false},
    {OK "Last-Modified: yesterday\r\n\r\n", false},
    {OK "\r\n", false},
};

TEST_EACH(only_a_response_with_a_strong_validator_is_sliced, validators)
{
    struct http_parsed parsed;
    ck_assert_int_eq(response_can_be_sliced(parse_head(validators[_i].head, &parsed)),
                     validators[_i].can_be_sliced);
}

static const struct {
    const char *why;
    const char *stored, *response;
    uint64_t length;
    bool is_same;
} versions[] = {
    {"one tag", OK "ETag: \"a\"\r\n" EARLY "\r\n", OK "ETag: \"a\"\r\n" LATER "\r\n", LENGTH, true},
    {"one date", OK EARLY "\r\n", OK EARLY "\r\n", LENGTH, true},
    {"another tag", OK "ETag: \"a\"\r\n" EARLY "\r\n", OK "ETag: \"b\"\r\n" EARLY "\r\n", LENGTH,
     false},
    {"no tag", OK "ETag: \"a\"\r\n" EARLY "\r\n", OK EARLY "\r\n", LENGTH, false},
    {"another date", OK EARLY "\r\n", OK LATER "\r\n", LENGTH, false},
    {"one weak tag", OK "ETag: W/\"a\"\r\n" EARLY "\r\n", OK "ETag: W/\"a\"\r\n" LATER "\r\n",
     LENGTH, false},
    {"another length", OK "ETag: \"a\"\r\n\r\n", OK "ETag: \"a\"\r\n\r\n", LENGTH + 1, false},
    {"another coding", OK "ETag: \"a\"\r\n\r\n", OK "ETag: \"a\"\r\nContent-Encoding: br\r\n\r\n",
     LENGTH, false},
};

TEST_EACH(a_version_is_told_by_its_validators_length_and_coding, versions)
{
    struct http_parsed parsed;
    struct text fields = {0};
    slicing_pack(&slicing, &fields);
    object_pack_fields(parse_head(versions[_i].stored, &parsed), &fields);
    struct record owner = {0};
    struct budget budget = {.owner = &owner};
    struct object *sliced =
        object_create(&budget, &(struct object_draft){.status = SLICED_STATUS,
                                                      .texts[TEXT_FIELDS] = text_slice(&fields)});
    ck_assert_msg(response_is_version_of(parse_head(versions[_i].response, &parsed),
                                         versions[_i].length, sliced) == versions[_i].is_same,
                  "%s", versions[_i].why);
    object_release(sliced);
    text_free(&fields);
}

static const struct {
    const char *value;
    uint64_t start, end, length; /* all 0 for a value that is refused */
} content_ranges[] = {
    {"bytes 0-0/1", 0, 1, 1},   {"Bytes 5-9/4294967296", 5, 10, 1ULL << 32},
    {"bytes 5-9/*", 0, 0, 0},   {"bytes */10", 0, 0, 0},
    {"bytes 5-10/10", 0, 0, 0}, {"bytes 6-5/10", 0, 0, 0},
    {"bytes 5-/10", 0, 0, 0},   {"bytes 0-99999999999999999999/10", 0, 0, 0},
    {"items 0-1/10", 0, 0, 0},
};

TEST_EACH(a_content_range_must_give_a_range_within_its_length, content_ranges)
{
    struct http_field field = {SLICE("Content-Range"), slice_of(content_ranges[_i].value),
                               .kind = FIELD_OTHER};
    struct byte_range range;
    uint64_t length;
    bool is_read = http_content_range(&(struct http_head){.fields = {&field, 1}}, &range, &length);
    ck_assert_int_eq(is_read, content_ranges[_i].length > 0);
    ck_assert(!is_read ||
              (range.start == content_ranges[_i].start && range.end == content_ranges[_i].end &&
               length == content_ranges[_i].length));
}
