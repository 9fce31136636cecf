/* Compresses text with gzip. Every piece is flushed, so no data waits here for more to come. */
#include "proxy/http/filters/compress.h"

#include <zlib.h>

#include "http/coding.h"
#include "http/etag.h"
#include "proxy/http/pipeline.h"

#define LEVEL 5
#define GZIP_WINDOW_BITS (15 + 16)
#define MEMORY_LEVEL 8

/* A compressor takes 256 KiB. When a worker has this many, further responses go uncompressed. */
#define MAX_COMPRESSORS 256
static _Thread_local unsigned compressor_count;

struct compressor {
    struct filter filter;
    z_stream stream;
    bool is_open;
};

static void add_vary(struct exchange *exchange, struct http_head *head)
{
    if (!http_varies_by_coding(head))
        http_head_append(head, "Vary", slice_of("Accept-Encoding"), exchange_arena(exchange));
}

bool compress_negotiate(struct exchange *exchange, struct http_head *head)
{
    if (!http_is_worth_compressing(head))
        return false;
    add_vary(exchange, head);
    return head->status != 206 && http_accepts_gzip(exchange_request(exchange)->head);
}

void compress_label(struct exchange *exchange, struct http_head *head)
{
    static const char *const about_plain_bytes[] = {"Accept-Ranges", "Content-Digest",
                                                    "Repr-Digest", "Digest", "Content-MD5"};
    ARRAY_EACH (field, head->fields) {
        if (slice_is_any_case(field->name, "ETag"))
            field->value = etag_for_gzip(field->value, exchange_arena(exchange));
    }
    for (size_t i = 0; i < LENGTH_OF(about_plain_bytes); i++)
        http_head_remove(head, slice_of(about_plain_bytes[i]));
    http_head_remove_kinds(head, KIND(FIELD_CONTENT_LENGTH));
    http_head_append(head, "Content-Encoding", slice_of("gzip"), exchange_arena(exchange));
}

void compress_match_etag(struct exchange *exchange, struct http_head *head)
{
    ARRAY_EACH (field, head->fields) {
        if (slice_is_any_case(field->name, "ETag"))
            field->value = etag_for_304(exchange_request(exchange)->head, field->value);
    }
}

/* The compressed data is in the worker's scratch buffer. */
static bool compress_piece(struct filter *filter, struct exchange *exchange, struct piece *piece)
{
    struct compressor *compressor = (struct compressor *)filter;
    z_stream *stream = &compressor->stream;
    if (!compressor->is_open || end_reason_is_error(exchange_end_reason(exchange)) ||
        (piece->data.length == 0 && !piece->is_last))
        return true;

    struct text *out = &exchange_worker(exchange)->scratch;
    text_clear(out);
    stream->next_in = (Bytef *)piece->data.data;
    stream->avail_in = piece->data.length;
    do {
        if (!text_reserve(out, deflateBound(stream, stream->avail_in) + 64))
            return false;
        stream->next_out = (Bytef *)out->data + out->length;
        stream->avail_out = out->capacity - out->length - 1;
        if (deflate(stream, piece->is_last ? Z_FINISH : Z_SYNC_FLUSH) == Z_STREAM_ERROR)
            return false;
        out->length = (char *)stream->next_out - out->data;
    } while (stream->avail_out == 0);

    piece->data = text_slice(out);
    piece->is_zero_copy = false;
    return true;
}

static void close_compressor(struct filter *filter, struct exchange *exchange UNUSED)
{
    struct compressor *compressor = (struct compressor *)filter;
    if (compressor->is_open) {
        deflateEnd(&compressor->stream);
        compressor_count--;
    }
}

static const struct filter_kind gzip_filter = {
    .name = "gzip",
    .on_piece = compress_piece,
    .finish = close_compressor,
    .needs_response_body = true,
};

static bool open_compressor(struct exchange *exchange)
{
    struct compressor *compressor =
        compressor_count < MAX_COMPRESSORS
            ? exchange_add_filter(exchange, &gzip_filter, sizeof *compressor)
            : NULL;
    if (!compressor || deflateInit2(&compressor->stream, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS,
                                    MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    compressor->is_open = true;
    compressor_count++;
    return true;
}

bool compress_begin(struct exchange *exchange, struct http_head *head)
{
    bool has_body = !slice_is(exchange_message(exchange)->head.method, "HEAD");
    if (has_body && !open_compressor(exchange))
        return false;
    head->framing = BODY_CHUNKED;
    compress_label(exchange, head);
    return has_body;
}

static const void *compile(struct pipeline_builder *builder)
{
    return route_compresses(builder->route) ? NO_SETTINGS : NULL;
}

static void on_head(struct filter *filter UNUSED, struct exchange *exchange, struct http_head *head)
{
    if (exchange_keeps_coding(exchange))
        return;
    if (head->status == 304) {
        compress_match_etag(exchange, head);
        /* A 304 with only our Vary would replace the whole Vary that a later cache has stored. */
        if (http_head_find(head, slice_of("Vary")))
            add_vary(exchange, head);
    } else if (compress_negotiate(exchange, head)) {
        compress_begin(exchange, head);
    }
}

const struct filter_kind compress_filter = {
    .name = "compress",
    .compile = compile,
    .on_head = on_head,
};
