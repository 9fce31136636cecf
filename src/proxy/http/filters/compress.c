/* Compresses text. Every piece is flushed, so no data waits here for more to come. */
#include "proxy/http/filters/compress.h"

#include "http/encoder/encoder.h"
#include "http/etag.h"
#include "proxy/http/pipeline.h"

/* A slow client holds its encoder for long, so a worker has only so many of each kind. */
static const struct {
    struct encoder *(*create)(void);
    unsigned max_count;
} encoder_kinds[CODING_COUNT] = {
    [CODING_GZIP] = {gzip_encoder_create, 256},
    [CODING_BROTLI] = {brotli_encoder_create, 24},
    [CODING_ZSTD] = {zstd_encoder_create, 64},
};

static _Thread_local unsigned encoder_counts[CODING_COUNT];

struct compressor {
    struct filter filter;
    struct encoder *encoder; /* NULL once the body has ended */
    enum coding coding;
};

static void add_vary(struct exchange *exchange, struct http_head *head)
{
    if (!http_varies_by_coding(head))
        http_head_append(head, "Vary", slice_of("Accept-Encoding"), exchange_arena(exchange));
}

enum coding compress_negotiate(struct exchange *exchange, struct http_head *head,
                               const struct codings *offered)
{
    if (offered->count == 0 || !http_is_worth_compressing(head))
        return CODING_IDENTITY;
    add_vary(exchange, head);
    return head->status == 206 ? CODING_IDENTITY
                               : http_choose_compression(exchange_request(exchange)->head, offered);
}

enum coding compress_fall_back(struct exchange *exchange, struct codings *offered,
                               enum coding failed)
{
    codings_remove(offered, failed);
    return http_choose_compression(exchange_request(exchange)->head, offered);
}

void compress_label(struct exchange *exchange, struct http_head *head, enum coding coding)
{
    static const char *const about_plain_bytes[] = {"Accept-Ranges", "Content-Digest",
                                                    "Repr-Digest", "Digest", "Content-MD5"};
    ARRAY_EACH (field, head->fields) {
        if (slice_is_any_case(field->name, "ETag"))
            field->value = etag_for_coding(field->value, coding, exchange_arena(exchange));
    }
    for (size_t i = 0; i < LENGTH_OF(about_plain_bytes); i++)
        http_head_remove(head, slice_of(about_plain_bytes[i]));
    http_head_remove_kinds(head, KIND(FIELD_CONTENT_LENGTH));
    http_head_append(head, "Content-Encoding", slice_of(coding_name(coding)),
                     exchange_arena(exchange));
}

void compress_match_etag(struct exchange *exchange, struct http_head *head)
{
    ARRAY_EACH (field, head->fields) {
        if (slice_is_any_case(field->name, "ETag"))
            field->value = etag_for_304(exchange_request(exchange)->head, field->value);
    }
}

static void close_compressor(struct filter *filter, struct exchange *exchange UNUSED)
{
    struct compressor *compressor = (struct compressor *)filter;
    if (!compressor->encoder)
        return;
    compressor->encoder->free(compressor->encoder);
    compressor->encoder = NULL;
    encoder_counts[compressor->coding]--;
}

/* The compressed data is in the worker's scratch buffer. */
static bool compress_piece(struct filter *filter, struct exchange *exchange, struct piece *piece)
{
    struct encoder *encoder = ((struct compressor *)filter)->encoder;
    if (!encoder || end_reason_is_error(exchange_end_reason(exchange)) ||
        (piece->data.length == 0 && !piece->is_last))
        return true;

    struct text *out = &exchange_worker(exchange)->scratch;
    text_clear(out);
    if (!encoder->encode(encoder, piece->data, piece->is_last, out))
        return false;
    piece->data = text_slice(out);
    piece->is_zero_copy = false;
    if (piece->is_last)
        close_compressor(filter, exchange);
    return true;
}

static const struct filter_kind encode_filter = {
    .name = "encode",
    .on_piece = compress_piece,
    .finish = close_compressor,
    .needs_response_body = true,
};

static bool open_compressor(struct exchange *exchange, enum coding coding)
{
    struct compressor *compressor =
        encoder_counts[coding] < encoder_kinds[coding].max_count
            ? exchange_add_filter(exchange, &encode_filter, sizeof *compressor)
            : NULL;
    if (!compressor)
        return false;
    compressor->coding = coding;
    compressor->encoder = encoder_kinds[coding].create();
    encoder_counts[coding] += compressor->encoder != NULL;
    return compressor->encoder != NULL;
}

bool compress_begin(struct exchange *exchange, struct http_head *head, enum coding coding)
{
    bool has_body = !slice_is(exchange_message(exchange)->head.method, "HEAD");
    if (has_body && !open_compressor(exchange, coding))
        return false;
    head->framing = BODY_CHUNKED;
    compress_label(exchange, head, coding);
    return true;
}

static const void *compile(struct pipeline_builder *builder)
{
    struct codings *offered =
        route_compresses(builder->route) ? arena_take(builder->arena, sizeof *offered) : NULL;
    if (offered)
        *offered = route_codings(builder->route);
    return offered;
}

static void on_head(struct filter *filter, struct exchange *exchange, struct http_head *head)
{
    if (exchange_keeps_coding(exchange))
        return;
    if (head->status == 304) {
        compress_match_etag(exchange, head);
        /* A 304 with only our Vary would replace the whole Vary that a later cache has stored. */
        if (http_head_find(head, slice_of("Vary")))
            add_vary(exchange, head);
        return;
    }
    struct codings offered = *(const struct codings *)filter->config;
    enum coding coding = compress_negotiate(exchange, head, &offered);
    while (coding != CODING_IDENTITY && !compress_begin(exchange, head, coding))
        coding = compress_fall_back(exchange, &offered, coding);
}

const struct filter_kind compress_filter = {
    .name = "compress",
    .compile = compile,
    .on_head = on_head,
};
