#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file_kind.h"
#include "base/text_file.h"

#define TEMP_NAME_SIZE (PATH_MAX + sizeof ".new.XXXXXX")
#define MAX_SYMLINK_DEPTH 40 /* as in Linux */

bool file_read_from(int fd, size_t max, struct text *out)
{
    char buffer[16384];
    ssize_t length;
    while ((length = read(fd, buffer, sizeof buffer)) > 0) {
        text_add(out, (struct slice){buffer, length});
        if (out->failed || out->length > max) {
            errno = out->failed ? ENOMEM : EFBIG;
            return false;
        }
    }
    return length == 0;
}

bool file_read(const char *path, size_t max, struct text *out)
{
    /* O_NONBLOCK keeps a FIFO with no writer from hanging a reload. Reads may still block. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool ok = fcntl(fd, F_SETFL, 0) == 0 && file_read_from(fd, max, out);
    int error = errno;
    close(fd);
    errno = error;
    return ok;
}

static const char *emit_lines(struct text *text, void (*on_line)(struct slice line, void *context),
                              void *context)
{
    const char *fault = text_file_decode(text);
    for (struct slice rest = text_slice(text); !fault && rest.length > 0;) {
        struct slice line = text_file_trim(text_file_take_line(&rest));
        if (line.length > 0)
            on_line(line, context);
    }
    text_clear(text);
    return fault;
}

const char *file_read_lines(FILE *file, void (*on_line)(struct slice line, void *context),
                            void *context)
{
    char *buffer = NULL;
    size_t capacity = 0;
    struct text pending = {0};
    const char *fault = NULL;
    for (ssize_t length; !fault && (length = getline(&buffer, &capacity, file)) > 0;) {
        text_add(&pending, (struct slice){buffer, length});
        /* In UTF-16 a byte of 10 need not end a line, so all that follows is decoded at once. */
        if (!text_file_is_utf16(text_slice(&pending)))
            fault = emit_lines(&pending, on_line, context);
    }
    if (!fault)
        fault = feof(file) ? emit_lines(&pending, on_line, context) : strerror(errno);
    text_free(&pending);
    free(buffer);
    return fault;
}

ssize_t file_read_start(const char *path, char *buffer, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return -1;
    ssize_t length = read(fd, buffer, size);
    int error = errno;
    close(fd);
    errno = error;
    return length;
}

bool file_write_to(int fd, struct slice bytes)
{
    for (ssize_t written; bytes.length > 0; bytes = slice_from(bytes, written)) {
        if ((written = write(fd, bytes.data, bytes.length)) < 0)
            return false;
    }
    return true;
}

bool file_write_parts(int fd, const struct slice *parts, size_t count)
{
    struct iovec vectors[FILE_MAX_PARTS];
    for (size_t i = 0; i < count; i++)
        vectors[i] = (struct iovec){(void *)parts[i].data, parts[i].length};
    ssize_t written = writev(fd, vectors, (int)count);
    for (size_t i = 0; written >= 0 && i < count; i++) {
        size_t done = MIN((size_t)written, parts[i].length);
        written = file_write_to(fd, slice_from(parts[i], done)) ? written - (ssize_t)done : -1;
    }
    return written >= 0;
}

/* A failure is ignored: a crash could then undo the rename, which only brings back the old file. */
static void sync_folder_of(const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    int fd = open(dirname(folder), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    (void)fsync(fd);
    close(fd);
}

/* The temporary file is PATH.new, so that the next write removes one left by a crash. If some other
 * file has that name, a random name is used instead. */
static int create_temporary(const char *path, struct slice heading, char name[TEMP_NAME_SIZE])
{
    snprintf(name, TEMP_NAME_SIZE, "%s.new", path);
    enum file_kind kind = file_is_symlink(name) ? FILE_FOREIGN : file_kind_at(name, heading);
    if (kind == FILE_FOREIGN || kind == FILE_NEWER || kind == FILE_UNREADABLE) {
        snprintf(name, TEMP_NAME_SIZE, "%s.new.XXXXXX", path);
        return mkostemp(name, O_CLOEXEC);
    }
    if (kind == FILE_OURS)
        (void)unlink(name); /* if this fails, so does O_EXCL below */
    return open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static bool may_replace(const char *path, struct slice heading)
{
    enum file_kind kind = file_kind_at(path, heading);
    errno = EEXIST;
    return kind == FILE_MISSING || kind == FILE_OURS;
}

bool file_replace(const char *path, struct slice bytes)
{
    struct slice heading = {bytes.data, slice_length_before(bytes, "\n")};
    char target[PATH_MAX];
    char temporary[TEMP_NAME_SIZE];
    int fd = file_follow_symlinks(path, target) ? create_temporary(target, heading, temporary) : -1;
    if (fd < 0)
        return false;
    /* The old file is examined last, since writing can take long. */
    bool ok = file_write_to(fd, bytes) && fsync(fd) == 0 && may_replace(path, heading) &&
              rename(temporary, target) == 0;
    int error = errno;
    close(fd);
    if (ok)
        sync_folder_of(target);
    else
        (void)unlink(temporary);
    errno = error;
    return ok;
}

bool file_make_folders(const char *path, mode_t mode)
{
    struct stat found;
    if (stat(path, &found) == 0)
        return true;
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", path);
    if (errno != ENOENT || !file_make_folders(dirname(parent), 0755))
        return false;
    if (mkdir(path, mode) != 0)
        return errno == EEXIST;
    sync_folder_of(path);
    return true;
}

const char *file_temporary_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/var/tmp";
}

int file_open_unnamed(const char *folder)
{
    char path[PATH_MAX];
    errno = ENAMETOOLONG;
    if (snprintf(path, sizeof path, "%s/evenkeel-spill-XXXXXX", folder) >= PATH_MAX)
        return -1;
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path) == 0)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

bool file_system_has_room(int fd, uint64_t used, uint64_t size)
{
    struct statvfs disk;
    if (fstatvfs(fd, &disk) != 0)
        return false;
    errno = ENOSPC;
    return used + 2 * size <= (uint64_t)disk.f_bavail * disk.f_frsize;
}

bool file_punch_hole(int fd, uint64_t offset, uint64_t size)
{
    return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size) ==
           0;
}

bool file_is_symlink(const char *path)
{
    struct stat file;
    return lstat(path, &file) == 0 && S_ISLNK(file.st_mode);
}

bool file_follow_symlinks(const char *path, char target[PATH_MAX])
{
    char next[PATH_MAX];
    size_t folder_length = 0;
    struct slice name = slice_of(path);
    for (int depth = 0; depth <= MAX_SYMLINK_DEPTH; depth++) {
        if (folder_length + name.length >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return false;
        }
        snprintf(target + folder_length, PATH_MAX - folder_length, "%.*s", SLICE_ARGS(name));
        ssize_t length = readlink(target, next, sizeof next);
        if (length <= 0)
            return errno == EINVAL || errno == ENOENT;
        name = (struct slice){next, length};
        const char *slash = strrchr(target, '/');
        folder_length = next[0] != '/' && slash ? slash + 1 - target : 0;
    }
    errno = ELOOP;
    return false;
}
