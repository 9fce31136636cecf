#include "http/h2/stream_ids.h"

#include "base/macros.h"

void stream_ids_add(struct stream_ids *ids, int32_t id)
{
    if (ids->accepted != ids->last)
        stream_ids_set_aborted(ids, ids->last);
    if (id - ids->last > 2) {
        unsigned slot = ids->gap_count++ % STREAM_ID_GAPS;
        ids->gaps[slot].after = ids->last;
        ids->gaps[slot].before = id;
    }
    ids->last = id;
}

void stream_ids_set_aborted(struct stream_ids *ids, int32_t id)
{
    ids->last_aborted = MAX(ids->last_aborted, id);
}

bool stream_ids_allow_late(const struct stream_ids *ids, int32_t id, bool ends_stream)
{
    for (size_t i = 0; i < STREAM_ID_GAPS; i++) {
        if (id > ids->gaps[i].after && id < ids->gaps[i].before)
            return false;
    }
    return ends_stream && (id <= ids->last_aborted || id > ids->accepted);
}
