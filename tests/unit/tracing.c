#include "base/protobuf.h"
#include "base/random.h"
#include "http/traceparent.h"
#include "observe/tries.h"
#include "unit.h"

TEST(a_traceparent_is_read_as_it_was_written)
{
    struct random random = {1};
    for (int round = 0; round < 1000; round++) {
        struct traceparent written = {{random_next(&random) >> round % 64, random_id(&random)},
                                      random_id(&random),
                                      round % 4};
        struct traceparent read;
        char text[TRACEPARENT_LENGTH];
        traceparent_format(&written, text);
        HOLDS(traceparent_parse((struct slice){text, sizeof text}, &read));
        HOLDS(read.trace_id[0] == written.trace_id[0] && read.trace_id[1] == written.trace_id[1]);
        HOLDS(read.parent_id == written.parent_id && read.flags == written.flags);

        text[random_below(&random, sizeof text)] = "gA _"[round % 4];
        HOLDS(!traceparent_parse((struct slice){text, sizeof text}, &read));
    }
}

/* On both sides of each size at which the length takes one more byte. */
static const size_t message_sizes[] = {0, 127, 128, 16383, 16384, 2097152};

TEST_EACH(a_nested_message_of_any_size_is_read_back, message_sizes)
{
    struct text out = {0};
    size_t start = protobuf_open(&out, 300);
    for (size_t i = 0; i < message_sizes[_i]; i++)
        text_add(&out, (struct slice){&(char){(char)(i % 251)}, 1});
    protobuf_close(&out, start);
    protobuf_put_varint(&out, 2, UINT64_MAX);
    protobuf_put_double(&out, 3, 0.25);

    struct slice rest = text_slice(&out);
    struct protobuf_field field;
    ck_assert(protobuf_read(&rest, &field) && field.number == 300);
    ck_assert_uint_eq(field.bytes.length, message_sizes[_i]);
    for (size_t i = 0; i < field.bytes.length; i++)
        HOLDS(field.bytes.data[i] == (char)(i % 251));
    ck_assert(protobuf_read(&rest, &field) && field.integer == UINT64_MAX);
    ck_assert(protobuf_read(&rest, &field) && field.real == 0.25);
    ck_assert(!protobuf_read(&rest, &field));
    text_free(&out);
}

TEST(a_list_of_tries_is_bounded_and_keeps_the_last)
{
    struct arena arena = {0};
    try_list tries = {0};
    for (nanos time = 1; time <= 100; time++)
        try_list_add(&tries, &(struct try_record){.started_at = time}, &arena);
    ck_assert_uint_eq(tries.count, MAX_RECORDED_TRIES);
    for (size_t i = 0; i + 1 < tries.count; i++)
        ck_assert_int_eq(tries.items[i].started_at, i + 1);
    ck_assert_int_eq(tries.items[tries.count - 1].started_at, 100);
    arena_free(&arena);
}

static const struct {
    const char *name;
    struct try_record tries[2];
    struct try_times times;
} splits[] = {
    {"a refused connection, a wait in the queue, and an answer",
     {{.started_at = 10, .ended_at = 13},
      {.started_at = 20, .connected_at = 24, .answered_at = 50, .ended_at = 90}},
     {.connect = 7, .first_byte = 26}},
    {"a timeout, and then an upload",
     {{.started_at = 10, .connected_at = 10, .ended_at = 40},
      {.started_at = 40, .connected_at = 41, .uploaded_at = 46, .answered_at = 50, .ended_at = 50}},
     {.connect = 1, .upload = 5, .first_byte = 34}},
    {"a hedge that overlaps the first try",
     {{.started_at = 10, .connected_at = 12, .ended_at = 50},
      {.started_at = 30, .connected_at = 35, .answered_at = 50, .ended_at = 90}},
     {.connect = 2, .first_byte = 38}},
    {"a slice that is fetched after the response has begun",
     {{.started_at = 10, .connected_at = 10, .answered_at = 50, .ended_at = 60},
      {.started_at = 70, .ended_at = 80}},
     {.first_byte = 40}},
};

TEST_EACH(the_time_before_a_response_is_counted_once, splits)
{
    struct try_times times =
        try_list_times((try_list){(struct try_record *)splits[_i].tries, 2}, 50);
    ck_assert_msg(memcmp(&times, &splits[_i].times, sizeof times) == 0, "%s", splits[_i].name);
}
