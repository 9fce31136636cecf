/* The zstd encoder, which takes 650 KiB. On text, these settings give a little less output than
 * gzip's level 5 in about half the time. */
#include <stdlib.h>
#include <zstd.h>

#include "http/encoder/encoder.h"

static const struct {
    ZSTD_cParameter name;
    int value;
} parameters[] = {
    {ZSTD_c_compressionLevel, 6},
    {ZSTD_c_windowLog, 16}, /* a browser may refuse a window of more than 8 MB */
    {ZSTD_c_hashLog, 15},
    {ZSTD_c_chainLog, 15},
};

struct zstd_encoder {
    struct encoder encoder;
    ZSTD_CCtx *context;
};

static bool encode(struct encoder *encoder, struct slice data, bool is_last, struct text *out)
{
    ZSTD_CCtx *context = ((struct zstd_encoder *)encoder)->context;
    ZSTD_inBuffer input = {data.data, data.length, 0};
    size_t unflushed;
    do {
        if (!text_reserve(out, ZSTD_compressBound(input.size - input.pos)))
            return false;
        ZSTD_outBuffer output = {out->data, out->capacity - 1, out->length};
        unflushed =
            ZSTD_compressStream2(context, &output, &input, is_last ? ZSTD_e_end : ZSTD_e_flush);
        if (ZSTD_isError(unflushed))
            return false;
        out->length = output.pos;
    } while (unflushed > 0 || input.pos < input.size);
    return true;
}

static void free_encoder(struct encoder *encoder)
{
    ZSTD_freeCCtx(((struct zstd_encoder *)encoder)->context);
    free(encoder);
}

struct encoder *zstd_encoder_create(void)
{
    struct zstd_encoder *zstd = malloc(sizeof *zstd);
    if (!zstd)
        return NULL;
    *zstd = (struct zstd_encoder){{encode, free_encoder}, ZSTD_createCCtx()};
    bool ok = zstd->context != NULL;
    for (size_t i = 0; ok && i < LENGTH_OF(parameters); i++)
        ok = !ZSTD_isError(
            ZSTD_CCtx_setParameter(zstd->context, parameters[i].name, parameters[i].value));
    if (ok)
        return &zstd->encoder;
    free_encoder(&zstd->encoder);
    return NULL;
}
