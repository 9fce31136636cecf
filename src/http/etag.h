/* The entity tags of responses that evenkeel compresses. Any thread may call these.
 *
 * Compression changes the bytes, so a strong tag must become weak. It also gets a suffix, which
 * tells it from a tag that was weak at the origin: "v" becomes W/"v-ek-gzip", W/"v-ek-br" or
 * W/"v-ek-zstd". Only a tag with such a suffix is ever made strong again. */
#pragma once

#include "http/coding.h"

/* A weak tag is returned as it is. */
struct slice etag_for_coding(struct slice tag, enum coding coding, struct arena *arena);

/* Undoes etag_for_coding for each tag in a field's value. Returns `value` if no tag has the
 * suffix. */
struct slice etag_restore_all(struct slice value, struct arena *arena);

/* The weak comparison of RFC 9110, 8.8.3.2, under which a tag also matches its compressed forms. */
bool etag_matches_weakly(struct slice a, struct slice b);

/* Chooses the tag to send in a 304. If the request's If-None-Match has a weak form of `tag`, the
 * client holds compressed bytes, so that form is returned, unless it is for a coding that the
 * request does not accept. Otherwise `tag` is. */
struct slice etag_for_304(const struct http_head *request, struct slice tag);
