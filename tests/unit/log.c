#include "base/events.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "unit.h"

/* Compares the log without its times. */
static void assert_logs(void (*speak)(void), const char *expected)
{
    int real = dup(STDERR_FILENO);
    int fd = memfd_create("log", 0);
    HOLDS(real >= 0 && fd >= 0 && dup2(fd, STDERR_FILENO) >= 0 && log_start());
    speak();
    log_stop();
    log_configure(LOG_INFO, false);
    struct text written = {0};
    struct text bare = {0};
    HOLDS(dup2(real, STDERR_FILENO) >= 0 && lseek(fd, 0, SEEK_SET) == 0 &&
          file_read_from(fd, 1 << 20, &written));
    for (struct slice rest = text_slice(&written); rest.length > 0;) {
        slice_split(&rest, ' ');
        struct slice line = slice_split(&rest, '\n');
        text_printf(&bare, "%.*s;", SLICE_ARGS(line));
    }
    ck_assert_str_eq(text_string(&bare), expected);
    text_free(&written);
    text_free(&bare);
    close(fd);
    close(real);
}

static void say_two_errors_in_turn(void)
{
    for (int i = 0; i < 9; i++)
        log_error("%s", i % 2 ? "b" : "a");
}

TEST(each_repeating_error_is_shown_twice_and_then_counted)
{
    assert_logs(say_two_errors_in_turn, "error a;error b;error a;error b;error repeated 3 more "
                                        "times: a;error repeated 2 more times: b;");
}

static void say_a_report_thrice(void)
{
    for (int i = 0; i < 3; i++)
        log_lines(LOG_ERROR, slice_of("a\n^\n^\n^\nb\nc\n"), 4);
}

TEST(lines_that_belong_together_repeat_only_as_a_whole)
{
    assert_logs(say_a_report_thrice, "error a;error ^;error ^;error ^;error and 2 more lines;"
                                     "error a;error ^;error ^;error ^;error and 2 more lines;"
                                     "error repeated 1 more times: a;");
}

static void say_lesser_things(void)
{
    log_configure(LOG_WARNING, false);
    log_info("hidden");
    log_lines(LOG_INFO, slice_of("hidden"), 1);
    log_event(LOG_INFO, ABOUT(EVENT_PROCESS), "kept");
    for (int i = 0; i < 3; i++)
        log_warning("w");
    log_line(LOG_ALWAYS, "ready");
}

TEST(a_level_hides_lines_but_not_events)
{
    struct arena arena = {0};
    assert_logs(say_lesser_things, "warning w;warning w;warning w;info ready;");
    event_list events = events_copy(&arena);
    ck_assert(events.count > 0);
    ck_assert_str_eq(events.items[0].message, "kept");
    arena_free(&arena);
}
