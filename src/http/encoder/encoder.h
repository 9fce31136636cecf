/* Compresses one body with gzip, Brotli or zstd, a piece at a time. The window is small, so that an
 * encoder's memory does not grow with the body. One thread at a time may use an encoder. */
#pragma once

#include "base/text.h"

struct encoder {
    /* Appends all that the decoder needs to reproduce `data`, so nothing waits for the next piece.
     * Returns false if memory ran out, after which the encoder may only be freed. */
    bool (*encode)(struct encoder *encoder, struct slice data, bool is_last, struct text *out);
    void (*free)(struct encoder *encoder);
};

/* These return NULL if memory ran out. */
struct encoder *gzip_encoder_create(void);
struct encoder *brotli_encoder_create(void);
struct encoder *zstd_encoder_create(void);
