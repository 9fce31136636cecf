#include "cache/disk/read.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cache/body_read.h"
#include "cache/disk/internal.h"
#include "cache/disk/object_file.h"
#include "cache/disk/open_objects.h"

/* Setting the time of access is a write, for which a worker could have to wait. */
#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOATIME)

#define USUAL_HEADER_SIZE 2048
#define BUFFER_SIZE (120 << 10)
#define VERIFIED_FOR HOUR

/* The inode spreads the files' hours, so that they are not all verified again at once. */
uint32_t verification_stamp(const struct file_version *version)
{
    uint64_t file = hash_pair(version->inode, version->size);
    uint64_t changed_at = (uint64_t)version->changed.tv_sec * SECOND + version->changed.tv_nsec;
    uint64_t hour = (clock_boot() + file % VERIFIED_FOR) / VERIFIED_FOR;
    return (uint32_t)hash_pair(file ^ changed_at, hour) | 1;
}

/* Takes over `fd`, which may be -1. */
static struct open_file *file_from(int fd, bool may_wait)
{
    struct file_version version;
    if (fd < 0)
        return NULL;
    errno = EBADMSG;
    if (file_version_of(fd, "", may_wait ? 0 : AT_STATX_DONT_SYNC, &version) &&
        S_ISREG(version.mode))
        return open_file_create(fd, &version);
    int error = errno;
    close(fd);
    errno = error;
    return NULL;
}

static bool read_exactly(int fd, char *buffer, size_t size, uint64_t offset, bool may_wait)
{
    errno = EBADMSG;
    return (may_wait ? file_read_at : file_read_cached)(fd, buffer, size, offset) == (ssize_t)size;
}

static struct object *parse_object(struct cache *cache, struct slice header)
{
    struct object_draft draft;
    errno = EBADMSG;
    if (object_file_read_header(header, &draft) == 0)
        return NULL;
    draft.hash = cache_hash(cache, draft.texts[TEXT_KEY]);
    return object_create(&cache->budget, &draft);
}

/* Returns an object that has no body yet, and the size of its header. */
static struct object *read_header(struct cache *cache, const struct open_file *file, bool may_wait,
                                  size_t *size)
{
    char usual[USUAL_HEADER_SIZE];
    struct slice start = {usual, MIN(sizeof usual, file->version.size)};
    if (!read_exactly(file->fd, usual, start.length, 0, may_wait))
        return NULL;
    *size = object_file_header_size(start);
    if (*size == 0 || *size + OBJECT_FILE_CHECKSUM_SIZE > file->version.size) {
        errno = EBADMSG;
        return NULL;
    }
    if (*size <= start.length)
        return parse_object(cache, start);

    char *header = malloc(*size);
    struct object *object = header && read_exactly(file->fd, header, *size, 0, may_wait)
                                ? parse_object(cache, (struct slice){header, *size})
                                : NULL;
    free(header);
    return object;
}

/* Takes over the caller's use of the file, which may be NULL. */
static struct object *object_from(struct cache *cache, struct open_file *file, bool may_wait)
{
    size_t header_size;
    struct object *object = file ? read_header(cache, file, may_wait, &header_size) : NULL;
    if (!object) {
        int error = errno;
        open_file_release(file);
        errno = error;
        return NULL;
    }
    object->body = body_create_for_file(
        &cache->budget, file, file->version.size - header_size - OBJECT_FILE_CHECKSUM_SIZE);
    if (object->body)
        return object;
    object_release(object);
    errno = ENOMEM;
    return NULL;
}

struct object *read_unverified(struct disk_cache *disk, int folder, const char *name)
{
    struct open_file *file = file_from(openat(folder, name, OPEN_FLAGS & ~O_NOATIME), true);
    if (file)
        file->closes_quickly = true; /* this thread may wait, and may open many files */
    return object_from(cache_of(disk), file, true);
}

unsigned read_format_version(const struct body *body)
{
    char heading[sizeof OBJECT_FILE_MAGIC];
    return read_exactly(body->file->fd, heading, sizeof heading, 0, true)
               ? heading[sizeof heading - 1] - '0'
               : 0;
}

/* Replaces `hash` with the hash of some bytes of a file, seeded with its former value. */
static bool hash_part(struct file_part part, uint64_t length, uint64_t *hash,
                      bool (*on_bytes)(struct slice bytes, void *context), void *context)
{
    char *buffer = malloc(MIN(length + 1, BUFFER_SIZE));
    struct hash_stream *stream = buffer ? hash_stream_create(*hash) : NULL;
    bool is_read = stream != NULL;
    for (uint64_t done = 0; is_read && done < length; done += BUFFER_SIZE) {
        struct slice bytes = {buffer, MIN(length - done, BUFFER_SIZE)};
        is_read = read_exactly(part.fd, buffer, bytes.length, part.offset + done, true) &&
                  (!on_bytes || on_bytes(bytes, context));
        if (is_read)
            hash_stream_add(stream, bytes);
    }
    if (stream)
        *hash = hash_stream_finish(stream);
    free(buffer);
    return is_read;
}

bool read_and_verify(const struct body *body, bool (*on_bytes)(struct slice bytes, void *context),
                     void *context)
{
    struct file_part place = body_place_of(body);
    uint64_t hash = 0;
    uint64_t checksum;
    if (!hash_part((struct file_part){place.fd, 0}, place.offset, &hash, NULL, NULL) ||
        !hash_part(place, body->length, &hash, on_bytes, context) ||
        !read_exactly(place.fd, (char *)&checksum, sizeof checksum, place.offset + body->length,
                      true))
        return false;
    errno = EBADMSG;
    return le64toh(checksum) == hash;
}

static bool is_verified(const struct open_file *file, uint32_t verified_as)
{
    return verification_stamp(&file->version) == verified_as &&
           file_is_cached(file->fd, 0, file->version.size);
}

/* Adds what only the file's name tells. A sliced object has no bytes in its file, and may be held
 * for a long download, so its file is closed. */
static void finish_object(struct object *object, const struct found_file *file)
{
    struct body *empty = object_is_sliced(object) ? body_create(object->body->budget, 0) : NULL;
    if (empty) {
        body_release(object->body);
        object->body = empty;
    }
    struct disk_clock clock = file->clock;
    clock.has_lost_time |= file->summary.state == FILE_IS_UNDATED;
    disk_clock_to_boot(&clock, clock_boot(), &object->freshness.born_at);
    object->file_number = file->summary.number;
}

/* Returns the object that an earlier hit left open, if its file is as it was. */
static struct object *find_open(struct disk_cache *disk, const struct found_file *found)
{
    struct object *object = open_objects_find(disk, found->summary.number);
    if (!object)
        return NULL;
    const struct open_file *file = object->body->file;
    struct file_version now;
    if (file_version_of(file->fd, "", AT_STATX_DONT_SYNC, &now) &&
        file_version_equal(&now, &file->version) && is_verified(file, found->verified_as))
        return object;
    open_objects_forget(disk, found->summary.number);
    object_release(object);
    return NULL;
}

/* RESOLVE_CACHED fails where the kernel would have to read a folder or an inode. */
struct object *read_without_waiting(struct disk_cache *disk, const struct found_file *found)
{
    struct object *object = find_open(disk, found);
    if (object || found->verified_as == 0)
        return object;
    struct open_how how = {.flags = OPEN_FLAGS, .resolve = RESOLVE_CACHED};
    struct open_file *file = file_from(
        (int)syscall(SYS_openat2, found->folder->fd, found->name.string, &how, sizeof how), false);
    if (!file)
        return NULL;
    file->closes_quickly = true;
    if (!is_verified(file, found->verified_as)) {
        open_file_release(file);
        return NULL;
    }
    object = object_from(cache_of(disk), file, false);
    if (object)
        finish_object(object, found);
    if (object && object->body->file)
        open_objects_keep(disk, &found->summary, object);
    return object;
}

static void set_stamp(struct disk_cache *disk, const struct found_file *found, uint32_t stamp)
{
    pthread_mutex_lock(&disk->lock);
    struct disk_entry *entry =
        disk_index_find(&disk->tier.index, found->summary.key, found->summary.number);
    if (entry)
        entry->verified_as = stamp;
    pthread_mutex_unlock(&disk->lock);
}

/* A sound file may still have been put in the place of another. */
static bool matches_name(const struct object *object, const struct summary *named)
{
    struct summary own = summary_of(object);
    return own.key == named->key && own.source == named->source && own.vary == named->vary &&
           own.variant == named->variant && own.kind == named->kind &&
           own.version == named->version && object->body->file->version.size == named->size;
}

static bool append_to_body(struct slice bytes, void *context)
{
    struct body *body = context;
    memcpy(body->bytes + body->length, bytes.data, bytes.length);
    body->length += bytes.length;
    return true;
}

/* Gives the object a body in memory in place of its file, if `into_memory` and there is space. */
static bool verify(struct cache *cache, struct object *object, bool into_memory)
{
    struct body *on_disk = object->body;
    struct body *copy = into_memory ? cache_create_body(cache, on_disk->length) : NULL;
    bool is_sound = read_and_verify(on_disk, copy ? append_to_body : NULL, copy);
    int error = errno;
    if (copy) {
        object->body = copy;
        body_release(on_disk);
    }
    errno = error;
    return is_sound;
}

/* A shortage says nothing about the file. A file that is missing may just have been renamed. */
static void give_up(struct disk_cache *disk, const struct found_file *found, int error)
{
    struct cache *cache = cache_of(disk);
    pthread_mutex_lock(&disk->lock);
    struct disk_entry *entry =
        disk_index_find(&disk->tier.index, found->summary.key, found->summary.number);
    bool is_news = entry && entry->summary.state == found->summary.state;
    if (is_news && error != ENOMEM && error != EMFILE && error != ENFILE) {
        disk_index_remove(&disk->tier.index, entry);
        wakeup_send(&disk->wakeup);
    }
    pthread_mutex_unlock(&disk->lock);
    if (!is_news || error == ENOENT)
        return;
    cache_count(cache, error == EBADMSG ? CACHE_DAMAGED_FILES : CACHE_DISK_FAILURES, 1);
    log_error("cache %s: cannot use an object's file: %s; the origin is asked instead",
              cache->record.name, error == EBADMSG ? "it is damaged" : strerror(error));
}

/* The stamp is cleared while the file is read. Otherwise a worker could find the file in memory,
 * where this read has just put it, and trust it. */
struct object *read_and_wait(struct disk_cache *disk, const struct found_file *found,
                             bool into_memory)
{
    struct open_file *file =
        file_from(openat(found->folder->fd, found->name.string, OPEN_FLAGS), true);
    bool is_due = file && !is_verified(file, found->verified_as);
    uint32_t stamp = file ? verification_stamp(&file->version) : 0;
    if (is_due)
        set_stamp(disk, found, 0);

    struct object *object = object_from(cache_of(disk), file, true);
    if (object)
        errno = EBADMSG;
    if (!object || !matches_name(object, &found->summary) ||
        ((is_due || into_memory) && !verify(cache_of(disk), object, into_memory))) {
        give_up(disk, found, errno);
        object_release(object);
        return NULL;
    }
    if (is_due)
        set_stamp(disk, found, stamp);
    finish_object(object, found);
    return object;
}
