/* The age of the disk cache's files after a restart or a reboot, whatever the wall clock did. */
#include "cache/disk/clock.h"
#include "http/directives.h"
#include "unit.h"

#define WALL (1800000000 * SECOND)
#define UNKNOWN (MAX_DELTA_SECONDS * SECOND)

/* The disk cache was opened an hour after the boot, and the wall clock was then set back by a day.
 * A minute after the opening the daemon stopped, with an object that was a minute old. */
static const struct clock_reading opening = {1, HOUR, WALL + DAY};
static const struct clock_reading stop = {1, HOUR + MINUTE, WALL + MINUTE};

static const struct {
    const char *name;
    struct clock_reading start;
    nanos age;
} starts[] = {
    {"a restart", {1, HOUR + 3 * MINUTE, WALL + 3 * MINUTE}, 3 * MINUTE},
    {"a restart, with the clock set back", {1, HOUR + 3 * MINUTE, WALL - DAY}, 3 * MINUTE},
    {"a restart, with the clock set forward", {1, HOUR + 3 * MINUTE, WALL + DAY}, 3 * MINUTE},
    {"a reboot", {2, SECOND, WALL + 3 * MINUTE}, 3 * MINUTE},
    {"a reboot, long ago", {2, 2 * HOUR, WALL + DAY}, DAY},
    {"a reboot, with the clock set back", {2, SECOND, WALL + SECOND}, UNKNOWN},
    {"no boot id", {0, 2 * HOUR, WALL + 3 * MINUTE}, 3 * MINUTE},
    {"another time namespace", {1, SECOND, WALL + 3 * MINUTE}, 3 * MINUTE},
};

TEST_EACH(a_file_is_as_old_as_the_time_that_has_passed, starts)
{
    struct disk_clock clock = disk_clock_resume(slice_of(""), opening);
    nanos born_at = opening.boot + clock.offset;
    struct text saved = {0};
    disk_clock_describe(&clock, stop, &saved);
    struct clock_reading start = starts[_i].start;
    clock = disk_clock_resume(text_slice(&saved), start);
    bool is_known = disk_clock_to_boot(&clock, start.boot, &born_at);
    ck_assert_msg(start.boot - born_at == starts[_i].age && is_known == (starts[_i].age != UNKNOWN),
                  "%s", starts[_i].name);
    text_free(&saved);
}

static const char *const unusable[] = {"", "evenkeel-clock 1\n1\n2\n",
                                       "evenkeel-clock 2\n1\n2\n3\n4\n",
                                       "evenkeel-clock 1\n1\n2\n3\n9223372036854775807\n"};

TEST_EACH(without_a_saved_reading_the_wall_clock_counts, unusable)
{
    struct disk_clock clock = disk_clock_resume(slice_of(unusable[_i]), stop);
    nanos past = stop.wall - MINUTE;
    nanos future = stop.wall + MINUTE;
    ck_assert(disk_clock_to_boot(&clock, stop.boot, &past) && stop.boot - past == MINUTE);
    ck_assert(!disk_clock_to_boot(&clock, stop.boot, &future) && stop.boot - future == UNKNOWN);
}
