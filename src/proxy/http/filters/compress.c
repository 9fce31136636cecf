/* gzip for text. Every piece is flushed, so nothing waits here for more to come. */
#include <stdlib.h>
#include <zlib.h>

#include "cache/body.h"
#include "http/coding.h"
#include "http/etag.h"
#include "proxy/http/handlers/cache/cache.h"
#include "proxy/http/steps/restore_etags.h"

#define LEVEL 5
#define GZIP_WINDOW_BITS (15 + 16)
#define MEMORY_LEVEL 8

/* Each takes 256 KiB. Past that many on a worker, responses go as they are. */
#define MOST_COMPRESSORS 256

struct compressor {
    z_stream stream;
    struct body *claimed; /* that a copy is being made for */
    struct text copy;
    size_t longest_copy;
};

static void note_variation(struct exchange *exchange, struct http_head *head)
{
    if (!http_varies_by_coding(head))
        http_head_append(head, "Vary", slice_of("Accept-Encoding"), &exchange->arena);
}

/* The bytes differ, so it can no longer be a strong one. */
static void weaken_tag(struct exchange *exchange, struct http_head *head)
{
    ARRAY_EACH (field, head->fields) {
        if (slice_is_any_case(field->name, "ETag"))
            field->value = etag_for_gzip(field->value, &exchange->arena);
    }
}

bool compress_is_wanted(struct exchange *exchange, struct http_head *head)
{
    if (!exchange->route->compresses || !http_is_worth_compressing(head))
        return false;
    note_variation(exchange, head);
    return head->status != 206 && http_accepts_gzip(exchange->request.head);
}

void compress_label(struct exchange *exchange, struct http_head *head)
{
    static const char *const of_the_plain_bytes[] = {"Accept-Ranges", "Content-Digest",
                                                     "Repr-Digest", "Digest", "Content-MD5"};
    weaken_tag(exchange, head);
    for (size_t i = 0; i < LENGTH_OF(of_the_plain_bytes); i++)
        http_head_remove(head, slice_of(of_the_plain_bytes[i]));
    http_head_remove_kinds(head, KIND(FIELD_CONTENT_LENGTH));
    http_head_append(head, "Content-Encoding", slice_of("gzip"), &exchange->arena);
}

bool compress_begin(struct exchange *exchange, struct http_head *head)
{
    struct worker_context *worker = exchange_worker(exchange);
    if (!slice_is(exchange->head.method, "HEAD")) {
        struct compressor *compressor =
            worker->compressors < MOST_COMPRESSORS ? calloc(1, sizeof *compressor) : NULL;
        if (!compressor || deflateInit2(&compressor->stream, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS,
                                        MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
            free(compressor);
            return false;
        }
        exchange->compressor = compressor;
        worker->compressors++;
    }
    head->framing = BODY_CHUNKED;
    compress_label(exchange, head);
    return true;
}

/* A 304 does not say what it stands for, but the client's tag does. */
void compress_consider(struct exchange *exchange, struct http_head *head)
{
    if (!exchange->route->compresses || exchange->is_subrequest)
        return;
    if (head->status != 304) {
        if (compress_is_wanted(exchange, head))
            compress_begin(exchange, head);
        return;
    }
    preconditions_name_held_tag(exchange, head);
    /* A Vary of ours alone would replace the whole one that a later cache has stored. */
    if (http_head_find(head, slice_of("Vary")))
        note_variation(exchange, head);
}

static void drop_copy(struct worker_context *worker, struct compressor *compressor)
{
    worker->copied_bytes -= compressor->copy.length;
    text_free(&compressor->copy);
    compressor->copy.failed = true;
}

/* No cache counts a copy until it is whole, so a worker's copies share the room of one. */
static void add_to_copy(struct worker_context *worker, struct compressor *compressor,
                        struct slice data)
{
    struct text *copy = &compressor->copy;
    if (copy->failed || worker->copied_bytes + data.length > compressor->longest_copy) {
        drop_copy(worker, compressor);
        return;
    }
    size_t before = copy->length;
    text_add(copy, data);
    worker->copied_bytes += copy->length - before;
}

bool compress_piece(struct exchange *exchange, struct piece *piece)
{
    struct compressor *compressor = exchange->compressor;
    z_stream *stream = &compressor->stream;
    struct text *out = &exchange_worker(exchange)->scratch;
    text_clear(out);
    if (piece->data.length == 0 && !piece->is_last)
        return true;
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
    add_to_copy(exchange_worker(exchange), compressor, piece->data);
    /* Before the client has the end, since its next request may go to another worker. */
    if (piece->is_last && compressor->longest_copy > 0 && !compressor->copy.failed)
        cache_deliver_leave_compressed(exchange, text_slice(&compressor->copy));
    return true;
}

void compress_keep_copy(struct exchange *exchange, struct body *claimed, size_t longest)
{
    exchange->compressor->claimed = body_retain(claimed);
    exchange->compressor->longest_copy = longest;
}

void compress_finish(struct exchange *exchange)
{
    struct compressor *compressor = exchange->compressor;
    if (!compressor)
        return;
    if (compressor->claimed)
        compressor->claimed->is_being_compressed = false;
    body_release(compressor->claimed);
    deflateEnd(&compressor->stream);
    drop_copy(exchange_worker(exchange), compressor);
    free(compressor);
    exchange_worker(exchange)->compressors--;
}
