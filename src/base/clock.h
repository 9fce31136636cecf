/* Time as nanoseconds, both for spans and for points on the monotonic clock. Any thread may call
 * these. */
#pragma once

#include <stdint.h>
#include <time.h>

typedef int64_t nanos;

#define MICROSECOND ((nanos)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* A timeout that is off, or a deadline that never comes. */
#define FOREVER INT64_MAX

static inline nanos clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now); /* cannot fail with this clock */
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* Like clock_now, but keeps counting while the machine is suspended. */
static inline nanos clock_boot(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* The time since 1970. This clock can jump, so use it for timestamps and never for durations. */
static inline nanos clock_wall(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* The CPU time that the calling thread has used. */
static inline nanos clock_thread(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline nanos deadline_after(nanos start, nanos timeout)
{
    return timeout == FOREVER ? FOREVER : start + timeout;
}

static inline double to_seconds(nanos span)
{
    return (double)span / (double)SECOND;
}

/* Converts to seconds, rounding up. */
static inline int64_t whole_seconds(nanos span)
{
    return span / SECOND + (span % SECOND > 0);
}
