#include "crawler/gunzip.h"

#include <limits.h>
#include <zlib.h>

#define WITH_GZIP_HEADER 16

static enum gunzip_status unpack(z_stream *stream, size_t max, struct text *out)
{
    for (;;) {
        char buffer[16384];
        stream->next_out = (Bytef *)buffer;
        stream->avail_out = sizeof buffer;
        int result = inflate(stream, Z_NO_FLUSH);
        text_add(out, (struct slice){buffer, sizeof buffer - stream->avail_out});
        if (out->failed || out->length > max)
            return GUNZIP_TOO_LARGE;
        /* A gzip file may hold several compressed members, one after another (RFC 1952, 2.2). */
        if (result == Z_STREAM_END) {
            if (!is_gzip((struct slice){(const char *)stream->next_in, stream->avail_in}))
                return GUNZIP_DONE;
            result = inflateReset(stream);
        }
        if (result != Z_OK)
            return GUNZIP_DAMAGED;
    }
}

enum gunzip_status gunzip(struct slice packed, size_t max, struct text *out)
{
    z_stream stream = {.next_in = (Bytef *)packed.data, .avail_in = packed.length};
    if (packed.length > UINT_MAX || inflateInit2(&stream, MAX_WBITS + WITH_GZIP_HEADER) != Z_OK)
        return GUNZIP_TOO_LARGE;
    enum gunzip_status status = unpack(&stream, max, out);
    inflateEnd(&stream);
    text_truncate(out, max);
    return status;
}
