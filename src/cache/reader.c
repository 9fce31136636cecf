/* Reading a body, stored or arriving. */
#include "cache/fill_state.h"

void fill_join(struct fill *fill, struct cache_reader *reader)
{
    reader->fill = fill;
    reader->body = body_hold(fill->first);
    list_append(&fill->readers, &reader->link);
}

static struct body *body_to_keep(const struct fill *fill)
{
    if (fill->object && fill->object->body)
        return fill->object->body;
    return fill->received == fill->length ? fill->first : NULL;
}

struct fill_news reader_news(struct cache_reader *reader)
{
    struct fill *fill = reader->fill;
    pthread_mutex_lock(&fill->shard->lock);
    struct fill_news news = {fill->state,
                             fill->object,
                             fill->state == FILL_WHOLE ? fill->received : fill->length,
                             body_to_keep(fill),
                             fill->origin_status,
                             list_is_linked(&fill->link)};
    pthread_mutex_unlock(&fill->shard->lock);
    return news;
}

static struct slice take(struct cache_reader *reader, uint64_t most)
{
    struct body *body = reader->body;
    while (reader->position >= reader->body_start + body->length && body->next) {
        reader->body_start += body->length;
        reader->body = body_hold(body->next);
        body_release(body);
        body = reader->body;
    }
    struct slice bytes =
        slice_from(body_slice(body), MIN(reader->position - reader->body_start, body->length));
    bytes.length = MIN(bytes.length, most);
    reader->position += bytes.length;
    return bytes;
}

static void wake_feeder(const struct fill *fill)
{
    if (fill->feeder && !list_is_linked(&fill->link))
        wakeup_send(fill->feeder);
}

/* The state is FILL_WHOLE or FILL_CUT only once all that came has been taken. */
struct slice reader_take(struct cache_reader *reader, uint64_t most, enum fill_state *state)
{
    struct fill *fill = reader->fill;
    if (!fill) {
        struct slice bytes = take(reader, most);
        *state = reader->position == reader->body->length ? FILL_WHOLE : FILL_FLOWING;
        return bytes;
    }
    pthread_mutex_lock(&fill->shard->lock);
    struct slice bytes = take(reader, most);
    *state = reader->position >= fill->received ? fill->state : FILL_FLOWING;
    if (bytes.length > 0)
        wake_feeder(fill);
    pthread_mutex_unlock(&fill->shard->lock);
    return bytes;
}

void reader_leave(struct cache_reader *reader)
{
    if (reader->fill) {
        pthread_mutex_lock(&reader->fill->shard->lock);
        list_remove(&reader->link);
        wake_feeder(reader->fill);
        fill_unlock(reader->fill);
        wakeup_cancel(&reader->wakeup);
    }
    body_release(reader->body);
    reader->fill = NULL;
    reader->body = NULL;
    reader->body_start = reader->position = 0;
}
