/* The entity tags of responses that evenkeel compresses. Any thread may call these.
 *
 * Compression changes the bytes, so a strong tag must become weak. It also gets a suffix, which
 * tells it from a tag that was weak at the origin: "v" becomes W/"v-ek-gzip". Only a tag with that
 * suffix is ever made strong again. */
#pragma once

#include "http/head.h"

/* A weak tag is returned as it is. */
struct slice etag_for_gzip(struct slice tag, struct arena *arena);

/* Undoes etag_for_gzip for each tag in a field's value. Returns `value` if no tag has the
 * suffix. */
struct slice etag_restore_all(struct slice value, struct arena *arena);

/* The weak comparison of RFC 9110, 8.8.3.2, under which a tag also matches its form for gzip. */
bool etag_matches_weakly(struct slice a, struct slice b);

/* Chooses the tag to send in a 304. If the request's If-None-Match has a weak form of `tag`, the
 * client holds compressed bytes, so that form is returned. Otherwise `tag` is. */
struct slice etag_for_304(const struct http_head *request, struct slice tag);
