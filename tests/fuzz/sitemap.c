/* Fuzzes each form of sitemap. A sitemap must give the same entries when it is gzipped. */
#include "crawler/sitemap.h"

#include <zlib.h>

#include "support/fuzz.h"

#define GZIP_WITH_SMALL_WINDOW (16 + 9)

static void note(enum sitemap_entry kind, struct slice location, void *entries)
{
    text_printf(entries, "%d %zu ", kind, location.length);
    text_add(entries, location);
}

static struct slice gzip(struct slice plain, struct arena *arena)
{
    z_stream stream = {.next_in = (Bytef *)plain.data, .avail_in = plain.length};
    HOLDS(deflateInit2(&stream, 1, Z_DEFLATED, GZIP_WITH_SMALL_WINDOW, 1, 0) == Z_OK);
    stream.avail_out = deflateBound(&stream, plain.length);
    char *packed = arena_take(arena, stream.avail_out);
    stream.next_out = (Bytef *)packed;
    HOLDS(deflate(&stream, Z_FINISH) == Z_STREAM_END && deflateEnd(&stream) == Z_OK);
    return exact_copy((struct slice){packed, stream.total_out}, arena);
}

static bool read_entries(struct slice content, struct text *entries, struct arena *arena)
{
    struct text *bytes = new_text(arena);
    text_add(bytes, content);
    return sitemap_read(bytes, note, entries, new_text(arena));
}

void fuzz(struct slice input, struct arena *arena)
{
    struct text *entries = new_text(arena);
    struct text *again = new_text(arena);
    bool ok = read_entries(input, entries, arena);
    if (slice_starts_with(input, GZIP_MAGIC))
        return;
    HOLDS(read_entries(gzip(input, arena), again, arena) == ok);
    HOLDS(slice_equal(text_slice(entries), text_slice(again)));
}
