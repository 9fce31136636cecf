/* Cuts one response of the origin into slices, and writes each to a fill of its own.
 *
 * The fill of the next slice is opened before the last one ends, so that a reader finds it and does
 * not ask the origin itself. But that slice is fetched, and takes memory, only once it has a
 * reader. So the response is read at the pace of the quickest client, whichever client asked for
 * it, and a paused player holds no slice that it has not begun. For one worker. */
#pragma once

#include "cache/fill.h"
#include "cache/slicing.h"

struct slice_writer {
    struct cache *cache;
    struct slicing slicing;
    struct wakeup *wakeup;    /* sent when the readers may want more */
    struct fill *fill;        /* NULL once the writer has finished */
    struct byte_range wanted; /* the bytes that the fill is for */
    bool is_passing;          /* the fill is a passing one, and there will be no other */
    bool skips_stored_slices; /* and does not end there, for an origin that serves no ranges */

    struct byte_range to_come; /* what is left of the response */
    bool has_had_reader;
    bool is_deferred; /* the fill is open, but has not begun */
    struct text held; /* the start of `to_come`, which came with the end of the last slice */
};

/* Call this when the response's head has come, with the bytes that the response has. It begins the
 * first fill, or aborts it as FILL_UNCACHEABLE if that slice cannot be stored. */
void slice_writer_begin(struct slice_writer *writer, struct byte_range sent);
void slice_writer_write(struct slice_writer *writer, struct slice data);

enum writer_need {
    WRITER_NEEDS_MORE,
    WRITER_AWAITS_READER,
    WRITER_NEEDS_NOTHING,
};

/* Also begins the next slice, once that has a reader. */
enum writer_need slice_writer_need(struct slice_writer *writer);

/* Does nothing if the writer has finished. */
void slice_writer_abort(struct slice_writer *writer, enum fill_state state);
