#include "cache/disk/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/file.h"
#include "base/file_kind.h"
#include "base/hash.h"
#include "http/directives.h"

#define FILE_NAME "evenkeel.clock"
#define FIRST_LINE "evenkeel-clock 1"
#define HEADING FIRST_LINE "\n"
#define MAX_FILE_SIZE 256
#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

/* A time in the year 2116. The cap lets two readings be added without overflow. */
#define MAX_READING (INT64_MAX / 2)

struct clock_reading clock_reading_now(void)
{
    struct text id = {0};
    bool is_known = file_read("/proc/sys/kernel/random/boot_id", MAX_FILE_SIZE, &id);
    struct clock_reading now = {is_known ? hash_bytes(text_slice(&id)) >> 2 : 0, clock_boot(),
                                clock_wall()};
    text_free(&id);
    return now;
}

static bool parse_number(struct slice *rest, nanos *number)
{
    uint64_t digits = 0;
    bool is_valid = slice_to_number(slice_split(rest, '\n'), &digits) && digits <= MAX_READING;
    *number = (nanos)digits;
    return is_valid;
}

struct disk_clock disk_clock_resume(struct slice saved, struct clock_reading now)
{
    struct disk_clock wall_clock = {.offset = now.wall - now.boot};
    if (!slice_starts_with(saved, HEADING))
        return wall_clock;
    saved = slice_from(saved, strlen(HEADING));
    nanos boot_id;
    nanos boot;
    nanos wall;
    nanos own;
    if (!parse_number(&saved, &boot_id) || !parse_number(&saved, &boot) ||
        !parse_number(&saved, &wall) || !parse_number(&saved, &own))
        return wall_clock;
    bool is_same_boot = now.boot_id != 0 && now.boot_id == (uint64_t)boot_id && now.boot >= boot;
    nanos unused_for = is_same_boot ? now.boot - boot : now.wall - wall;
    wall_clock.has_lost_time = true;
    return unused_for < 0 ? wall_clock : (struct disk_clock){.offset = own + unused_for - now.boot};
}

void disk_clock_describe(const struct disk_clock *clock, struct clock_reading now, struct text *out)
{
    text_printf(out, HEADING "%" PRIu64 "\n%" PRId64 "\n%" PRId64 "\n%" PRId64 "\n", now.boot_id,
                now.boot, now.wall, now.boot + clock->offset);
}

bool disk_clock_to_boot(const struct disk_clock *clock, nanos now, nanos *born_at)
{
    nanos own_now = now + clock->offset;
    nanos oldest = own_now - MAX_DELTA_SECONDS * SECOND;
    bool is_known = !clock->has_lost_time && *born_at <= own_now;
    *born_at = (is_known ? MAX(*born_at, oldest) : oldest) - clock->offset;
    return is_known;
}

struct disk_clock disk_clock_load(int dir_fd)
{
    struct text saved = {0};
    int fd = openat(dir_fd, FILE_NAME, O_RDONLY | OPEN_FLAGS);
    if (fd >= 0 && !file_read_from(fd, MAX_FILE_SIZE, &saved))
        text_clear(&saved);
    if (fd >= 0)
        close(fd);
    struct disk_clock clock = disk_clock_resume(text_slice(&saved), clock_reading_now());
    text_free(&saved);
    return clock;
}

static bool is_foreign(int dir_fd)
{
    int fd = openat(dir_fd, FILE_NAME, O_RDONLY | OPEN_FLAGS);
    if (fd < 0)
        return errno != ENOENT;
    enum file_kind kind = file_kind_of_open(fd, slice_of(FIRST_LINE));
    close(fd);
    return kind != FILE_OURS && kind != FILE_NEWER;
}

/* The file is written in place. If a crash truncates it, the next start either ignores it or treats
 * the objects as stale. */
int disk_clock_save(const struct disk_clock *clock, int dir_fd)
{
    if (is_foreign(dir_fd))
        return EEXIST;
    struct text content = {0};
    disk_clock_describe(clock, clock_reading_now(), &content);
    errno = ENOMEM;
    int fd = content.failed
                 ? -1
                 : openat(dir_fd, FILE_NAME, O_WRONLY | O_CREAT | O_TRUNC | OPEN_FLAGS, 0600);
    int error = fd >= 0 && file_write_to(fd, text_slice(&content)) ? 0 : errno;
    if (fd >= 0)
        close(fd);
    text_free(&content);
    return error;
}

void disk_clock_remove(int dir_fd)
{
    if (!is_foreign(dir_fd))
        (void)unlinkat(dir_fd, FILE_NAME, 0); /* a leftover clock file is harmless */
}
