/* Reads a cached body, whether it is in memory, still arriving, spilled or in its object's file. */
#include "cache/body_read.h"
#include "cache/disk/lookup.h"
#include "cache/fill_internal.h"

static struct body *body_to_store(const struct fill *fill)
{
    if (fill->object && fill->object->body)
        return fill->object->body;
    return fill->received == fill->length ? fill->first : NULL;
}

struct fill_status reader_status(struct cache_reader *reader)
{
    struct fill *fill = reader->fill;
    pthread_mutex_lock(&fill->shard->lock);
    struct fill_status status = {fill->state,
                                 fill->object,
                                 fill->state == FILL_COMPLETE ? fill->received : fill->length,
                                 body_to_store(fill),
                                 fill->origin_status,
                                 list_is_linked(&fill->link)};
    pthread_mutex_unlock(&fill->shard->lock);
    return status;
}

/* Moves the reader to the chunk that has its position, or to the last chunk so far. Returns whether
 * it moved. */
static bool find_chunk(struct cache_reader *reader)
{
    uint64_t before = reader->body_start;
    for (struct body *body = reader->body;
         reader->position >= reader->body_start + body->length && body->next; body = reader->body) {
        reader->body_start += body->length;
        reader->body = body_retain(body->next);
        body_release(body);
    }
    return reader->body_start != before;
}

/* The first call starts a read and returns nothing. A call after the wakeup returns the bytes. */
static struct slice read_on_disk_thread(struct cache_reader *reader, size_t offset, size_t length)
{
    struct body_read *read = reader->read;
    if (!read)
        reader->read = read = body_read_start(reader->body, offset, length, &reader->wakeup);
    reader->has_failed = !read || (read->job.is_done && read->has_failed);
    if (reader->has_failed || !read->job.is_done)
        return slice_of("");
    reader->lent = LENT_FROM_READ;
    return (struct slice){read->bytes, MIN(length, read->length)};
}

/* Returns nothing if the kernel does not have the bytes in memory, or the file has changed. */
static struct slice read_from_page_cache(struct cache_reader *reader, size_t offset, size_t length)
{
    struct file_part place = body_place_of(reader->body);
    ssize_t got = file_read_cached(place.fd, reader->buffer, MIN(length, CONN_SCRATCH_SIZE),
                                   place.offset + offset);
    bool is_good =
        got > 0 && (reader->has_checked_file || open_file_is_intact(reader->body->file, false));
    reader->has_checked_file = false;
    return (struct slice){reader->buffer, is_good ? got : 0};
}

static struct slice read_available(struct cache_reader *reader, uint64_t max)
{
    struct body *body = reader->body;
    size_t offset = MIN(reader->position - reader->body_start, body->length);
    size_t length = MIN(body->length - offset, max);
    struct slice bytes = slice_of("");
    if (length == 0)
        return bytes;
    if (!reader->read && body_pin(body)) {
        reader->lent = LENT_FROM_MEMORY;
        bytes = (struct slice){body->bytes + offset, length};
    } else if (!reader->read && body->file) {
        bytes = read_from_page_cache(reader, offset, length);
    }
    if (bytes.length == 0)
        bytes = read_on_disk_thread(reader, offset, length);
    reader->position += bytes.length;
    return bytes;
}

static void wake_writer(const struct fill *fill)
{
    if (fill->writer && !list_is_linked(&fill->link))
        wakeup_send(fill->writer);
}

static void end_read(struct cache_reader *reader)
{
    job_release(&reader->read->job);
    reader->read = NULL;
}

void reader_return_bytes(struct cache_reader *reader)
{
    if (reader->lent == LENT_FROM_MEMORY)
        body_unpin(reader->body);
    else if (reader->lent == LENT_FROM_READ)
        end_read(reader);
    reader->lent = LENT_NOTHING;
}

size_t reader_find_in_file(struct cache_reader *reader, uint64_t max, struct file_part *part)
{
    struct body *body = reader->body;
    size_t length = MIN(body->length - reader->position, max);
    *part = body_place_of(body);
    part->offset += reader->position;
    if (reader->read || length == 0 ||
        !(reader->has_checked_file || (open_file_is_intact(body->file, false) &&
                                       file_is_cached(part->fd, part->offset, length))))
        return 0;
    reader->has_checked_file = false;
    reader->position += length;
    return length;
}

/* `state` becomes FILL_COMPLETE or FILL_TRUNCATED only after every received byte has been read,
 * unless the reader itself has failed. */
struct slice reader_read(struct cache_reader *reader, uint64_t max, enum fill_state *state)
{
    struct fill *fill = reader->fill;
    struct slice bytes;
    reader_return_bytes(reader);
    if (fill && !reader->body->file) {
        pthread_mutex_lock(&fill->shard->lock);
        bool has_moved = find_chunk(reader);
        bytes = read_available(reader, max);
        *state = reader->position >= fill->received ? fill->state : FILL_STREAMING;
        if (has_moved || bytes.length > 0)
            wake_writer(fill);
        pthread_mutex_unlock(&fill->shard->lock);
    } else {
        bytes = read_available(reader, max);
        *state = reader->position == reader->body->length ? FILL_COMPLETE : FILL_STREAMING;
    }
    if (reader->has_failed)
        *state = FILL_TRUNCATED;
    return bytes;
}

void reader_leave_chunks(struct cache_reader *reader)
{
    struct fill *fill = reader->fill;
    if (!fill || !fill->object)
        return;
    reader_return_bytes(reader);
    struct body *chunk = NULL;
    pthread_mutex_lock(&fill->shard->lock);
    if (fill->object->body && fill->object->body != reader->body) {
        chunk = reader->body;
        reader->body = body_retain(fill->object->body);
        reader->body_start = 0;
    }
    pthread_mutex_unlock(&fill->shard->lock);
    body_release(chunk);
}

void reader_close(struct cache_reader *reader)
{
    reader_return_bytes(reader);
    if (reader->read)
        end_read(reader);
    if (reader->disk_wait)
        disk_end_wait(reader);
    if (reader->fill) {
        pthread_mutex_lock(&reader->fill->shard->lock);
        list_remove(&reader->link);
        wake_writer(reader->fill);
        fill_unlock(reader->fill);
    }
    wakeup_cancel(&reader->wakeup);
    body_release(reader->body);
    reader->fill = NULL;
    reader->body = NULL;
    reader->body_start = reader->position = 0;
    reader->has_failed = reader->has_checked_file = false;
}
