/* Tracks the stream ids that an HTTP/2 client has used, in fixed memory. Each new stream needs a
 * higher id than all before it (RFC 9113, 5.1.1). nghttp2 ignores a HEADERS frame with a lower id,
 * because it could be trailers that were in transit when their stream was reset. Only the
 * connection's thread may call these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STREAM_ID_GAPS 8

/* A zeroed struct is ready for use. */
struct stream_ids {
    int32_t last;         /* the highest that the client has used */
    int32_t accepted;     /* the highest that became a stream; the caller sets it */
    int32_t last_aborted; /* the highest that was dropped before the client had ended it */
    unsigned gap_count;
    struct {
        int32_t after, before;
    } gaps[STREAM_ID_GAPS]; /* the latest runs of ids that were skipped */
};

/* Records a HEADERS frame with an id above `last`. */
void stream_ids_add(struct stream_ids *ids, int32_t id);

/* Records that a stream closed while the client could still send on it. */
void stream_ids_set_aborted(struct stream_ids *ids, int32_t id);

/* Whether a correct client could have sent a HEADERS frame with this id. The id is not above
 * `last`, and belongs to no open stream. */
bool stream_ids_allow_late(const struct stream_ids *ids, int32_t id, bool ends_stream);
