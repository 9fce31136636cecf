/* The ids that an HTTP/2 client has used, in fixed memory. Each new stream needs a higher id than
 * all before it (RFC 9113, 5.1.1). nghttp2 ignores one that has not, since it cannot tell it from
 * trailers that were on their way when their stream was reset. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STREAM_ID_GAPS 8

/* Starts zeroed. */
struct stream_ids {
    int32_t last;         /* the highest that the client has used */
    int32_t accepted;     /* the highest that became a stream; the caller sets it */
    int32_t last_aborted; /* the highest that was dropped before the client had ended it */
    unsigned gap_count;
    struct {
        int32_t after, before;
    } gaps[STREAM_ID_GAPS]; /* the latest runs of ids that were skipped */
};

/* For a HEADERS frame with an id above `last`. */
void stream_ids_add(struct stream_ids *ids, int32_t id);

/* For a stream that closes while the client may still send on it. */
void stream_ids_set_aborted(struct stream_ids *ids, int32_t id);

/* Whether an honest client may have sent a HEADERS frame on this id, which is not above `last` and
 * is no open stream's. */
bool stream_ids_allow_late(const struct stream_ids *ids, int32_t id, bool ends_stream);
