/* The clock by which a folder's files are dated. Ages in memory run on clock_boot, which means
 * nothing after a reboot, and the wall clock may be set at any time. So a folder has a clock of its
 * own: it starts as the wall clock, never steps, and is carried to the next process by a file with
 * a reading of all three. For a cache's keeper. */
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
    nanos offset;       /* over clock_boot */
    bool has_lost_time; /* it cannot tell how long the folder lay unused, nor so any file's age */
};

/* Goes on from what folder_clock_describe wrote; from anything else it starts as the wall clock. */
struct disk_clock disk_clock_resume(struct slice saved, struct clock_reading now);
void disk_clock_describe(const struct disk_clock *clock, struct clock_reading now,
                         struct text *out);

/* Turns the moment at which a file's age was 0 into one on clock_boot, whose time is `now`. If its
 * age cannot be known, the file is taken to be as old as any can be, and this returns false. */
bool disk_clock_to_boot(const struct disk_clock *clock, nanos now, nanos *born_at);

/* Resuming and describing, with the folder's file. Saving returns an error number, or 0. */
struct disk_clock disk_clock_load(int dir_fd);
int disk_clock_save(const struct disk_clock *clock, int dir_fd);
void disk_clock_remove(int dir_fd);
