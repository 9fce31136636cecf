#include "io/open_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/macros.h"
#include "io/disk_pool.h"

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

void open_file_release(struct open_file *file)
{
    static const struct job_kind closing = {.run = close_file, .free = free_file};
    if (file && --file->users == 0)
        disk_pool_run_detached(&file->closing, &closing);
}

bool open_file_is_intact(const struct open_file *file, bool may_wait)
{
    struct file_version now;
    return file_version_of(file->fd, "", may_wait ? 0 : AT_STATX_DONT_SYNC, &now) &&
           has_same_bytes(&now, &file->version);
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
