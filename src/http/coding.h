/* Decides which responses may be compressed, and for which clients (RFC 9110, 8.4 and 12.5.3). Any
 * thread may call these. */
#pragma once

#include "http/head.h"

enum coding {
    CODING_IDENTITY, /* not compressed */
    CODING_GZIP,
    CODING_BROTLI,
    CODING_ZSTD,
    CODING_COUNT
};

/* The codings on offer, the preferred one first. Identity is always on offer, and is not listed. */
struct codings {
    enum coding items[CODING_COUNT - 1];
    size_t count;
};

/* The coding's name in Accept-Encoding and Content-Encoding. */
const char *coding_name(enum coding coding);

/* Returns CODING_IDENTITY for an unknown name. */
enum coding coding_named(struct slice name);

bool codings_has(const struct codings *codings, enum coding coding);
void codings_remove(struct codings *codings, enum coding coding);

/* Returns the offered coding to which the request's Accept-Encoding gives the most weight. Of equal
 * weights, the first on offer wins. Returns CODING_IDENTITY if the client accepts none of them, or
 * gives identity more weight. */
enum coding http_choose_coding(const struct http_head *request, const struct codings *offered);

/* Like http_choose_coding, for a proxy that would do the compressing. The request may forbid that
 * with no-transform. */
enum coding http_choose_compression(const struct http_head *request, const struct codings *offered);

/* Whether the body is text that is not tiny, already encoded, an event stream or marked
 * no-transform. */
bool http_is_worth_compressing(const struct http_head *response);

bool http_varies_by_coding(const struct http_head *response);
