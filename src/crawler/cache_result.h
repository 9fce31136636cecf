/* Reads from a response's Cache-Status (RFC 9211) what one cache did with the request. Any thread
 * may call it. */
#pragma once

#include "http/head.h"

enum cache_result {
    RESULT_NONE, /* the request did not go through this cache */
    RESULT_HIT,
    RESULT_STORED,
    RESULT_REFRESHED,      /* the cache revalidated or replaced its copy */
    RESULT_MISS,           /* the cache stored nothing this time */
    RESULT_UNCACHEABLE,    /* the response forbids storing */
    RESULT_STALE_ON_ERROR, /* the origin failed, so a stale copy was served */
};

enum cache_result cache_result_of(const struct http_head *response, const char *cache);
