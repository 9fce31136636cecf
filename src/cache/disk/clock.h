/* The clock that dates a cache's files. Ages in memory use clock_boot, which restarts at a reboot,
 * and the wall clock may be set at any time. So each cache directory has its own clock, which
 * starts at the wall time and never jumps. A file with a reading of all three clocks passes it on
 * to the next process. Only the cache's maintenance thread changes it. */
#pragma once

#include "base/clock.h"
#include "base/text.h"

struct clock_reading {
    uint64_t boot_id; /* 0 if it is not known */
    nanos boot;
    nanos wall;
};

struct clock_reading clock_reading_now(void);

struct disk_clock {
    nanos offset;       /* this clock minus clock_boot */
    bool has_lost_time; /* the time since the last save is unknown, and so is every file's age */
};

/* Resumes the clock from the output of disk_clock_describe. With any other input, the clock starts
 * at the wall time. */
struct disk_clock disk_clock_resume(struct slice saved, struct clock_reading now);
void disk_clock_describe(const struct disk_clock *clock, struct clock_reading now,
                         struct text *out);

/* Converts `born_at` from the disk clock to clock_boot, which reads `now`. If the age cannot be
 * known, sets the greatest possible age and returns false. */
bool disk_clock_to_boot(const struct disk_clock *clock, nanos now, nanos *born_at);

/* These use the clock file in the directory. disk_clock_save returns an errno, or 0. */
struct disk_clock disk_clock_load(int dir_fd);
int disk_clock_save(const struct disk_clock *clock, int dir_fd);
void disk_clock_remove(int dir_fd);
