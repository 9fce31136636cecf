/* The gzip encoder, which takes 256 KiB. */
#include <stdlib.h>
#include <zlib.h>

#include "http/encoder/encoder.h"

#define LEVEL 5
#define GZIP_WINDOW_BITS (15 + 16)
#define MEMORY_LEVEL 8

struct gzip_encoder {
    struct encoder encoder;
    z_stream stream;
};

static bool encode(struct encoder *encoder, struct slice data, bool is_last, struct text *out)
{
    z_stream *stream = &((struct gzip_encoder *)encoder)->stream;
    stream->next_in = (Bytef *)data.data;
    stream->avail_in = data.length;
    do {
        if (!text_reserve(out, deflateBound(stream, stream->avail_in) + 64))
            return false;
        stream->next_out = (Bytef *)out->data + out->length;
        stream->avail_out = out->capacity - out->length - 1;
        if (deflate(stream, is_last ? Z_FINISH : Z_SYNC_FLUSH) == Z_STREAM_ERROR)
            return false;
        out->length = (char *)stream->next_out - out->data;
    } while (stream->avail_out == 0);
    return true;
}

static void free_encoder(struct encoder *encoder)
{
    deflateEnd(&((struct gzip_encoder *)encoder)->stream);
    free(encoder);
}

struct encoder *gzip_encoder_create(void)
{
    struct gzip_encoder *gzip = calloc(1, sizeof *gzip);
    if (!gzip || deflateInit2(&gzip->stream, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                              Z_DEFAULT_STRATEGY) != Z_OK) {
        free(gzip);
        return NULL;
    }
    gzip->encoder = (struct encoder){encode, free_encoder};
    return &gzip->encoder;
}
