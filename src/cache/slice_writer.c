#include "cache/slice_writer.h"

void slice_writer_abort(struct slice_writer *writer, enum fill_state state)
{
    if (writer->fill)
        fill_abort(writer->fill, state);
    writer->fill = NULL;
    text_free(&writer->held);
}

/* A slice never grows stale. Its sliced object says whether it may be used. */
static void begin_slice(struct slice_writer *writer)
{
    struct slice_key key;
    struct query query = slicing_query(writer->cache, &writer->slicing, writer->wanted.start, &key);
    struct object_draft draft = {.hash = query.hash,
                                 .status = 200,
                                 .freshness = {query.now, .lifetime = UINT32_MAX},
                                 .texts[TEXT_KEY] = query.key};
    struct object *slice = writer->wanted.end <= writer->to_come.end
                               ? object_create(&writer->cache->budget, &draft)
                               : NULL;
    fill_set_wakeup(writer->fill, writer->wakeup);
    if (!slice)
        slice_writer_abort(writer, FILL_UNCACHEABLE);
    else if (!fill_begin(writer->fill, slice, writer->wanted.end - writer->wanted.start, NULL))
        writer->fill = NULL;
    object_release(slice);
}

void slice_writer_begin(struct slice_writer *writer, struct byte_range sent)
{
    writer->to_come = sent;
    if (sent.start > writer->wanted.start || sent.end <= writer->wanted.start) {
        slice_writer_abort(writer, FILL_FAILED);
    } else if (!writer->is_passing) {
        begin_slice(writer);
    } else {
        writer->wanted.end = MIN(writer->wanted.end, sent.end);
        fill_set_wakeup(writer->fill, writer->wakeup);
        if (!fill_begin_passing(writer->fill))
            writer->fill = NULL;
    }
}

static void open_next_slice(struct slice_writer *writer)
{
    uint64_t offset = writer->to_come.start;
    if (writer->skips_stored_slices)
        offset = slicing_first_absent(writer->cache, &writer->slicing, writer->to_come);
    writer->fill = NULL;
    writer->has_had_reader = false;
    if (writer->is_passing || offset >= writer->to_come.end)
        return;

    struct slice_key key;
    struct query query = slicing_query(writer->cache, &writer->slicing, offset, &key);
    writer->wanted = slicing_slice_at(&writer->slicing, offset);
    if (writer->wanted.end <= writer->to_come.end)
        writer->fill = cache_open_fill(writer->cache, &query);
    writer->is_deferred = writer->fill != NULL;
    if (writer->fill)
        fill_set_wakeup(writer->fill, writer->wakeup);
}

static void begin_deferred_slice(struct slice_writer *writer)
{
    struct text held = writer->held;
    writer->held = (struct text){0};
    writer->is_deferred = false;
    begin_slice(writer);
    writer->to_come.start += held.length;
    if (writer->fill)
        fill_write(writer->fill, text_slice(&held), false);
    text_free(&held);
}

/* Keeps the first bytes of a deferred slice. Returns false if the slice must begin instead. */
static bool hold(struct slice_writer *writer, struct slice data)
{
    if (writer->held.length > 0 || data.length >= writer->wanted.end - writer->wanted.start)
        return false;
    text_add(&writer->held, data);
    return !writer->held.failed;
}

void slice_writer_write(struct slice_writer *writer, struct slice data)
{
    while (data.length > 0 && writer->fill) {
        struct fill *fill = writer->fill;
        uint64_t at = writer->to_come.start;
        bool is_wanted = at >= writer->wanted.start;
        if (is_wanted && writer->is_deferred) {
            if (hold(writer, data))
                return;
            begin_deferred_slice(writer);
            continue;
        }
        uint64_t edge = is_wanted ? writer->wanted.end : writer->wanted.start;
        struct slice part = {data.data, MIN(data.length, edge - at)};
        data = slice_from(data, part.length);
        writer->to_come.start += part.length;

        bool is_last = writer->to_come.start == writer->wanted.end;
        if (is_last)
            open_next_slice(writer);
        if (is_wanted)
            fill_write(fill, part, is_last);
    }
}

/* A slice that has had a reader is completed, since a range seldom ends where its slice does. */
enum writer_need slice_writer_need(struct slice_writer *writer)
{
    if (!writer->fill)
        return WRITER_NEEDS_NOTHING;
    struct fill_needs needs = fill_needs(writer->fill);
    writer->has_had_reader |= needs.has_readers;
    if (needs.has_readers && writer->is_deferred)
        begin_deferred_slice(writer);
    if (!needs.is_wanted || !writer->fill)
        return WRITER_NEEDS_NOTHING;
    return writer->has_had_reader && !needs.is_congested ? WRITER_NEEDS_MORE : WRITER_AWAITS_READER;
}
