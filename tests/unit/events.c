#include "base/events.h"

#include <stdio.h>

#include "base/utf8.h"
#include "unit.h"

static void keep(enum log_level level, struct event_subject subject, const char *message)
{
    events_keep(0, level, subject, slice_of(message), slice_of(""));
}

static size_t count_of(const char *message)
{
    struct arena arena = {0};
    event_list events = events_copy(&arena);
    size_t count = 0;
    ARRAY_EACH (event, events)
        count += strcmp(event->message, message) == 0;
    arena_free(&arena);
    return count;
}

static void keep_for_many_backends(const char *pool, int count, const char *message)
{
    for (int i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "b%d", i);
        keep(LOG_WARNING, ABOUT(EVENT_BACKEND, pool, name), message);
    }
}

TEST(a_flood_of_events_pushes_out_only_its_own)
{
    keep(LOG_INFO, ABOUT(EVENT_RELOAD), "applied");
    keep(LOG_WARNING, ABOUT(EVENT_BACKEND, "app", "steady"), "steady");
    for (int i = 0; i < 500; i++) {
        keep(LOG_ERROR, ABOUT(EVENT_RELOAD), "refused");
        keep(i % 2 ? LOG_INFO : LOG_WARNING, ABOUT(EVENT_BACKEND, "app", "flapping"), "flap");
    }
    ck_assert_uint_eq(count_of("refused"), MAX_EVENTS_OF_SUBJECT);
    ck_assert_uint_eq(count_of("flap"), MAX_EVENTS_OF_SUBJECT);
    keep_for_many_backends("large", 500, "outage");
    ck_assert_uint_eq(count_of("applied"), 1);
    ck_assert_uint_eq(count_of("steady"), 1);
    ck_assert_uint_gt(count_of("flap"), 1);
    ck_assert_uint_lt(count_of("outage"), MAX_EVENTS_OF_KIND);

    keep_for_many_backends("other", 20, "later");
    ck_assert_uint_eq(count_of("later"), 20);
}

TEST(an_event_is_cut_between_characters_and_says_how_many_lines_it_lacks)
{
    for (size_t offset = 0; offset < 3; offset++) {
        struct text line = {0};
        text_add_repeated(&line, 'x', offset);
        for (int i = 0; i < MAX_EVENT_LINE; i++)
            text_add_string(&line, "\xe2\x82\xac");
        struct text details = {0};
        text_add_string(&details, "\x1b[2J\n");
        for (int i = 0; i < MAX_EVENT_DETAILS; i++)
            text_printf(&details, "%s\n", text_string(&line));
        events_keep(0, LOG_INFO, ABOUT(EVENT_STATE), text_slice(&line), text_slice(&details));

        struct arena arena = {0};
        const struct event_record *event = events_copy(&arena).items;
        struct slice message = slice_of(event->message);
        ck_assert(utf8_is_valid(message) && strstr(event->message, "..."));
        ck_assert(message.length <= MAX_EVENT_LINE && message.length > MAX_EVENT_LINE - 3);
        struct slice rest = slice_of(event->details);
        ck_assert(slice_is(slice_split(&rest, '\n'), "\\x1b[2J"));
        for (int i = 2; i < MAX_EVENT_DETAILS; i++)
            ck_assert(slice_equal(slice_split(&rest, '\n'), message));
        ck_assert(slice_is(rest, "and 2 more lines\n"));
        arena_free(&arena);
        text_free(&details);
        text_free(&line);
    }
}
