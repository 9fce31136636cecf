/* Writes and removes the files that queue.c has asked for, on the maintenance thread. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "cache/disk/internal.h"
#include "cache/disk/object_file.h"
#include "cache/disk/read.h"

/* If the list of files to remove ran out of memory, every file is removed. */
void disk_remove_queued(struct disk_cache *disk)
{
    pthread_mutex_lock(&disk->lock);
    struct text to_remove = disk->to_remove;
    disk->to_remove = (struct text){0};
    pthread_mutex_unlock(&disk->lock);
    for (size_t i = 0; i < to_remove.length / sizeof(uint64_t); i++)
        disk_remove_file(disk, numbered_name_of(((const uint64_t *)to_remove.data)[i]).string);
    if (to_remove.failed)
        numbered_files_clear(disk);
    text_free(&to_remove);
    tier_remove_queued(disk);
}

struct copy {
    int fd;
    struct hash_stream *hash;
};

static bool copy_bytes(struct slice bytes, void *context)
{
    struct copy *copy = context;
    hash_stream_add(copy->hash, bytes);
    return file_write_to(copy->fd, bytes);
}

/* For an object that has been renewed, and whose body is only in its old file. */
static bool write_from_file(int fd, struct slice header, const struct body *body)
{
    struct copy copy = {fd, hash_stream_create(hash_bytes(header))};
    if (!copy.hash)
        return false;
    bool is_copied = file_write_to(fd, header) && read_and_verify(body, copy_bytes, &copy);
    uint64_t checksum = htole64(hash_stream_finish(copy.hash));
    return is_copied && file_write_to(fd, (struct slice){(char *)&checksum, sizeof checksum});
}

/* One write lets the kernel keep the file in a few large pages, which are cheaper to send. */
static bool write_from_memory(int fd, struct slice header, const struct body *body)
{
    uint64_t checksum = object_file_checksum(header, body_slice(body));
    struct slice parts[] = {header, body_slice(body), {(char *)&checksum, sizeof checksum}};
    return file_write_parts(fd, parts, LENGTH_OF(parts));
}

/* The file is written in place, with no temporary name, since the checksum detects truncation. */
int disk_write_file(struct disk_cache *disk, const char *name, struct slice header,
                    const struct body *body, struct file_version *version)
{
    int fd = openat(disk->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    bool is_written =
        body->file ? write_from_file(fd, header, body) : write_from_memory(fd, header, body);
    int error = is_written && (!version || file_version_of(fd, "", 0, version)) ? 0 : errno;
    close(fd);
    if (error != 0)
        disk_remove_file(disk, name);
    return error;
}

void disk_report_write_error(struct disk_cache *disk, int error)
{
    log_error("cache %s: cannot write to %s: %s; objects stay in memory alone",
              cache_of(disk)->record.name, disk->path, strerror(error));
    cache_count(cache_of(disk), CACHE_DISK_FAILURES, 1);
}

static void write_numbered_file(struct disk_cache *disk, const struct object *object,
                                uint64_t number)
{
    struct text header = {0};
    object_file_write_header(object, clock_boot(), disk->clock.offset, &header);
    int error = header.failed ? ENOMEM
                              : disk_write_file(disk, numbered_name_of(number).string,
                                                text_slice(&header), object->body, NULL);
    if (error != 0)
        disk_report_write_error(disk, error);
    text_free(&header);
}

/* Returns the oldest unwritten object with a reference and a new file number, or NULL. */
static struct object *next_unwritten(struct disk_cache *disk)
{
    struct object *object = NULL;
    pthread_mutex_lock(&disk->lock);
    if (!list_is_empty(&disk->unwritten)) {
        object = object_retain(CONTAINER_OF(disk->unwritten.next, struct object, unwritten_link));
        object->file_number = ++disk->last_number;
    }
    pthread_mutex_unlock(&disk->lock);
    return object;
}

/* If the object is dropped during the write, it loses its file number, and the next call removes
 * the file. A body that is dropped may be spilled too, but only by this thread. */
bool disk_write_next(struct disk_cache *disk)
{
    disk_remove_queued(disk);
    struct object *object = next_unwritten(disk);
    if (!object)
        return false;
    uint64_t number = disk->last_number;
    struct disk_entry *entry = NULL;
    if (disk_has_tier(disk))
        entry = tier_write(disk, object, number);
    else if (!object_belongs_on_disk(object))
        write_numbered_file(disk, object, number);

    pthread_mutex_lock(&disk->lock);
    bool is_current = object->file_number == number;
    if (entry)
        tier_add(disk, entry, is_current);
    if (is_current)
        disk_unqueue(disk, object);
    pthread_mutex_unlock(&disk->lock);

    if (object_belongs_on_disk(object))
        cache_evict(cache_of(disk), object);
    object_release(object);
    if (entry) /* for the entry itself */
        cache_make_space(cache_of(disk), 0);
    disk_wake_waiters(disk);
    return true;
}
