/* Reads a cached body, whether it is stored or still arriving. */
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

static struct slice read_available(struct cache_reader *reader, uint64_t max)
{
    struct body *body = reader->body;
    while (reader->position >= reader->body_start + body->length && body->next) {
        reader->body_start += body->length;
        reader->body = body_retain(body->next);
        body_release(body);
        body = reader->body;
    }
    struct slice bytes =
        slice_from(body_slice(body), MIN(reader->position - reader->body_start, body->length));
    bytes.length = MIN(bytes.length, max);
    reader->position += bytes.length;
    return bytes;
}

static void wake_writer(const struct fill *fill)
{
    if (fill->writer && !list_is_linked(&fill->link))
        wakeup_send(fill->writer);
}

/* `state` becomes FILL_COMPLETE or FILL_TRUNCATED only after every received byte has been read. */
struct slice reader_read(struct cache_reader *reader, uint64_t max, enum fill_state *state)
{
    struct fill *fill = reader->fill;
    if (!fill) {
        struct slice bytes = read_available(reader, max);
        *state = reader->position == reader->body->length ? FILL_COMPLETE : FILL_STREAMING;
        return bytes;
    }
    pthread_mutex_lock(&fill->shard->lock);
    struct slice bytes = read_available(reader, max);
    *state = reader->position >= fill->received ? fill->state : FILL_STREAMING;
    if (bytes.length > 0)
        wake_writer(fill);
    pthread_mutex_unlock(&fill->shard->lock);
    return bytes;
}

void reader_close(struct cache_reader *reader)
{
    if (reader->fill) {
        pthread_mutex_lock(&reader->fill->shard->lock);
        list_remove(&reader->link);
        wake_writer(reader->fill);
        fill_unlock(reader->fill);
        wakeup_cancel(&reader->wakeup);
    }
    body_release(reader->body);
    reader->fill = NULL;
    reader->body = NULL;
    reader->body_start = reader->position = 0;
}
