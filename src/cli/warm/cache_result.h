/* What one cache did with a request, as the response's Cache-Status says (RFC 9211). */
#pragma once

#include "http/head.h"

enum cache_result {
    RESULT_NONE, /* the request did not go through it */
    RESULT_HIT,
    RESULT_STORED,
    RESULT_REFRESHED,      /* it had the object, and has checked or replaced it */
    RESULT_MISS,           /* it kept nothing this time */
    RESULT_UNCACHEABLE,    /* and never will */
    RESULT_STALE_ON_ERROR, /* the origin failed, and an old copy stood in */
};

enum cache_result cache_result_of(const struct http_head *response, const char *cache);
