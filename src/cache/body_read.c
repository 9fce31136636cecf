#include "cache/body_read.h"

#include <errno.h>
#include <stdlib.h>

#include "cache/cache.h"
#include "cache/disk/object_file.h"
#include "io/disk_pool.h"

struct file_part body_place_of(const struct body *body)
{
    if (!body->file)
        return spill_place_of(body);
    return (struct file_part){body->file->fd,
                              body->file->version.size - OBJECT_FILE_CHECKSUM_SIZE - body->length};
}

/* An object's file is checked after the read, so no byte that was changed reaches a client. */
static void run_read(struct job *job)
{
    struct body_read *read = (struct body_read *)job;
    const struct body *body = read->body;
    struct file_part place = body_place_of(body);
    errno = EIO; /* for a file that is too short or has changed */
    read->has_failed = file_read_at(place.fd, read->bytes, read->length,
                                    place.offset + read->offset) != (ssize_t)read->length ||
                       (body->file && !open_file_is_intact(body->file, true));
    if (!read->has_failed)
        return;
    struct cache *cache = CONTAINER_OF(body->budget, struct cache, budget);
    log_error("cache %s: cannot read %s: %s; a response is cut short", cache->record.name,
              body->file ? "an object's file" : "its temporary file", strerror(errno));
    cache_count(cache, CACHE_DISK_FAILURES, 1);
}

static void on_read_done(struct job *job)
{
    wakeup_send(((struct body_read *)job)->done);
}

static void free_read(struct job *job)
{
    body_release(((struct body_read *)job)->body);
    free(job);
}

struct body_read *body_read_start(struct body *body, size_t offset, size_t length,
                                  struct wakeup *done)
{
    static const struct job_kind kind = {run_read, on_read_done, free_read};
    struct body_read *read = malloc(sizeof *read + length);
    if (!read)
        return NULL;
    *read = (struct body_read){
        .done = done, .body = body_retain(body), .offset = offset, .length = length};
    job_init(&read->job, &kind, done->loop);
    if (disk_pool_start(&read->job))
        return read;
    free_read(&read->job);
    return NULL;
}
