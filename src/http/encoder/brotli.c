/* The Brotli encoder, which takes up to 2 MiB. On text, these settings give about 5% less output
 * than gzip's level 5 in the same time.
 *
 * The library ends the process if an allocation returns NULL. So the allocator here jumps out of
 * the library instead, and keeps a list of its blocks, which are then freed without the library. */
#include <brotli/encode.h>
#include <setjmp.h>
#include <stddef.h>
#include <stdlib.h>

#include "base/list.h"
#include "http/encoder/encoder.h"

#define QUALITY 5
#define WINDOW_BITS 16

/* The library's buffers grow with the input between two flushes. */
#define MAX_UNFLUSHED 65536

struct brotli_encoder {
    struct encoder encoder;
    BrotliEncoderState *state;
    struct list blocks;
    jmp_buf out_of_memory;
};

struct block {
    struct list link;
    max_align_t bytes[];
};

static void *allocate(void *context, size_t size)
{
    struct brotli_encoder *brotli = context;
    struct block *block = malloc(sizeof *block + size);
    if (!block)
        longjmp(brotli->out_of_memory, 1);
    list_append(&brotli->blocks, &block->link);
    return block->bytes;
}

static void release(void *context UNUSED, void *bytes)
{
    if (!bytes)
        return;
    struct block *block = CONTAINER_OF(bytes, struct block, bytes);
    list_remove(&block->link);
    free(block);
}

static bool start(struct brotli_encoder *brotli)
{
    brotli->state = BrotliEncoderCreateInstance(allocate, release, brotli);
    return brotli->state &&
           BrotliEncoderSetParameter(brotli->state, BROTLI_PARAM_QUALITY, QUALITY) &&
           BrotliEncoderSetParameter(brotli->state, BROTLI_PARAM_LGWIN, WINDOW_BITS);
}

static bool encode_and_flush(BrotliEncoderState *state, struct slice data, bool is_last,
                             struct text *out)
{
    BrotliEncoderOperation operation = is_last ? BROTLI_OPERATION_FINISH : BROTLI_OPERATION_FLUSH;
    const uint8_t *input = (const uint8_t *)data.data;
    struct slice output;
    do {
        if (!BrotliEncoderCompressStream(state, operation, &data.length, &input, &(size_t){0}, NULL,
                                         NULL))
            return false;
        output.length = 0;
        output.data = (const char *)BrotliEncoderTakeOutput(state, &output.length);
        text_add(out, output);
    } while (data.length > 0 || output.length > 0);
    return !out->failed;
}

static bool encode_in_parts(BrotliEncoderState *state, struct slice data, bool is_last,
                            struct text *out)
{
    for (; data.length > MAX_UNFLUSHED; data = slice_from(data, MAX_UNFLUSHED)) {
        if (!encode_and_flush(state, (struct slice){data.data, MAX_UNFLUSHED}, false, out))
            return false;
    }
    return encode_and_flush(state, data, is_last, out);
}

static bool encode(struct encoder *encoder, struct slice data, bool is_last, struct text *out)
{
    struct brotli_encoder *brotli = (struct brotli_encoder *)encoder;
    if (setjmp(brotli->out_of_memory) != 0)
        return false;
    return (brotli->state || start(brotli)) && encode_in_parts(brotli->state, data, is_last, out);
}

static void free_encoder(struct encoder *encoder)
{
    LIST_EACH (node, &((struct brotli_encoder *)encoder)->blocks)
        free(CONTAINER_OF(node, struct block, link));
    free(encoder);
}

struct encoder *brotli_encoder_create(void)
{
    struct brotli_encoder *brotli = calloc(1, sizeof *brotli);
    if (!brotli)
        return NULL;
    brotli->encoder = (struct encoder){encode, free_encoder};
    list_init(&brotli->blocks);
    return &brotli->encoder;
}
