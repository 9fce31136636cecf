#include "io/open_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/macros.h"
#include "io/disk_pool.h"

/* cachestat came with Linux 6.5. Its number is the same on every architecture that Debian has. */
#ifndef SYS_cachestat
#define SYS_cachestat (SYS_openat2 + 14)
#endif

bool file_version_of(int folder, const char *path, int flags, struct file_version *version)
{
    struct statx found;
    *version = (struct file_version){0};
    if (statx(folder, path, flags | AT_EMPTY_PATH, STATX_BASIC_STATS, &found) != 0)
        return false;
    *version = (struct file_version){
        .device = makedev(found.stx_dev_major, found.stx_dev_minor),
        .inode = found.stx_ino,
        .size = found.stx_size,
        .modified = found.stx_mtime,
        .changed = found.stx_ctime,
        .mode = found.stx_mode,
    };
    return true;
}

static bool is_same_time(struct statx_timestamp a, struct statx_timestamp b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool has_same_bytes(const struct file_version *a, const struct file_version *b)
{
    return a->size == b->size && is_same_time(a->modified, b->modified);
}

bool file_version_equal(const struct file_version *a, const struct file_version *b)
{
    return a->device == b->device && a->inode == b->inode && a->mode == b->mode &&
           has_same_bytes(a, b) && is_same_time(a->changed, b->changed);
}

struct open_file *open_file_create(int fd, const struct file_version *version)
{
    struct open_file *file = malloc(sizeof *file);
    if (file)
        *file = (struct open_file){.users = 1, .fd = fd, .version = *version};
    else
        close(fd);
    return file;
}

struct open_file *open_file_retain(struct open_file *file)
{
    file->users++;
    return file;
}

static void close_file(struct job *job)
{
    close(CONTAINER_OF(job, struct open_file, closing)->fd);
}

static void free_file(struct job *job)
{
    free(CONTAINER_OF(job, struct open_file, closing));
}

/* Closing a deleted file frees its blocks. */
static bool has_name(int fd)
{
    struct statx found;
    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK, &found) == 0 &&
           found.stx_nlink > 0;
}

void open_file_release(struct open_file *file)
{
    static const struct job_kind closing = {.run = close_file, .free = free_file};
    if (!file || --file->users > 0)
        return;
    if (file->closes_quickly && has_name(file->fd)) {
        close(file->fd);
        free(file);
    } else {
        disk_pool_run_detached(&file->closing, &closing);
    }
}

bool open_file_is_intact(const struct open_file *file, bool may_wait)
{
    struct file_version now;
    return file_version_of(file->fd, "", may_wait ? 0 : AT_STATX_DONT_SYNC, &now) &&
           has_same_bytes(&now, &file->version);
}

static bool are_pages_cached(int fd, uint64_t first, uint64_t count)
{
    unsigned char states[1024];
    size_t page = getpagesize();
    for (size_t step; count > 0; first += step, count -= step) {
        step = MIN(count, sizeof states);
        void *pages = mmap(NULL, step * page, PROT_NONE, MAP_SHARED, fd, (off_t)(first * page));
        if (pages == MAP_FAILED)
            return false;
        bool are_cached = mincore(pages, step * page, states) == 0;
        munmap(pages, step * page);
        for (size_t i = 0; are_cached && i < step; i++)
            are_cached = states[i] & 1;
        if (!are_cached)
            return false;
    }
    return true;
}

/* cachestat takes a tenth of the time of mincore, which needs a mapping. */
bool file_is_cached(int fd, uint64_t offset, uint64_t size)
{
    uint64_t first = offset / getpagesize();
    uint64_t count = howmany(offset + size, getpagesize()) - first;
    uint64_t range[] = {offset, size};
    struct {
        uint64_t cached, dirty, in_writeback, evicted, recently_evicted;
    } pages = {0};
    return syscall(SYS_cachestat, fd, range, &pages, 0) == 0 ? pages.cached >= count
                                                             : are_pages_cached(fd, first, count);
}

ssize_t file_read_at(int fd, char *buffer, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t length = pread(fd, buffer + done, size - done, (off_t)(offset + done));
        if (length == 0)
            break;
        if (length < 0 && errno != EINTR)
            return -1;
        done += MAX(length, 0);
    }
    return (ssize_t)done;
}

/* Some kernels return 0 where they mean EAGAIN, so the end of the file is not reported here. */
ssize_t file_read_cached(int fd, char *buffer, size_t size, uint64_t offset)
{
    ssize_t length = preadv2(fd, &(struct iovec){buffer, size}, 1, (off_t)offset, RWF_NOWAIT);
    return length > 0 ? length : -1;
}
